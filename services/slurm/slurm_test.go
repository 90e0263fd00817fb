package slurm_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/runtime/telemetry"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/lease"
	"github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/services/slurm"
)

// These tests are of the loop around the planner. The decisions have their scenarios in package plan.

// fixture is a store with a Slurm pool, whose one cluster has the node n1.
type fixture struct {
	t       *testing.T
	bus     *bus.Bus
	buckets kv.Buckets
	// gangs stands for the other services, which are in other processes.
	gangs    *gangs.Store
	nodes    *nodes.Store
	slurm    *fakeSlurmrestd
	arrivals uint64
}

func newFixture(t *testing.T) *fixture {
	b := testkit.Bus(t)
	buckets := testkit.Buckets(t, b)
	f := &fixture{t: t, bus: b, buckets: buckets, gangs: gangs.New(b, buckets), nodes: nodes.New(b, buckets.Control), slurm: newFakeSlurmrestd(t)}
	f.reportNodes()
	return f
}

func (f *fixture) reportNodes() {
	inventory := nodes.Inventory{Nodes: []model.Node{{Name: "n1", Ready: true}}}
	require.NoError(f.t, f.nodes.SetInventory(f.t.Context(), "hpc", "c", inventory))
}

// start runs the service until stop is called, or the test ends.
func (f *fixture) start() (stop func()) {
	token := filepath.Join(f.t.TempDir(), "token")
	require.NoError(f.t, os.WriteFile(token, []byte("secret"), 0o600))
	settings, err := config.Parse("config", fmt.Appendf(nil, `
pools: [{name: hpc, slurm: {url: %q, tokenFile: %q, pollInterval: 20ms}}]
clusters: [{name: c, pool: hpc, kubernetes: {}}]`, f.slurm.url, token))
	require.NoError(f.t, err)
	metrics, err := telemetry.New(f.t.Context(), prometheus.NewRegistry())
	require.NoError(f.t, err)
	env := &service.Env{
		Name:      "slurm",
		Holder:    "test",
		Bus:       f.bus,
		Gangs:     gangs.New(f.bus, f.buckets),
		Leases:    lease.New(f.buckets.Control),
		Config:    settings,
		Log:       testkit.Log(f.t),
		Telemetry: metrics,
	}

	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() { slurm.Run(ctx, env, f.nodes, f.buckets.Control) })
	stop = func() {
		cancel()
		running.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) newGang(size int) (gang.Ref, gang.AddPiece) {
	f.arrivals++
	ref := gang.Ref{Queue: "q", ID: ids.Gang(ids.Submission(time.Now(), f.arrivals), 0)}
	spec := model.Spec{Queue: "q", Name: ref.ID, Pool: "hpc", Size: size, StartTimeout: time.Hour, Placeholder: &model.Placeholder{CPUs: 1}}
	return ref, gang.AddPiece{ID: ref.ID, Arrival: f.arrivals, Spec: spec, Roles: []model.Role{{Count: size, Min: size}}}
}

func (f *fixture) apply(ref gang.Ref, inputs ...gang.Input) {
	for _, input := range inputs {
		_, err := f.gangs.Apply(f.t.Context(), ref, input)
		require.NoError(f.t, err)
	}
}

// awaitPlaced returns the gang's job.
func (f *fixture) awaitPlaced(ref gang.Ref) (job int64) {
	testkit.Until(f.t, "the gang is placed", func() bool {
		r, err := f.gangs.Live(f.t.Context(), ref)
		require.NoError(f.t, err)
		job = r.Allocation.Job
		return r.State == events.StatePlaced
	})
	return job
}

// runAndEndGroup takes a group of the LeaderWorkerSet "serve" from its first roster to its end, and returns its job.
func (f *fixture) runAndEndGroup() (job int64) {
	ref, piece := f.newGang(1)
	piece.Spec.Workload = &events.Workload{Cluster: "c", Kind: "LeaderWorkerSet", Namespace: "q", Name: "serve", UID: ref.ID}
	f.apply(ref, gang.Roster{
		ID:      ref.ID,
		Arrival: piece.Arrival,
		Spec:    piece.Spec,
		Roles:   []model.Role{{}},
		Pods:    []gang.RosterPod{{Pod: gang.Pod{Name: "serve-0", UID: ref.ID}}},
		Demand:  gang.Demand{Min: 1, WillBeRecreated: true},
	})
	job = f.awaitPlaced(ref)
	stopped := gang.Change{Pod: ref.ID, Status: gang.Status{State: events.MemberStopped, Started: true}}
	f.apply(ref, gang.Prepared{Attempt: 1, Cluster: "c"}, gang.Bound{Attempt: 1, Cluster: "c"}, gang.Report{Attempt: 1, Changes: []gang.Change{stopped}})
	return job
}

func (f *fixture) why(ref gang.Ref) events.Reason {
	wait, err := query.PoolWhy.Ask(f.t.Context(), f.bus.JetStream().Conn(), "hpc", ref.ID, 10*time.Second)
	require.NoError(f.t, err)
	return wait.Reason
}

func TestARecreatedGroupInheritsItsJobUntilTheServiceStops(t *testing.T) {
	f := newFixture(t)
	stop := f.start()
	first := f.runAndEndGroup()
	assert.Equal(t, first, f.runAndEndGroup())
	assert.Equal(t, 1, f.slurm.running())

	stop()
	assert.Zero(t, f.slurm.running())
}

func TestANewOwnerPublishesWhatADeadWriterDidNot(t *testing.T) {
	f := newFixture(t)
	ref, piece := f.newGang(2)
	piece.Spec.Size = 3 // the gang is not complete, so the planner gives it no input
	piece.Spec.AssemblyTimeout = time.Hour
	_, err := f.gangs.Stage(t.Context(), piece)
	require.NoError(t, err)

	f.start()
	testkit.Until(t, "the gang's event is published", func() bool {
		last, err := f.bus.LastEvent(t.Context(), ref.Queue, ref.ID)
		require.NoError(t, err)
		return last == 1
	})
}

func TestASlurmThatHangsHoldsUpNeitherMessagesNorQuestions(t *testing.T) {
	f := newFixture(t)
	f.start()
	ref, tooLarge := f.newGang(2)
	f.apply(ref, tooLarge)
	testkit.Until(t, "the gang has a reason", func() bool { return f.why(ref) == events.ReasonNoMatchingNodes })

	f.slurm.hangs.Store(true)
	testkit.Until(t, "a call hangs", func() bool { return f.slurm.hung.Load() > 0 })
	assert.Equal(t, events.ReasonNoMatchingNodes, f.why(ref))
	f.reportNodes()
	testkit.Until(t, "the change of nodes is acknowledged", func() bool {
		return testkit.Stream(t, f.bus, bus.Work).CachedInfo().State.Msgs == 0
	})
	assert.EqualValues(t, 1, f.slurm.hung.Load(), "the same call still hangs")
}

func TestADeposedOwnerChangesNothingInSlurm(t *testing.T) {
	f := newFixture(t)
	f.start()
	ref, piece := f.newGang(1)
	f.apply(ref, piece)
	f.awaitPlaced(ref)

	// Another owner takes the fence. The service's term must end at its next write, and only a new term may submit.
	successor, err := lease.New(f.buckets.Control).Fence(t.Context(), "hpc", new(lease.Epoch))
	require.NoError(t, err)
	ref, piece = f.newGang(1)
	f.apply(ref, piece)
	f.awaitPlaced(ref)
	assert.ErrorIs(t, successor.Check(t.Context()), lease.ErrFenced)
}
