#!/bin/sh
# Follows the Dockerfile with no Docker engine, on x86-64 Linux. It runs the build stage's own commands on a copy of the
# build context, and leaves what the last stage copies in target/image/root.
set -eu
cd "$(dirname "$0")/.."
context=$PWD/target/image/context root=$PWD/target/image/root

# The context's own target folder stays, so that the next build is quick.
rm -rf "$root"
mkdir -p "$context" "$root"
find "$context" -mindepth 1 -maxdepth 1 ! -name target -exec rm -rf {} +
tar --create --exclude-from .dockerignore . | tar --extract --directory "$context"

# Without -r, `read` joins continued lines as Docker does.
# shellcheck disable=SC2162
while read instruction rest; do
  case "$instruction $rest" in
    "RUN "*) (cd "$context" && sh -c "$rest" </dev/null) ;;
    "COPY --from=build "*)
      paths=${rest#* }
      source=${paths% *} folder=$root${paths#* }
      case $source in /bullhook/*) source=$context${source#/bullhook} ;; esac
      mkdir -p "$folder"
      cp "$source" "$folder"
      ;;
  esac
done <Dockerfile
