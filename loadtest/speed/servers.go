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

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	loopback  = "127.0.0.1"
	routeUser = "route"
)

var errorsOnlyLog = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

// servers are the embedded NATS servers of one measure. Once they are started, exactly one of single and cluster is set.
type servers struct {
	dir     string
	token   string
	single  *app.Server
	cluster []*server.Server
	conns   []*nats.Conn
}

func newServers(dir string) *servers { return &servers{dir: dir, token: rand.Text()} }

// startSingle starts one server, as muster dev --no-sync does.
func (s *servers) startSingle() error {
	var err error
	s.single, err = app.StartServer(app.ServerOptions{Dir: s.dir, Token: s.token, Log: errorsOnlyLog})
	return err
}

// startCluster starts three servers that sync every write, as in production.
func (s *servers) startCluster(ctx context.Context) error {
	routePorts, err := testenv.FreePorts(3)
	if err != nil {
		return err
	}
	var routes []*url.URL
	for _, port := range routePorts {
		routes = append(routes, &url.URL{Scheme: "nats", User: url.UserPassword(routeUser, s.token), Host: fmt.Sprint(loopback, ":", port)})
	}
	for i, port := range routePorts {
		peer, err := server.NewServer(&server.Options{
			ServerName:        fmt.Sprint("n", i),
			Host:              loopback,
			Port:              server.RANDOM_PORT,
			Authorization:     s.token,
			NoSigs:            true,
			JetStream:         true,
			JetStreamMaxStore: 1 << 60,
			StoreDir:          filepath.Join(s.dir, fmt.Sprint(i)),
			SyncAlways:        true,
			Routes:            routes,
			Cluster:           server.ClusterOpts{Name: "speed", Host: loopback, Port: port, Username: routeUser, Password: s.token},
		})
		if err != nil {
			return err
		}
		peer.Start()
		s.cluster = append(s.cluster, peer)
	}
	return wait.For(ctx, "the servers to form a cluster", s.checkClusterFormed)
}

func (s *servers) checkClusterFormed(context.Context) error {
	if testkit.ReadyLeader(s.cluster) == nil {
		return errors.New("no leader has heard from all")
	}
	return nil
}

// endpoint is a server that takes connections from this process and from others.
type endpoint interface {
	nats.InProcessConnProvider
	Addr() net.Addr
}

func (s *servers) first() endpoint {
	if s.single != nil {
		return s.single
	}
	return s.cluster[0]
}

func (s *servers) count() int { return max(len(s.cluster), 1) }

// connect returns a new in-process connection, which is closed with the servers.
func (s *servers) connect() (*nats.Conn, error) {
	conn, err := nats.Connect("", nats.InProcessServer(s.first()), nats.Token(s.token))
	if err != nil {
		return nil, err
	}
	s.conns = append(s.conns, conn)
	return conn, nil
}

func (s *servers) connectJetStream() (jetstream.JetStream, error) {
	conn, err := s.connect()
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

func (s *servers) close() {
	for _, conn := range s.conns {
		conn.Close()
	}
	if s.single != nil {
		s.single.Close()
	}
	for _, peer := range s.cluster {
		peer.Shutdown()
		peer.WaitForShutdown()
	}
}
