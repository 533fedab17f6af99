#!/bin/sh
# Run nats-server in a container, with the passwords that `sembus auth` wrote. Arguments go to the server.
# In a cluster, SERVER_NAME names this server, and PEERS lists the host and port of each, with spaces.
set -eu
export STORE="${STORE:-/data}"
auth=${AUTH:-/secrets/auth}
work=$(mktemp -d)

# The server's own limit leaves out what is stored, so after a restart it would be full with room left.
stored_kib=$(du -sk "$STORE" | cut -f 1)
free_kib=$(df -Pk "$STORE" | awk 'END { print $4 }')
room_kib=$((free_kib > 87000 ? free_kib * 3 / 4 : 65536))
export MAX_STORE="${SEMBUS_MAX_STORE:-$((1024 * (stored_kib + room_kib)))}"
export SYNC="\"${SEMBUS_SYNC:-always}\""

# Streams belong to an account, and a server without passwords filed them under $G.
holds_streams() { [ -n "$(ls "$STORE/jetstream/$1/streams" 2>/dev/null)" ]; }
users=$auth/accounts.conf
if holds_streams '$G' && holds_streams SEMBUS; then
    echo "warning: $STORE/jetstream/\$G holds another bus, from before the passwords, which is not served"
elif holds_streams '$G' && [ -z "${PEERS:-}" ]; then
    echo "Moving the streams of the unsecured bus into the account SEMBUS."
    rm -rf "$STORE/jetstream/SEMBUS"
    mv "$STORE/jetstream/\$G" "$STORE/jetstream/SEMBUS"
elif holds_streams '$G' || [ -n "${SEMBUS_ONE_ACCOUNT:-}" ]; then
    # A cluster also names the account in its consensus log, so its streams cannot move.
    echo "warning: all agents share the account of this cluster's data; see docs/production.md"
    users=$auth/one-account.conf
fi

: >"$work/cluster.conf"
if [ -n "${PEERS:-}" ]; then
    password=$(cat "$auth/route-password")
    cat >"$work/cluster.conf" <<CLUSTER
server_name: "$SERVER_NAME"
cluster {
  name: sembus
  listen: "${ROUTES_AT:-0.0.0.0:6222}"
  no_advertise: true
  authorization { user: route, password: "$password" }
  routes: [
$(for peer in $PEERS; do echo "    \"nats://route:$password@$peer\""; done)
  ]
}
CLUSTER
fi
ln -s "$users" "$work/users.conf"
cp "$(dirname "$0")/nats.conf" "$work"

# Admitting or revoking an agent rewrites the file. The server, which takes this shell's id, then reloads it.
loaded=$(cksum <"$users")
while sleep 0.2 && kill -0 $$ 2>/dev/null; do
    current=$(cksum <"$users") || continue
    if [ "$current" != "$loaded" ]; then
        loaded=$current
        # The server sets up a new account's imports only at the reload after the one that adds it.
        kill -HUP $$
        sleep 0.02
        kill -HUP $$
    fi
done &

exec nats-server --config "$work/nats.conf" "$@"
