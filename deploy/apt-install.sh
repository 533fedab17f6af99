#!/bin/sh
# Install Debian packages, through sudo unless run as root.
set -eu

if [ "$(id -u)" -ne 0 ]; then
    echo "Installing $* with sudo apt-get."
    exec sudo sh "$0" "$@"
fi
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -y -qq --no-install-recommends "$@"
