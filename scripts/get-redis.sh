#!/bin/sh
# Sees to it that Redis or Valkey 7+ is on PATH or in .tools/bin. It starts no system service.
set -eu
cd "$(dirname "$0")/.."
tools=$PWD/.tools
PATH=$tools/bin:$PATH

has() { command -v "$1" >/dev/null 2>&1; }
has_redis() {
  for server in redis-server valkey-server; do
    if has $server; then
      $server --version | grep -Eq 'v=([7-9]|[1-9][0-9])\.'
      return
    fi
  done
  return 1
}
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

has_redis && exit 0
echo "Getting Redis, since none of version 7 or later is installed." >&2
mkdir -p "$tools/bin"
if has micromamba; then
  micromamba create -q -y -p "$tools/redis" -c conda-forge redis-server
  ln -sf "$tools/redis/bin/redis-server" "$tools/bin/"
elif has brew; then
  brew install redis
elif has apt-get; then
  # This package holds the server, which acts as one when called by that name.
  as_root apt-get update -qq
  as_root apt-get install -qq -y redis-tools
  ln -sf /usr/bin/redis-check-rdb "$tools/bin/redis-server"
elif has dnf; then
  as_root dnf install -q -y valkey
elif has pacman; then
  as_root pacman -S --noconfirm valkey
elif has apk; then
  as_root apk add redis
fi
has_redis || { echo "Install Redis or Valkey, version 7 or later, and run this again." >&2; exit 1; }
