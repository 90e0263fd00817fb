package testkit

import (
	"fmt"
	"net"
	"net/url"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

// routesPerPeer counts a server's pool of routes to another, and the route of the system account.
const routesPerPeer = server.DEFAULT_ROUTE_POOL_SIZE + 1

// ThreeServers runs a NATS cluster on loopback until the test ends, and returns its leader.
func ThreeServers(t testing.TB) *server.Server {
	t.Helper()
	// Each port stays taken until its server starts, so that no other test is given it.
	var listeners []net.Listener
	var routes []*url.URL
	for range 3 {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		listeners = append(listeners, listener)
		routes = append(routes, &url.URL{Scheme: "nats", Host: listener.Addr().String()})
	}
	var peers []*server.Server
	for i, listener := range listeners {
		addr, _ := listener.Addr().(*net.TCPAddr)
		peer, err := server.NewServer(&server.Options{
			ServerName:        fmt.Sprint("n", i),
			Host:              "127.0.0.1",
			Port:              server.RANDOM_PORT,
			JetStream:         true,
			JetStreamMaxStore: 1 << 40,
			StoreDir:          t.TempDir(),
			NoSigs:            true,
			Cluster:           server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: addr.Port},
			Routes:            routes,
		})
		require.NoError(t, err)
		require.NoError(t, listener.Close())
		runUntilCleanup(t, peer)
		peers = append(peers, peer)
	}
	var leader *server.Server
	Until(t, "the cluster has formed", func() bool {
		leader = ReadyLeader(peers)
		return leader != nil
	})
	return leader
}

// ReadyLeader returns the leader of a new cluster once it can place a replica on every peer, and nil until then.
//
// That the leader has heard from every peer is not enough. It hears from them on the system account's route,
// and forgets what it has heard when the first route of the pool connects, which may be later.
func ReadyLeader(peers []*server.Server) *server.Server {
	for _, peer := range peers {
		if peer.NumRoutes() < routesPerPeer*(len(peers)-1) {
			return nil
		}
	}
	for _, peer := range peers {
		if len(peer.JetStreamClusterPeers()) == len(peers) {
			return peer
		}
	}
	return nil
}
