//go:build e2e

package app_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestGangsGoOnFromABackupOnThreeNodes(t *testing.T) {
	p := newPipeline(t, twoRacks+"replicas: 3\n")
	p.moveTo(testkit.ThreeServers(t))
	goOnFromABackup(p, testkit.ThreeServers(t), 15*time.Second)
	for _, name := range p.streamNames() {
		testkit.Until(t, name+" is on every node", func() bool {
			stream, err := p.js.Stream(p.ctx(), name)
			require.NoError(t, err)
			replicas := stream.CachedInfo().Cluster.Replicas
			return len(replicas) == 2 && replicas[0].Current && replicas[1].Current
		})
	}
}
