#!/bin/sh
# Install nats-server with the system's package manager, unless it is there.
set -eu

# Debian installs it in /usr/sbin, which only root has on PATH.
PATH="$PATH:/usr/sbin:/usr/local/sbin"
have() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi; }

install_with_apt() {
    sh "$(dirname "$0")/apt-install.sh" nats-server || return
    # The package starts a server of its own, on the port that `sembus up` wants.
    if [ -d /run/systemd/system ]; then
        as_root systemctl disable --now nats-server
    fi
}

if have nats-server; then
    exit 0
elif have apt-get; then
    install_with_apt && exit 0
elif have brew; then
    brew install nats-server && exit 0
elif have dnf; then
    as_root dnf install -y nats-server && exit 0
elif have apk; then
    as_root apk add nats-server && exit 0
fi
echo "Cannot install nats-server here; put a release (2.9.10 or newer) from https://nats.io/download on PATH." >&2
exit 1
