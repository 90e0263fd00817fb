#!/usr/bin/env bash
# Runs promtool: the one on the PATH, or else Debian's. That is unpacked, not installed, so that no daemon starts.
set -euo pipefail
home=${XDG_CACHE_HOME:-$HOME/.cache}/muster-testbed/prometheus
PATH=$PATH:$home/usr/bin
if ! command -v promtool >/dev/null; then
	mkdir -p "$(dirname "$home")"
	work=$(mktemp -d "$home.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	(cd "$work" && apt-get update && apt-get download prometheus && dpkg -x ./*.deb root && mv -T root "$home") >&2
fi
promtool "$@"
