package speed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/loadtest/rig"
)

// servers are one embedded NATS server as muster dev --no-sync has it, or three as production does.
type servers struct {
	dir, token string
	embedded   *app.Server
	peers      []*server.Server
	conns      []*nats.Conn
}

var quiet = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

func startServers(ctx context.Context, dir string, replicated bool) (*servers, error) {
	s := &servers{dir: dir, token: rand.Text()}
	if !replicated {
		var err error
		s.embedded, err = app.StartServer(app.ServerOptions{Dir: dir, Token: s.token, Log: quiet})
		return s, err
	}
	ports, err := rig.FreePorts(3)
	if err != nil {
		return s, err
	}
	var routes []*url.URL
	for _, port := range ports {
		routes = append(routes, &url.URL{Scheme: "nats", User: url.UserPassword("route", s.token), Host: fmt.Sprint("127.0.0.1:", port)})
	}
	for i, port := range ports {
		peer, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: s.token, NoSigs: true,
			JetStream: true, JetStreamMaxStore: 1 << 60, StoreDir: filepath.Join(dir, fmt.Sprint(i)), SyncAlways: true, Routes: routes,
			Cluster: server.ClusterOpts{Name: "speed", Host: "127.0.0.1", Port: port, Username: "route", Password: s.token},
		})
		if err != nil {
			return s, err
		}
		peer.Start()
		s.peers = append(s.peers, peer)
	}
	return s, rig.Await(ctx, "the servers to form a cluster", func(context.Context) error {
		if !slices.ContainsFunc(s.peers, func(peer *server.Server) bool { return len(peer.JetStreamClusterPeers()) == len(s.peers) }) {
			return errors.New("no leader has heard from all")
		}
		return nil
	})
}

func (s *servers) connect() (*nats.Conn, error) {
	nc, err := nats.Connect("", nats.InProcessServer(s.first()), nats.Token(s.token))
	if err == nil {
		s.conns = append(s.conns, nc)
	}
	return nc, err
}

// endpoint is a server that can be connected to, from this process or another.
type endpoint interface {
	nats.InProcessConnProvider
	Addr() net.Addr
}

func (s *servers) first() endpoint {
	if s.embedded != nil {
		return s.embedded
	}
	return s.peers[0]
}

func (s *servers) count() int { return max(len(s.peers), 1) }

func (s *servers) close() {
	for _, nc := range s.conns {
		nc.Close()
	}
	if s.embedded != nil {
		s.embedded.Close()
	}
	for _, one := range s.peers {
		one.Shutdown()
		one.WaitForShutdown()
	}
}
