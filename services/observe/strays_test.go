package observe

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// unobservableCluster lists its members, but cannot say how they stand.
type unobservableCluster struct {
	cluster.Cluster
	alive straysByAttempt
}

func (c unobservableCluster) Alive(context.Context) (map[cluster.Attempt][]cluster.Handle, error) {
	return c.alive, nil
}

func (unobservableCluster) Observe(context.Context, cluster.Attempt, []cluster.Handle) (map[int]gang.Status, error) {
	return nil, errors.New("its folder cannot be read")
}

func TestMembersThatCannotBeCheckedKeepTheirRoomAndStopNoReport(t *testing.T) {
	b := testkit.Bus(t)
	buckets := testkit.Buckets(t, b)
	attempt := func(n uint64) cluster.Attempt {
		return cluster.Attempt{Ref: gang.Ref{Queue: "q", ID: ids.Gang(ids.Submission(time.Now(), n), 0)}, Number: 1}
	}
	unreadable, unobservable := attempt(1), attempt(2)
	_, err := buckets.Gangs.Put(t.Context(), "gang.q."+unreadable.ID, "this is no record", kv.Version{}, 0)
	require.NoError(t, err)

	alive := straysByAttempt{unreadable: {{Node: "a"}}, unobservable: {{Node: "b"}}}
	env := &service.Env{Gangs: gangs.New(b, buckets), Log: testkit.Log(t)}
	found, err := findStrays(t.Context(), observedCluster{Env: env, cluster: unobservableCluster{alive: alive}})
	require.NoError(t, err)
	assert.Equal(t, alive, found)
}
