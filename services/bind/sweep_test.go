package bind_test

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/runtime/telemetry"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/lease"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/services/bind"
)

// strayCluster has one member in each of its attempts, and counts what it is asked.
type strayCluster struct {
	cluster.Cluster
	// unstoppable is the attempt whose member cannot be stopped.
	unstoppable cluster.Attempt

	mu       sync.Mutex
	stops    map[cluster.Attempt]int
	listings int
}

func (c *strayCluster) CleanUp(context.Context, cluster.Live) error { return nil }

func (c *strayCluster) Alive(context.Context) (map[cluster.Attempt][]cluster.Handle, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listings++
	alive := map[cluster.Attempt][]cluster.Handle{}
	for a := range c.stops {
		alive[a] = []cluster.Handle{{Node: "n"}}
	}
	return alive, nil
}

func (c *strayCluster) Observe(context.Context, cluster.Attempt, []cluster.Handle) (map[int]gang.Status, error) {
	return map[int]gang.Status{0: {State: events.MemberRunning, Started: true}}, nil
}

func (c *strayCluster) Stop(_ context.Context, a cluster.Attempt, _ []cluster.Handle) ([]int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stops[a]++
	if a == c.unstoppable {
		return nil, errors.New("an admission webhook denies it")
	}
	return nil, nil
}

func (c *strayCluster) counts() (stops map[cluster.Attempt]int, listings int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.stops), c.listings
}

func newAttempt(n uint64) cluster.Attempt {
	return cluster.Attempt{Ref: gang.Ref{Queue: "q", ID: ids.Gang(ids.Submission(time.Now(), n), 0)}, Number: 1}
}

// storeCancelled stores a gang that has given up all its members.
func storeCancelled(t *testing.T, records *gangs.Store, ref gang.Ref) {
	piece := gang.AddPiece{ID: ref.ID, Spec: model.Spec{Queue: ref.Queue, Name: "g", Size: 1}, Roles: []model.Role{{Count: 1, Min: 1}}}
	for _, input := range []gang.Input{piece, gang.Cancel{}} {
		_, err := records.Apply(t.Context(), ref, input)
		require.NoError(t, err)
	}
}

func TestAGangThatKeepsFailingDoesNotRepeatTheSweep(t *testing.T) {
	b := testkit.Bus(t)
	buckets := testkit.Buckets(t, b)
	records := gangs.New(b, buckets)
	stoppable, unstoppable, unreadable := newAttempt(1), newAttempt(2), newAttempt(3)
	storeCancelled(t, records, stoppable.Ref)
	storeCancelled(t, records, unstoppable.Ref)
	_, err := buckets.Gangs.Put(t.Context(), "gang.q."+unreadable.ID, "this is no record", kv.Version{}, 0)
	require.NoError(t, err)

	c := &strayCluster{unstoppable: unstoppable, stops: map[cluster.Attempt]int{stoppable: 0, unstoppable: 0, unreadable: 0}}
	metrics, err := telemetry.New(t.Context(), prometheus.NewRegistry())
	require.NoError(t, err)
	env := &service.Env{
		Name:      service.Bind,
		Holder:    "test",
		Bus:       b,
		Gangs:     records,
		Leases:    lease.New(buckets.Control),
		Log:       testkit.Log(t),
		Telemetry: metrics,
		Clusters:  map[string]cluster.Cluster{"c": c},
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { bind.Run(t.Context(), env, intake.New(b, buckets.Intake, records)) })

	testkit.Until(t, "the stop that fails has been retried several times", func() bool {
		stops, _ := c.counts()
		return stops[unstoppable] >= 5 && stops[stoppable] > 0
	})
	stops, listings := c.counts()
	assert.Equal(t, 1, listings, "there has been one sweep")
	assert.Equal(t, 1, stops[stoppable])
	assert.Zero(t, stops[unreadable], "no record says that it was given up")
}
