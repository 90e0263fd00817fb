package lease_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/lease"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// open returns a store that acts like another process, because stores share nothing but the server.
func open(t *testing.T, b *bus.Bus) *lease.Store { return lease.New(testkit.Buckets(t, b).Control) }

type storedPlan struct {
	lease.Epoch
	Decisions []string `json:"decisions"`
}

func TestASuccessorFencesOutTheOldOwnerAndInheritsItsPlan(t *testing.T) {
	b := testkit.Bus(t)
	old, err := open(t, b).Fence(t.Context(), "pool", new(storedPlan))
	require.NoError(t, err)
	plan := []string{"place a gang"}
	require.NoError(t, old.Commit(t.Context(), &storedPlan{Decisions: plan}))
	require.NoError(t, old.Check(t.Context()))

	for range 2 { // A successor that dies at once loses nothing either.
		var inherited storedPlan
		_, err := open(t, b).Fence(t.Context(), "pool", &inherited)
		require.NoError(t, err)
		assert.Equal(t, plan, inherited.Decisions)
	}
	require.ErrorIs(t, old.Check(t.Context()), lease.ErrFenced)
	require.ErrorIs(t, old.Commit(t.Context(), new(storedPlan)), lease.ErrFenced)
}

func TestALeasePassesOnWhenItsHolderIsCutOff(t *testing.T) {
	t.Parallel()
	url := testkit.Server(t, t.TempDir(), -1).ClientURL()
	owners, ended := make(chan string, 2), make(chan error, 2)
	own := func(holder string) *bus.Bus {
		b, err := bus.Open(t.Context(), testkit.Connect(t, url), testkit.Sizing, testkit.Log(t), nil)
		require.NoError(t, err)
		s := open(t, b)
		go func() {
			ended <- s.Own(t.Context(), "place", "pool", holder, func(ctx context.Context) error {
				owners <- holder
				<-ctx.Done()
				return nil
			})
		}()
		return b
	}
	first := own("first")
	require.Equal(t, "first", testkit.Receive(t, owners))
	second := own("second")
	require.Empty(t, owners)
	first.JetStream().Conn().Close()
	require.Equal(t, "second", testkit.Receive(t, owners))

	require.NoError(t, testkit.Stream(t, second, "KV_MUSTER_CONTROL").Purge(t.Context())) // This is like the lease expiring.
	assert.ErrorIs(t, testkit.Receive(t, ended), lease.ErrLost)
}
