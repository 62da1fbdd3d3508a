#!/bin/sh
# Builds the last release of format 1 into target/format-1, for the test of a rolling upgrade.
set -eu
cd "$(dirname "$0")/.."
folder=target/format-1

if [ ! -d $folder ]; then
  mkdir -p $folder
  git archive b216488 | tar -x -C $folder
fi
cd $folder
cargo build --locked --package bullhook-cli --package bullhook-enqueue --package bullhook-deliver --package bullhook-drain
