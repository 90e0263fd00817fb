package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/store"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestAnInventoryIsWrittenOnlyWhenTheStoreLacksIt(t *testing.T) {
	b := testkit.Bus(t)
	s := open(t, b)
	reporter := s.Reporter("p", "c")
	report := func(node string, writes uint64) {
		t.Helper()
		nodes := []model.Node{{Name: node, Ready: true}}
		require.NoError(t, reporter.Report(t.Context(), store.Inventory{Nodes: nodes}))
		stored, err := s.Inventory(t.Context(), "c")
		require.NoError(t, err)
		assert.Equal(t, nodes, stored.Nodes)
		assert.Equal(t, writes, stream(t, b, bus.Work).CachedInfo().State.Msgs, "the pool's owner hears of each write")
	}
	report("a", 1)
	report("a", 1)
	report("b", 2)
	require.NoError(t, s.CloseNodes(t.Context(), "p", "c"))
	report("b", 4)
}
