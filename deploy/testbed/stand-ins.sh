#!/usr/bin/env bash
# Gives with-docker.sh's engine, which can pull nothing, a stand-in for each image that the
# Dockerfile and the Compose file name:
#
#   alpine   Debian's static BusyBox
#   golang   that, this host's Go, and the modules in go.mod, fetched and compiled
#   nats     that, and the nats-server in go.mod
#
# Run it outside with-docker.sh, since it needs the network. It does nothing if the images are current.
set -euo pipefail
umask 022
self=$(realpath "$0")
cd "$(dirname "$self")/../.."
home=${XDG_CACHE_HOME:-$HOME/.cache}/muster-testbed
work=$home/stand-ins
stamp=$home/docker/stand-ins # beside the engine's images, so that it goes when they do

alpine=$(grep -o 'alpine:[0-9][^ ]*' deploy/Dockerfile)
golang=$(grep -o 'golang:[0-9][^ ]*' deploy/Dockerfile)
nats=$(grep -o 'nats:[0-9.]*-alpine' docker-compose.yaml)

make_alpine() {
	local root=$work/alpine applet
	rm -rf "$root" "$work/busybox"
	mkdir -p "$root"/{bin,etc,home,root,tmp,var/tmp} "$work/busybox"
	(cd "$work/busybox" && apt-get update && apt-get download busybox-static && dpkg -x ./*.deb .)
	cp "$work/busybox/bin/busybox" "$root/bin/"
	for applet in $("$root/bin/busybox" --list); do
		[[ $applet == busybox ]] || ln -s busybox "$root/bin/$applet"
	done
	chmod 1777 "$root/tmp" "$root/var/tmp"
	echo 'root:x:0:0:root:/root:/bin/sh' >"$root/etc/passwd"
	echo 'root:x:0:' >"$root/etc/group"
}

# image_go is go with the image's caches and the Dockerfile's flags, so that a build in the
# image compiles only Muster's own packages. It fetches from the host's module cache.
image_go() {
	GOPROXY=file://$(go env GOMODCACHE)/cache/download GOMODCACHE=$work/golang/go/pkg/mod \
		GOCACHE=$work/golang/go/cache GOFLAGS='-trimpath -modcacherw -buildvcs=false' CGO_ENABLED=0 go "$@"
}

make_golang() {
	go mod download
	image_go mod download
	image_go list -deps -f '{{if not (and .Module .Module.Main)}}{{.ImportPath}}{{end}}' ./cmd/muster >"$work/packages"
	mapfile -t packages <"$work/packages"
	image_go build "${packages[@]}"
}

make_nats() {
	image_go build -o "$work/nats/usr/local/bin/nats-server" github.com/nats-io/nats-server/v2
}

# The official nats image's entrypoint runs a command that begins with nats-server as it is,
# so the stand-in needs none.
import() {
	local path='ENV PATH=/usr/local/go/bin:/usr/local/bin:/bin'
	tar -c -C "$work/alpine" . | docker import -c "$path" - "$alpine"
	tar -c -C "$work/alpine" . -C "$work/nats" usr | docker import -c "$path" - "$nats"
	tar -c -C "$work/alpine" . -C "$work/golang" go -C "$(go env GOROOT)" \
		--transform 's,^\(VERSION\|go.env\|bin\|lib\|pkg\|src\),usr/local/go/&,S' VERSION go.env bin lib pkg src |
		docker import -c "$path" -c 'ENV GOPATH=/go GOCACHE=/go/cache GOTOOLCHAIN=local GOPROXY=off' - "$golang"
	docker image prune -f
}

if [[ ${1:-} == --import ]]; then
	import
	exit
fi

mkdir -p "$work"
exec 9>"$work.lock"
flock 9
key=$({ go version; echo "$alpine $golang $nats"; cat "$self" go.mod go.sum; } | sha256sum)
[[ -f $stamp && $(<"$stamp") == "$key" ]] && exit
make_alpine
make_golang
make_nats
deploy/testbed/with-docker.sh "$self" --import 9>&-
echo "$key" >"$stamp"
