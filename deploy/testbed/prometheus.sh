#!/usr/bin/env bash
# Runs the Prometheus server that comes with promtool.sh's promtool, in the foreground.
set -euo pipefail
"$(dirname "$0")/promtool.sh" --version >/dev/null
PATH=$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/muster-testbed/prometheus/usr/bin
exec prometheus "$@"
