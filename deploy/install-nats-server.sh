#!/bin/sh
# Usage: install-nats-server.sh FOLDER
# Put a nats-server of 2.12 or newer in FOLDER. `sembus up` looks for one beside its Python.
set -eu
mkdir -p "${1:?name the folder to put nats-server in}"
target=$(cd "$1" && pwd)/nats-server

release=2.15.1
debian_suite=forky
debian_keys=/usr/share/keyrings/debian-archive-keyring.gpg

have() { command -v "$1" >/dev/null; }

is_current() {
    "$1" --version 2>/dev/null | awk -F '[v.]' '{ ok = $(NF-2) > 2 || $(NF-1) >= 12 } END { exit !ok }'
}

from_this_machine() {
    # Debian installs it in /usr/sbin, which only root has on PATH.
    found=$(PATH="$PATH:/usr/sbin" command -v nats-server) && is_current "$found" && ln -s "$found" "$target"
}

from_homebrew() {
    have brew && brew install nats-server && ln -s "$(brew --prefix nats-server)/bin/nats-server" "$target"
}

# Stable Debian's server is too old. A later suite's is unpacked, not installed, and apt checks its signature.
from_debian() {
    have apt-get && [ -f "$debian_keys" ] || return 1
    mkdir -p lists/partial cache
    mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
    echo "deb [signed-by=$debian_keys] $mirror $debian_suite main" >sources.list
    private_apt update && private_apt download nats-server && dpkg -x nats-server_*.deb root &&
        install root/usr/*bin/nats-server "$target"
}

private_apt() {
    apt-get -qq -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts=- \
        -o Dir::State::lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work/cache" \
        -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" "$@"
}

from_its_makers() {
    system=$(uname -s | tr '[:upper:]' '[:lower:]')
    processor=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
    name=nats-server-v$release-$system-$processor
    address=${NATS_RELEASES:-https://github.com/nats-io/nats-server/releases/download}/v$release
    curl -fsSL -O "$address/$name.tar.gz" -O "$address/SHA256SUMS" || return 1
    sum=$(if have sha256sum; then sha256sum "$name.tar.gz"; else shasum -a 256 "$name.tar.gz"; fi)
    if ! grep -qxF "$sum" SHA256SUMS; then
        echo "$name.tar.gz does not match its checksum." >&2
        return 1
    fi
    tar -xzf "$name.tar.gz" && install "$name/nats-server" "$target"
}

if is_current "$target"; then
    exit 0
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
for source in ${NATS_SOURCES:-this_machine homebrew debian its_makers}; do
    rm -f "$target"
    if "from_$source" && is_current "$target"; then
        "$target" --version
        exit 0
    fi
done
rm -f "$target"
echo "Cannot get nats-server here; put a release (2.12 or newer) from https://nats.io/download on PATH." >&2
exit 1
