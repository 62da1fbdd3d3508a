#!/bin/sh
# Installs into .tools what the full checks need besides Rust: emulators, template tools, linters and other servers.
# It needs micromamba, Python 3, Node and apt. A tool that is there already is left alone.
set -eu
cd "$(dirname "$0")/.."
mkdir -p .tools/bin
# Its real path, since checkouts may share it through a link.
tools=$(cd .tools && pwd -P)

link() { folder=$1; shift; for program; do ln -sf "$folder/bin/$program" "$tools/bin/"; done; }
conda() {
  name=$1; shift
  [ -e "$tools/$name/.done" ] || { micromamba create -q -y -p "$tools/$name" -c conda-forge "$@" && touch "$tools/$name/.done"; }
}
# One environment each, since their dependencies conflict.
python_tool() {
  name=$1; shift
  [ -e "$tools/$name/.done" ] || { python3 -m venv "$tools/$name" && "$tools/$name/bin/pip" install -q --no-compile "$@" && touch "$tools/$name/.done"; }
}
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

if ! command -v chromium >/dev/null || ! command -v luacheck >/dev/null || ! command -v shellcheck >/dev/null || [ ! -x "$tools/bin/promtool" ] ||
  [ ! -e "$tools/libfaketime.so" ]; then
  as_root apt-get update -qq
  as_root apt-get install -qq -y chromium lua-check shellcheck redis-tools libfaketime >/dev/null
  # Unpacked, since installing it would start a Prometheus.
  (cd "$tools" && apt-get download -qq prometheus && dpkg-deb -x prometheus_*.deb prometheus && rm prometheus_*.deb)
  link "$tools/prometheus/usr" promtool
  ln -sf "$(dpkg -L libfaketime | grep -F libfaketimeMT.so)" "$tools/libfaketime.so"
  ln -sf "$(PATH=/usr/bin:$PATH command -v chromium)" "$tools/bin/chromium"
fi
[ -x /usr/bin/redis-check-rdb ] || as_root apt-get install -qq -y redis-tools >/dev/null
ln -sf /usr/bin/redis-check-rdb "$tools/bin/redis-server"

conda redis8 redis-server=8
conda valkey valkey-server=9
conda lua lua-language-server
conda terraform terraform tflint terraform-provider-aws terraform-provider-google terraform-provider-random
conda terraform-time terraform-provider-time
python_tool sam aws-sam-cli
python_tool lambda cargo-lambda
python_tool moto 'moto[server]'
python_tool python standardwebhooks ruff mypy
python_tool google --no-deps google-api-python-client
link "$tools/terraform" terraform tflint
link "$tools/sam" sam
link "$tools/moto" moto_server
link "$tools/python" ruff mypy
ln -sf "$(find "$tools/sam" -name aws-lambda-rie-x86_64)" "$tools/bin/aws-lambda-rie"
chmod +x "$tools/bin/aws-lambda-rie"
ln -sf "$(find "$tools/google" -name cloudtasks.v2.json)" "$tools/cloudtasks.v2.json"
