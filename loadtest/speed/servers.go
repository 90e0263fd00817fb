package speed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/loadtest/rig"
)

// servers are one embedded NATS server as muster dev has it, or three as production does.
type servers struct {
	dir, token string
	all        []*server.Server
	conns      []*nats.Conn
}

var quiet = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

func startServers(ctx context.Context, dir string, replicated bool) (*servers, error) {
	s := &servers{dir: dir, token: rand.Text()}
	if !replicated {
		one, err := app.StartServer(dir, 0, s.token, quiet)
		if err == nil {
			s.all = append(s.all, one)
		}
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
		s.all = append(s.all, peer)
	}
	return s, rig.Await(ctx, "the servers to form a cluster", func(context.Context) error {
		if !slices.ContainsFunc(s.all, func(peer *server.Server) bool { return len(peer.JetStreamClusterPeers()) == len(s.all) }) {
			return errors.New("no leader has heard from all")
		}
		return nil
	})
}

func (s *servers) connect() (*nats.Conn, error) {
	nc, err := nats.Connect("", nats.InProcessServer(s.all[0]), nats.Token(s.token))
	if err == nil {
		s.conns = append(s.conns, nc)
	}
	return nc, err
}

func (s *servers) close() {
	for _, nc := range s.conns {
		nc.Close()
	}
	for _, one := range s.all {
		one.Shutdown()
		one.WaitForShutdown()
	}
}
