# The four functions for Cloud Run: static binaries and the CA roots, with nothing else. Each service picks its command.
# `make image` runs these steps without Docker. That means something only while the last stage starts from nothing.
FROM rust:1.100-bookworm AS build
WORKDIR /bullhook
COPY . .
# Linked statically, the getrandom crate would not find the system call, and would need /dev/urandom.
RUN RUSTFLAGS='-C target-feature=+crt-static --cfg getrandom_backend="linux_getrandom"' \
  cargo build --release --locked --target x86_64-unknown-linux-gnu --no-default-features --features gcp \
  --package bullhook-enqueue --package bullhook-drain --package bullhook-deliver --package bullhook-replay

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /bullhook/target/x86_64-unknown-linux-gnu/release/bullhook-enqueue /
COPY --from=build /bullhook/target/x86_64-unknown-linux-gnu/release/bullhook-drain /
COPY --from=build /bullhook/target/x86_64-unknown-linux-gnu/release/bullhook-deliver /
COPY --from=build /bullhook/target/x86_64-unknown-linux-gnu/release/bullhook-replay /
USER 65532:65532
ENV BULLHOOK_BIND=0.0.0.0
CMD ["/bullhook-enqueue"]
