#!/usr/bin/env bash
# Builds an archive for each platform into dist/, and runs a gang from this host's.
# Usage: deploy/release.sh [OS/ARCH...]
set -euo pipefail
cd "$(dirname "$0")/.."

platforms=("$@")
[ $# -gt 0 ] || platforms=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64)
version=$(git describe --tags --always --dirty)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p dist

for platform in "${platforms[@]}"; do
	name=muster-$version-${platform/\//-}
	mkdir "$work/$name"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -buildvcs=true -trimpath -ldflags='-s -w' -o "$work/$name/muster" ./cmd/muster
	git archive HEAD LICENSE README.md docs examples schemas/'*.json' | tar -x -C "$work/$name"
	tar -czf "dist/$name.tar.gz" -C "$work" "$name"
	rm -r "${work:?}/$name"
	if [ "$platform" = "$(go env GOHOSTOS)/$(go env GOHOSTARCH)" ]; then
		tar -xzf "dist/$name.tar.gz" -C "$work"
		(cd "$work/$name" && ./muster version && ./muster run examples/gang.yaml)
	fi
	echo "built dist/$name.tar.gz"
done
(cd dist && shasum -a 256 "muster-$version"-*.tar.gz >"muster-$version.sha256")
