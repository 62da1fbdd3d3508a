# The four functions for Cloud Run: static binaries and the CA roots, with nothing else. Each service picks its command.
FROM rust:1.100-alpine AS build
RUN apk add --no-cache build-base ca-certificates
WORKDIR /bullhook
COPY . .
RUN cargo build --release --locked --no-default-features --features gcp \
  --package bullhook-enqueue --package bullhook-drain --package bullhook-deliver --package bullhook-replay

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /bullhook/target/release/bullhook-enqueue /bullhook/target/release/bullhook-drain \
  /bullhook/target/release/bullhook-deliver /bullhook/target/release/bullhook-replay /
USER 65532:65532
ENV BULLHOOK_BIND=0.0.0.0
CMD ["/bullhook-enqueue"]
