#!/bin/sh
# The entrypoint of Compose's NATS servers. It makes the tokens that are missing, before any service starts.
set -eu
tokens=/tmp

for name in nats http-read metrics; do
	[ ! -s "$tokens/$name" ] || continue
	draft=$(mktemp "$tokens/draft.XXXXXX")
	od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$draft"
	chmod 644 "$draft" # a backup runs as the host's user
	sync "$draft"
	# Three servers may start at once, and only one of them can make the link.
	ln "$draft" "$tokens/$name" 2>/dev/null || true
	rm "$draft"
	[ -s "$tokens/$name" ] || { echo "cannot make the $name token; remove the volume tokens, and start again" >&2; exit 1; }
done

token=${MUSTER_TOKEN:-$(cat "$tokens/nats")}
routes=
for host in ${MUSTER_PEERS:-}; do
	routes="$routes${routes:+, }\"nats://route:$token@$host:6222\""
done
# NATS parses the values, and without the quotes would take 42 for a number.
export MUSTER_TOKEN="\"$token\"" MUSTER_ROUTES="[$routes]"
exec "$@"
