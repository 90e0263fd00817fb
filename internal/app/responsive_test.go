package app_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/core/placement/predict"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/services/place"
)

const responsivePool = classes + `
pools: [{name: default, order: responsive}, {name: plain}]
clusters:
  - {name: sim, simulated: {nodes: [{name: a, resources: {cpu: 4}}]}}
  - {name: other, pool: plain, simulated: {nodes: [{name: b, resources: {cpu: 4}}]}}
`

// ownPlace starts every service, with place in a process of its own.
func ownPlace(t *testing.T) (p *pipeline, owner *app.App, state *app.State) {
	p = start(t, responsivePool, "place")
	return p, p.serve("place"), p.serve().State()
}

// awaitFinished waits until that many finished records are stored, which is a moment after their final events.
func (p *pipeline) awaitFinished(state *app.State, count uint64) {
	testkit.Until(p, "the records are finished", func() bool {
		revision, err := state.Gangs.FinishedRevision(p.Context())
		return err == nil && revision == count
	})
}

// awaitSavedHistory waits for a checkpoint that includes that many finished records. A new owner writes one at once.
func (p *pipeline) awaitSavedHistory(state *app.State, through uint64) (saved place.SavedHistory) {
	testkit.Until(p, "the history is saved", func() bool {
		_, err := state.Buckets.Control.Get(p.Context(), "history.default", &saved)
		return err == nil && saved.Through == through
	})
	return saved
}

func (p *pipeline) forgetFinished(state *app.State) {
	stream, err := p.js.Stream(p.ctx(), state.Buckets.Finished.Stream())
	require.NoError(p, err)
	require.NoError(p, stream.Purge(p.ctx(), jetstream.WithPurgeSubject(">")))
}

func (p *pipeline) runQuick(submitter string, more ...string) {
	p.await(p.submit(short("quick", 1, 4, slices.Concat([]string{quick, "submitter: " + submitter}, more)...)), events.Succeeded)
}

// annPassesBob has bob and then ann wait for the only node, runs meanwhile, and frees the node.
func (p *pipeline) annPassesBob(meanwhile func()) {
	p.Helper()
	blocker := p.submit(short("blocker", 1, 4))
	p.await(blocker, events.Running)
	bob := p.submit(short("bob", 1, 4, quick, "submitter: bob"))
	ann := p.submit(short("ann", 1, 4, quick, "submitter: ann"))
	p.await(ann, events.Unschedulable)
	meanwhile()
	p.cancel(blocker)
	assert.True(p, p.await(ann, events.Placed).Time.Before(p.await(bob, events.Placed).Time), "ann's gang goes first")
	p.await(ann, events.Succeeded)
	p.await(bob, events.Succeeded)
	p.check()
}

func TestResponsiveOrderFavoursWhoeverRanBriefly(t *testing.T) {
	p, _, _ := ownPlace(t)
	p.runQuick("ann")
	p.runQuick("ann")
	p.annPassesBob(func() {})
}

func TestResponsiveOrderOutlivesNATSAndTheFinishedRecords(t *testing.T) {
	p, owner, state := ownPlace(t)
	p.runQuick("ann")
	p.runQuick("ann")
	p.awaitFinished(state, 2)
	p.annPassesBob(func() {
		owner.Close()
		owner = p.serve("place")
		p.awaitSavedHistory(state, 2)
		owner.Close()
		p.forgetFinished(state)
		p.restartNATS(func() {})
		p.serve("place")
	})
}

func TestEachRunIsLearntOnceWhoeverOwnsThePool(t *testing.T) {
	p, owner, state := ownPlace(t)
	p.runQuick("ann")
	p.runQuick("elsewhere", "pool: plain")
	p.cancel(p.submit(short("unplaced", 9, 4, "submitter: unplaced")))
	victim := p.submit(short("victim", 1, 4, "priorityClass: low", "submitter: victim"))
	p.await(victim, events.Running)
	urgent := p.submit(short("urgent", 1, 4, "priorityClass: urgent", "submitter: bob"))
	p.await(urgent, events.Running)
	owner.Close()
	p.cancel(urgent) // while the pool has no owner
	p.awaitFinished(state, 5)

	owner = p.serve("place")
	p.awaitSavedHistory(state, 5)
	p.runQuick("ann")
	p.awaitFinished(state, 6)
	owner.Close()
	p.restartNATS(func() {})
	p.serve("place")

	saved := p.awaitSavedHistory(state, 6)
	require.Len(t, saved.Runs, 2)
	assert.Equal(t, "bob", saved.Runs[0].Submitter)
	assert.Len(t, saved.Runs[0].Times, 1)
	assert.Equal(t, "ann", saved.Runs[1].Submitter)
	assert.Len(t, saved.Runs[1].Times, 2)
	_, err := state.Buckets.Control.Get(p.ctx(), "history.plain", &saved)
	assert.ErrorIs(t, err, kv.ErrNotFound, "a pool in the order of arrival keeps none")
}

func TestAnUnreadableHistoryStopsNoGang(t *testing.T) {
	p := start(t, responsivePool, "place")
	_, err := p.serve().State().Buckets.Control.Put(p.ctx(), "history.default", "not a history", kv.Version{}, 0)
	require.NoError(t, err)
	p.serve("place")
	p.runQuick("ann")
}

// The fixture of format 1 is older than this kind, and is never written again.
func TestStoredFormatOfAHistory(t *testing.T) {
	const stored = `{"through": 7, "runs": [{"queue": "q", "submitter": "ann", "times": [60000000000, 480000000000]}]}`
	var saved place.SavedHistory
	require.NoError(t, json.Unmarshal([]byte(stored), &saved))
	history := predict.Restore(saved.Runs)
	assert.Equal(t, 6*time.Minute, history.Predict(predict.Key{Queue: "q", Submitter: "ann", TimeLimit: 27 * time.Minute}))
	again, err := json.Marshal(place.SavedHistory{Through: saved.Through, Runs: history.Snapshot()})
	require.NoError(t, err)
	assert.JSONEq(t, stored, string(again))
}
