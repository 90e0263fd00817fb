//go:build e2e

package app_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

// threeNodes starts a NATS cluster on loopback, and returns its leader.
func threeNodes(t *testing.T) (leader *server.Server) {
	var ports []int
	var routes []string
	var held []net.Listener
	for range 3 {
		l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		addr, _ := l.Addr().(*net.TCPAddr)
		ports, routes, held = append(ports, addr.Port), append(routes, "nats://"+addr.String()), append(held, l)
	}
	var nodes []*server.Server
	for i, port := range ports {
		s, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: -1, JetStream: true, JetStreamMaxStore: 1 << 40, StoreDir: t.TempDir(), NoSigs: true,
			Cluster: server.ClusterOpts{Name: "c", Host: "127.0.0.1", Port: port}, Routes: server.RoutesFromStr(strings.Join(routes, ",")),
		})
		require.NoError(t, err)
		require.NoError(t, held[i].Close())
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		nodes = append(nodes, s)
	}
	testkit.Until(t, "the cluster has formed", func() bool {
		i := slices.IndexFunc(nodes, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == 3 })
		if i >= 0 {
			leader = nodes[i]
		}
		return i >= 0
	})
	return leader
}

func TestGangsGoOnFromABackupOnThreeNodes(t *testing.T) {
	p := newPipeline(t, twoRacks+"replicas: 3\n")
	p.moveTo(threeNodes(t))
	goOnFromABackup(p, threeNodes(t), 15*time.Second)
	for _, name := range p.streamNames() {
		testkit.Until(t, name+" is on every node", func() bool {
			stream, err := p.js.Stream(p.ctx(), name)
			require.NoError(t, err)
			replicas := stream.CachedInfo().Cluster.Replicas
			return len(replicas) == 2 && replicas[0].Current && replicas[1].Current
		})
	}
}
