package app_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// startSmall is a pipeline in which one stream has the limit.
func startSmall(t *testing.T, limit int64, stream string) *pipeline {
	p := newPipeline(t, twoRacks)
	p.serve("observe").Close() // which makes the streams
	p.limit(stream, limit)
	p.serve(app.Services()...)
	return p
}

func (p *pipeline) verdictIn(queue, file string) events.Verdict {
	p.Helper()
	e, err := p.client.Submit(p.ctx(), queue, events.Submission{File: []byte(file)})
	require.NoError(p, err)
	return *e.Verdict
}

// finish runs the file's gang to its end.
func (p *pipeline) finish(queue, file string) string {
	p.Helper()
	v := p.verdictIn(queue, file)
	require.Empty(p, v.Errors)
	p.await(v.Gangs[0].ID, events.Succeeded)
	return v.Gangs[0].ID
}

// finishUntil runs gangs in the queue "busy", one after another. None may be refused.
func (p *pipeline) finishUntil(done func() bool) {
	p.Helper()
	for i := 0; !done(); i++ {
		require.Less(p, i, 2000, "history never gave way")
		p.finish("busy", short(fmt.Sprint("g", i), 1, 1, quick, "timeLimit: 100h"))
	}
}

func (p *pipeline) knows(id string) bool {
	p.Helper()
	_, err := query.Get.Ask(p.ctx(), p.nc, "", query.GangRequest{ID: id}, testkit.Patience)
	if err != nil {
		require.ErrorIs(p, err, query.ErrNotFound)
	}
	return err == nil
}

func TestHistoryGivesWayInEveryStream(t *testing.T) {
	for _, stream := range []string{"KV_MUSTER_FINISHED", "KV_MUSTER_INTAKE", "KV_MUSTER_GANGS", "KV_MUSTER_SIMULATED", bus.Work} {
		t.Run(stream, func(t *testing.T) {
			p := startSmall(t, 24<<10, stream)
			running := p.submit(short("running", 1, 1, "timeLimit: 100h"))
			p.await(running, events.Running)
			// Each stream keeps some part of these gangs, and in all that is more than its limit.
			for i := range 130 {
				v := p.verdictIn("busy", short(fmt.Sprint("g", i), 1, 1, "    annotations: {muster.dev/simulated-duration: 10ms}", "timeLimit: 100h"))
				require.Empty(t, v.Errors)
				p.await(v.Gangs[0].ID, events.Succeeded)
			}
			p.finish("quiet", short("other", 1, 1, quick))
			assert.Equal(t, events.StateRunning, p.get(running).State)
			_, err := p.stream(bus.Work).GetLastMsgForSubject(p.ctx(), "muster.timer."+running+".*")
			require.NoError(t, err, "a live gang keeps its timer")
			p.cancel(running)
		})
	}
}

func TestTheOldestFinishedGangsAreForgottenFirst(t *testing.T) {
	p := startSmall(t, 16<<10, "KV_MUSTER_FINISHED")
	oldest := p.submit(short("oldest", 1, 1, "clientId: once"))
	listed := func() (ids []string) {
		for _, g := range ask(p, query.List, query.ListRequest{States: events.States()}).Items {
			ids = append(ids, g.ID)
		}
		return ids
	}
	require.Equal(t, []string{oldest}, listed())
	p.cancel(oldest)
	p.finishUntil(func() bool { return !p.knows(oldest) })
	newest := p.finish("q", short("newest", 1, 1, quick))

	assert.Equal(t, []string{newest}, listed(), "the index last saw the oldest live")
	_, err := query.Get.Ask(p.ctx(), p.nc, "q", query.GangRequest{ID: oldest}, testkit.Patience)
	require.ErrorContains(t, err, "forgotten, to make room")
	assert.True(t, p.verdict(short("oldest", 1, 1, "clientId: once")).Duplicate, "a clientId outlasts its record")
}

func TestOnlyTheQueueWithTheMostHistoryForgetsClientIDs(t *testing.T) {
	p := startSmall(t, 32<<10, "KV_MUSTER_INTAKE")
	ended, live := short("ended", 1, 1, quick, "clientId: ended"), short("live", 1, 1, "clientId: live")
	p.finish("quiet", ended)
	require.Empty(t, p.verdictIn("busy", live).Errors)
	p.finish("busy", ended)
	p.finishUntil(func() bool { return !p.verdictIn("busy", ended).Duplicate })
	assert.True(t, p.verdictIn("quiet", ended).Duplicate)
	assert.True(t, p.verdictIn("busy", live).Duplicate)
}

func TestALiveGangPinsNoClientIDsButItsOwn(t *testing.T) {
	p := newPipeline(t, twoRacks)
	s := p.serve(app.Services()...).State()
	live, ended := short("live", 1, 1, "clientId: live"), short("ended", 1, 1, quick, "clientId: ended")
	gangs := p.verdict(live + "\n---\n" + ended).Gangs
	require.Len(t, gangs, 2)
	p.await(gangs[1].ID, events.Succeeded)
	held := func(clientID string) bool {
		ticket, err := s.Intake.Ticket(p.ctx(), intake.ClientKey("q", clientID))
		require.NoError(t, err)
		return ticket.Submission != ""
	}
	testkit.Until(t, "the ended gang's has given way", func() bool {
		for _, trimmer := range s.Trimmers() {
			require.NoError(t, trimmer.Trim(p.ctx(), bus.Usage{}, 1<<30))
		}
		return !held("ended")
	})
	assert.True(t, held("live"))
	p.cancel(gangs[0].ID)
}

// A submission that comes again long after its gang ended must not run again, whatever has given way since.
func TestAForgottenGangDoesNotComeBack(t *testing.T) {
	p := newPipeline(t, twoRacks)
	s := p.serve("validate").State()
	_, err := p.js.Publish(p.ctx(), events.SubmitSubject("q"), []byte(short("once", 1, 1)))
	require.NoError(t, err)
	var checked *jetstream.RawStreamMsg
	testkit.Until(t, "it is checked", func() bool {
		checked, err = p.stream(bus.Checked).GetLastMsgForSubject(p.ctx(), submissions.Topic.Subject("q"))
		return err == nil
	})
	assembler := p.serve("assemble")
	testkit.Until(t, "it is handled", func() bool { return p.stream(bus.Checked).CachedInfo().State.Msgs == 0 })
	assembler.Close()
	ref := onlyLiveGang(p, s.Gangs)
	_, err = s.Gangs.Apply(p.ctx(), ref, gang.Cancel{})
	require.NoError(t, err)

	// The submission waits to be delivered again, while its tombstone expires and every bucket is trimmed.
	_, err = p.js.Publish(p.ctx(), checked.Subject, checked.Data)
	require.NoError(t, err)
	require.NoError(t, p.stream("KV_MUSTER_GANGS").Purge(p.ctx()))
	for _, trimmer := range s.Trimmers() {
		require.NoError(t, trimmer.Trim(p.ctx(), bus.Usage{}, 1<<30))
	}
	require.NoError(t, s.Trimmers()[0].Trim(p.ctx(), bus.Usage{}, 1<<30))
	_, err = s.Gangs.Get(p.ctx(), ref)
	require.ErrorIs(t, err, kv.ErrNotFound)

	p.serve("assemble")
	testkit.Until(t, "it is handled again", func() bool { return p.stream(bus.Checked).CachedInfo().State.Msgs == 0 })
	_, err = s.Gangs.Get(p.ctx(), ref)
	require.ErrorIs(t, err, kv.ErrNotFound)
	assert.Equal(t, []events.Kind{events.Queued, events.Cancelled}, p.check()[ref.ID])
}

func onlyLiveGang(p *pipeline, s *gangs.Store) gang.Ref {
	live, err := s.LiveGangs(p.ctx())
	require.NoError(p, err)
	require.Len(p, live, 1)
	var only gang.Ref
	for only = range live {
		break
	}
	return only
}

func TestAWorkloadWhoseGangIsForgottenBeginsANewOne(t *testing.T) {
	p := startSmall(t, 16<<10, "KV_MUSTER_FINISHED")
	w := p.workload()
	w.send("", 1, "a")
	first := w.gang().ID
	p.cancel(first)
	p.finishUntil(func() bool { return !p.knows(first) })

	w.send("", 1, "a")
	assert.Empty(t, w.gang().ID, "a roster from before the end begins nothing")
	w.send(first, 1, "a")
	assert.NotContains(t, []string{"", first}, w.gang().ID)
}

func TestHistoryGivesWayToALowerStorage(t *testing.T) {
	p := newPipeline(t, "storage: 16Mi\n"+twoRacks)
	p.config.Storage.Set(2_000_000) // less than a file may say, so that few gangs are enough
	services := p.serve(app.Services()...)
	running := p.submit(short("running", 1, 1))
	const lower = 100_000
	p.finishUntil(func() bool { return p.stream("KV_MUSTER_FINISHED").CachedInfo().State.Bytes > lower/5 })
	newest := p.finish("q", short("newest", 1, 1, quick))
	services.Close()

	p.config.Storage.Set(lower)
	p.serve(app.Services()...)
	for stream, share := range map[string]int64{"KV_MUSTER_FINISHED": 20, "KV_MUSTER_INTAKE": 13, events.Stream: 21} {
		testkit.Until(t, stream+" has the lower limit", func() bool { return p.stream(stream).CachedInfo().Config.MaxBytes == lower/100*share })
	}
	assert.True(t, p.knows(newest))
	p.cancel(running)
}

const oneLargeCluster = `
storage: 16Mi
clusters: [{name: sim, simulated: {nodes: [{name: n, count: 120, resources: {cpu: 100}}]}}]
`

// fill submits the file to a queue until it is refused, and returns the gangs.
func (p *pipeline) fill(queue, file string) (ids []string) {
	p.Helper()
	for {
		v := p.verdictIn(queue, strings.ReplaceAll(file, "NAME", fmt.Sprint("g", len(ids))))
		if len(v.Errors) > 0 {
			require.Equal(p, events.ReasonStoreFull, v.Reason)
			require.Contains(p, v.Errors[0].Message, "queue "+queue+" has used its part")
			return ids
		}
		ids = append(ids, v.Gangs[0].ID)
	}
}

func TestAFloodOfWaitingGangsRefusesOnlyItsQueue(t *testing.T) {
	p := startSmall(t, 256<<10, "KV_MUSTER_GANGS")
	neverFits := short("NAME", 1, 100)
	first := p.fill("first", neverFits)
	second := p.fill("second", neverFits)
	assert.InDelta(t, len(first)/2, len(second), 2, "each takes half of what is left")
	p.finish("q", short("other", 2, 1, quick))

	for _, id := range first {
		require.NoError(t, p.client.Cancel(p.ctx(), "first", id))
	}
	testkit.Until(t, "the first has room again", func() bool { return len(p.verdictIn("first", neverFits).Errors) == 0 })
}

func TestAWorkloadIsToldOnceThatItsQueueHasUsedItsPart(t *testing.T) {
	p := startSmall(t, 32<<10, "KV_MUSTER_GANGS")
	waiting := p.fill("q", short("NAME", 1, 100))
	w := p.workload()
	pods := strings.Fields("a b c d e f g h")
	w.send("", 8, pods...)
	w.send("", 8, pods...)
	assert.Empty(t, w.gang().ID)
	assert.Equal(t, 2, p.count(events.Stream, events.Subject("q", "", events.Rejected)), "the file that did not fit, and the workload")

	for _, id := range waiting {
		p.cancel(id)
	}
	w.send("", 8, pods...)
	assert.NotEmpty(t, w.gang().ID)
	p.check()
}

// The gangs are tiny while they wait, and then are all placed at once.
func TestEveryAcceptedGangHasRoomToRunAndEnd(t *testing.T) {
	for _, size := range []int{4, 200} {
		t.Run(fmt.Sprint(size, " members"), func(t *testing.T) { fillTheStoreThenRunAndCancel(t, size) })
	}
}

func fillTheStoreThenRunAndCancel(t *testing.T, size int) {
	p := newPipeline(t, oneLargeCluster)
	p.serve()
	p.limit("KV_MUSTER_GANGS", 384<<10)
	p.serve("validate", "assemble", "observe", "gateway")
	gangs := map[string][]string{}
	for _, queue := range []string{"a", "b", "c", "d"} {
		gangs[queue] = p.fill(queue, short("NAME", size, 1))
	}
	p.serve("place", "bind", "failure")
	for _, ids := range gangs {
		for _, id := range ids {
			p.await(id, events.Running)
		}
	}
	info := p.stream("KV_MUSTER_GANGS").CachedInfo()
	assert.Less(t, float64(info.State.Bytes)/float64(info.Config.MaxBytes), 0.8)
	for queue, ids := range gangs {
		for _, id := range ids {
			require.NoError(t, p.client.Cancel(p.ctx(), queue, id))
		}
	}
	for queue, ids := range gangs {
		if len(ids) > 0 {
			require.NoError(t, p.client.Watch(p.ctx(), client.Filter{Queue: queue, Gangs: ids}, func(events.Event) error { return nil }))
		}
	}
}
