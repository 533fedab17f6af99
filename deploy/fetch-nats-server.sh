#!/bin/sh
# Usage: fetch-nats-server.sh FOLDER [SUITE]
# Put the nats-server of a newer Debian suite in FOLDER, without installing anything. Put FOLDER first on
# PATH to use it. The program is written in Go, so it also runs on older releases of Debian.
set -eu
folder=${1:?name the folder to put nats-server in}
suite=${2:-forky}

if [ -x "$folder/nats-server" ]; then
    exit 0
fi
if ! command -v apt-get >/dev/null || [ ! -f /usr/share/keyrings/debian-archive-keyring.gpg ]; then
    echo "This needs Debian's apt-get; put a release from https://nats.io/download in $folder yourself." >&2
    exit 1
fi
mkdir -p "$folder"
folder=$(cd "$folder" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${DEBIAN_MIRROR:-http://deb.debian.org/debian} $suite main" >sources.list
apt() {
    apt-get -qq -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts=- \
        -o Dir::State::lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}
apt update
apt download nats-server
dpkg -x nats-server_*.deb root
install "$(find root -type f -name nats-server -path '*bin/*')" "$folder/nats-server"
"$folder/nats-server" --version
