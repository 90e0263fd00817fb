#!/bin/sh
# The entrypoint of Compose's NATS servers. It makes the tokens that are missing, before any service starts,
# and has NATS restarted after a full disk.
set -eu
tokens=/tmp
store=/var/tmp

has_room() {
	dd if=/dev/zero of="$store/room-check" bs=1048576 count=4 2>/dev/null && room=0 || room=1
	rm -f "$store/room-check"
	return $room
}

health() { printf 'GET /healthz%s HTTP/1.0\r\n\r\n' "$1" | timeout 5 nc 127.0.0.1 8222 2>/dev/null || true; }

# After a failed write, NATS refuses writes to that stream, or turns JetStream off, or deadlocks, until it
# is restarted. Docker restarts no container for being unhealthy, so this ends the server once there is room.
watch() {
	silences=0
	while sleep 2 && kill -0 "$1" 2>/dev/null; do
		answer=$(health "")
		if [ -z "$answer" ] && health "?js-server-only=true" | grep -q '"ok"'; then
			silences=$((silences + 1))
		else
			silences=0
		fi
		case $answer in
		*"write error"* | *"JetStream not enabled"*) ;;
		*) [ $silences -ge 4 ] || continue ;;
		esac
		if has_room; then
			echo "NATS could not write, and the disk has room again; restarting it" >&2
			kill -KILL "$1"
		fi
	done
}

until has_room; do
	echo "the disk is full; NATS starts once there is room" >&2
	sleep 2
done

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
watch $$ &
exec "$@"
