package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestAnInventoryIsWrittenOnlyWhenTheStoreLacksIt(t *testing.T) {
	b := testkit.Bus(t)
	s := nodes.New(b, testkit.Buckets(t, b).Control)
	reporter := s.Reporter("p", "c")
	report := func(node string, writes uint64) {
		t.Helper()
		list := []model.Node{{Name: node, Ready: true}}
		require.NoError(t, reporter.Report(t.Context(), nodes.Inventory{Nodes: list}))
		stored, err := s.Inventory(t.Context(), "c")
		require.NoError(t, err)
		assert.Equal(t, list, stored.Nodes)
		assert.Equal(t, writes, testkit.Stream(t, b, bus.Work).CachedInfo().State.Msgs, "the pool's owner hears of each write")
	}
	report("a", 1)
	report("a", 1)
	report("b", 2)
	require.NoError(t, s.CloseNodes(t.Context(), "p", "c"))
	report("b", 4)
}
