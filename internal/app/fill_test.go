package app_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func (p *pipeline) stream(name string) jetstream.Stream {
	stream, err := p.js.Stream(p.ctx(), name)
	require.NoError(p, err)
	return stream
}

// limit changes a stream's limit of bytes, as an operator would.
func (p *pipeline) limit(name string, bytes int64) {
	config := p.stream(name).CachedInfo().Config
	config.MaxBytes = bytes
	_, err := p.js.UpdateStream(p.ctx(), config)
	require.NoError(p, err)
}

func TestEveryStreamHasItsShareOfTheStorage(t *testing.T) {
	p := start(t, "storage: 100M\n"+twoRacks)
	var total int64
	for info := range p.js.ListStreams(p.ctx()).Info() {
		assert.Positive(t, info.Config.MaxBytes, info.Config.Name)
		total += info.Config.MaxBytes
	}
	assert.EqualValues(t, 100_000_000, total)
}

func TestAFullStoreRefusesNewGangsAndKeepsTheRest(t *testing.T) {
	for _, stream := range []string{"KV_MUSTER_GANGS", "KV_MUSTER_INTAKE", bus.Work} {
		t.Run(stream, func(t *testing.T) {
			p := start(t, "storage: 16Mi\n"+twoRacks)
			running := p.submit(short("running", 4, 4, "clientId: once"))
			p.await(running, events.Running)
			waiting, split := p.submit(short("waiting", 4, 4, quick)), p.submit(armada(job{gang: "split", cardinality: 2}))

			ballast := "muster.work.ballast."
			if bucket, ok := strings.CutPrefix(stream, "KV_"); ok {
				ballast = "$KV." + bucket + ".ballast."
			}
			for i := range 16 {
				_, err := p.js.Publish(p.ctx(), fmt.Sprint(ballast, i), make([]byte, p.stream(stream).CachedInfo().Config.MaxBytes/20))
				require.NoError(t, err)
			}
			var refusal events.Verdict
			var late string
			testkit.Until(t, "a new gang is refused", func() bool {
				late = short("late", 1, 100, fmt.Sprint("clientId: late-", refusal.StreamSeq))
				refusal = p.verdict(late)
				return refusal.Reason == events.ReasonStoreFull
			})
			assert.Contains(t, refusal.Errors[0].Message, stream)

			assert.True(t, p.verdict(short("running", 4, 4, "clientId: once")).Duplicate)
			assert.Equal(t, split, p.submit(armada(job{gang: "split", cardinality: 2})), "the rest of an accepted gang is taken")
			p.cancel(running)
			p.await(waiting, events.Succeeded)
			p.await(split, events.Running)

			p.limit(stream, 1<<30)
			testkit.Until(t, "the refused one is taken", func() bool {
				v := p.verdict(late)
				require.False(t, v.Duplicate)
				return len(v.Gangs) == 1
			})
			p.check()
		})
	}
}

// flood publishes files to another queue, and counts their verdicts by reason once all have one.
func (p *pipeline) flood(n int, file func(i int) string) map[events.Reason]int {
	verdicts := make(chan *nats.Msg, n)
	for _, kind := range []events.Kind{events.Accepted, events.Rejected} {
		sub, err := p.js.Conn().ChanSubscribe(events.Subject("flood", "", kind), verdicts)
		require.NoError(p, err)
		defer func() { assert.NoError(p, sub.Unsubscribe()) }()
	}
	for i := range n {
		testkit.Until(p, "the file is stored", func() bool {
			_, err := p.js.Publish(p.ctx(), events.SubmitSubject("flood"), []byte(file(i)))
			return err == nil
		})
	}
	reasons := map[events.Reason]int{}
	for seen := map[string]bool{}; len(seen) < n; {
		e, err := events.Decode(testkit.Receive(p, verdicts).Data)
		require.NoError(p, err)
		if !seen[e.ID] {
			reasons[e.Verdict.Reason]++
		}
		seen[e.ID] = true
	}
	return reasons
}

func TestSubmissionsAloneNeverFillTheStore(t *testing.T) {
	padding := func(n int) string { return strings.Repeat("x", n) }
	piece := func(i, pad int) string {
		return strings.NewReplacer("queue: q", "queue: flood", "name: c,", "name: c, args: [x"+padding(pad)+"],").Replace(armada(job{gang: fmt.Sprint("g", i), cardinality: 2}))
	}
	for name, flood := range map[string]func(p *pipeline) map[events.Reason]int{
		"more rejections than it could keep": func(p *pipeline) map[events.Reason]int {
			return p.flood(900, func(i int) string { return short(fmt.Sprint("g", i), 1, 4) })
		},
		"a burst of large gangs": func(p *pipeline) map[events.Reason]int {
			return p.flood(40, func(int) string {
				return "roles: [{name: w, count: 1, image: x, command: [" + padding(10_000) + "], resources: {cpu: 4}}]"
			})
		},
		"large later pieces": func(p *pipeline) map[events.Reason]int {
			require.Equal(p, 30, p.flood(30, func(i int) string { return piece(i, 0) })[""])
			return p.flood(30, func(i int) string { return piece(i, 12_000) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, buckets := newPipeline(t, twoRacks), []string{"KV_MUSTER_GANGS", "KV_MUSTER_INTAKE"}
			p.serve()
			for _, bucket := range buckets {
				p.limit(bucket, 256<<10)
			}
			p.serve(app.Services()...)
			running := p.submit(short("running", 4, 4))
			p.await(running, events.Running)
			reasons := flood(p)
			assert.Positive(t, reasons[""])
			assert.Positive(t, reasons[events.ReasonStoreFull])
			for _, bucket := range buckets {
				info := p.stream(bucket).CachedInfo()
				assert.Less(t, float64(info.State.Bytes)/float64(info.Config.MaxBytes), 0.97, bucket)
			}
			p.cancel(running)
			p.await(running, events.Cancelled)
		})
	}
}

func TestDuplicatesKeepNoRoom(t *testing.T) {
	p := start(t, twoRacks)
	file := short("g", 1, 1, "clientId: once")
	id := p.submit(file)
	kept := func() uint64 { return p.stream("KV_MUSTER_INTAKE").CachedInfo().State.Msgs }
	before := kept()
	for range 3 {
		v := p.verdict(file)
		assert.True(t, v.Duplicate)
		assert.Equal(t, id, v.Gangs[0].ID)
	}
	testkit.Until(t, "their decisions are gone", func() bool { return kept() == before })
}

func TestALargeFileIsRejectedWhenItCannotBeParked(t *testing.T) {
	p := newPipeline(t, twoRacks)
	p.serve()
	_, err := p.js.Publish(p.ctx(), "$KV.MUSTER_INTAKE.ballast", make([]byte, 90_000))
	require.NoError(t, err)
	p.limit("KV_MUSTER_INTAKE", 100_000)
	p.serve("validate")
	file := "roles:\n"
	for i := range 20 {
		file += fmt.Sprintf("  - {name: r%d, count: 1, command: [%s], resources: {cpu: 1}}\n", i, strings.Repeat("x", 60_000))
	}
	assert.Equal(t, events.ReasonStoreFull, p.verdict(file).Reason)
}

func TestARejectionStandsAfterItLeavesTheBucket(t *testing.T) {
	p := newPipeline(t, twoRacks)
	s := p.serve().State().Intake
	id := ids.Submission(time.Now(), 1)
	rejected, err := s.Decide(p.ctx(), id, intake.Decision{Verdict: events.Verdict{Queue: "q", Errors: []events.Fault{{Message: "no room"}}}})
	require.NoError(t, err)
	require.NoError(t, s.AnnounceVerdict(p.ctx(), id, rejected))
	assert.Zero(t, p.stream("KV_MUSTER_INTAKE").CachedInfo().State.Msgs)

	for range 2 { // a late delivery would accept it, and the next finds what that one stored
		stands, err := s.Decide(p.ctx(), id, intake.Decision{Verdict: events.Verdict{Queue: "q"}})
		require.NoError(t, err)
		assert.Equal(t, rejected.Verdict, stands.Verdict)
	}
}

func TestGangsEndThoughTheFinishedBucketIsFull(t *testing.T) {
	p := start(t, twoRacks)
	id, next := p.submit(short("first", 4, 4)), p.submit(short("next", 4, 4, quick))
	p.limit("KV_MUSTER_FINISHED", 1)
	p.cancel(id)
	p.await(next, events.Succeeded)
	assert.Equal(t, events.StateCancelled, p.get(id).State)

	p.limit("KV_MUSTER_FINISHED", 1<<20)
	testkit.Until(t, "both are put away", func() bool { return p.stream("KV_MUSTER_FINISHED").CachedInfo().State.Msgs == 2 })
	p.check()
}

func TestAFullIntakeRefusesThePublish(t *testing.T) {
	p := start(t, twoRacks, "validate")
	p.limit(bus.Submissions, 1000)
	ack, err := p.js.Publish(p.ctx(), events.SubmitSubject("q"), []byte(short("first", 1, 1, "#"+strings.Repeat("x", 700))))
	require.NoError(t, err)
	brief, cancel := context.WithTimeout(p.ctx(), 4*time.Second) // it waits for room for half of that
	defer cancel()
	_, err = p.client.Submit(brief, "q", events.Submission{File: []byte(short("second", 1, 1))})
	require.ErrorIs(t, err, client.ErrFull)

	p.serve("validate")
	testkit.Until(t, "the first has its verdict", func() bool { return len(p.stored()) > 0 })
	e, err := events.Decode(p.stored()[0].Data)
	require.NoError(t, err)
	assert.Equal(t, ack.Sequence, e.Verdict.StreamSeq)
}

// With assemble down the flood is never cleared, so a verdict in the other queue shows that its submission overtook the flood.
func TestAQueuesFloodHoldsUpNoOther(t *testing.T) {
	p := newPipeline(t, twoRacks)
	p.serve()
	for range 800 {
		_, err := p.js.PublishAsync(events.SubmitSubject("flood"), []byte(short("flood", 1, 1)))
		require.NoError(t, err)
	}
	testkit.Receive(t, p.js.PublishAsyncComplete())
	_, err := p.js.Publish(p.ctx(), events.SubmitSubject("q"), []byte(short("other", 1, 1)))
	require.NoError(t, err)

	p.serve("validate")
	testkit.Until(t, "it is checked, and has left the first stream", func() bool {
		_, waits := p.stream(bus.Submissions).GetLastMsgForSubject(p.ctx(), events.SubmitSubject("q"))
		_, passed := p.stream(bus.Checked).GetLastMsgForSubject(p.ctx(), "muster.checked.q")
		return passed == nil && waits != nil
	})
	assert.GreaterOrEqual(t, p.stream(bus.Submissions).CachedInfo().State.Msgs, uint64(300), "the flood is held back")
}
