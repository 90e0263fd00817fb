# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /muster ./cmd/muster

# Not scratch, because local members need a shell.
FROM alpine:3.22
# A new volume takes the owner of the folder that it covers.
RUN echo 'muster:x:10001:10001::/home/muster:/bin/sh' >>/etc/passwd \
	&& echo 'muster:x:10001:' >>/etc/group \
	&& mkdir -p /home/muster /var/lib/muster \
	&& chown 10001:10001 /home/muster /var/lib/muster
COPY --from=build /muster /usr/local/bin/muster
# Only docker-compose.yaml puts these on the PATH.
COPY deploy/compose/muster deploy/compose/muster-token /opt/compose/
RUN chmod 755 /opt/compose/*
USER 10001:10001
WORKDIR /home/muster
ENTRYPOINT ["muster"]
