package app_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// publish sends a message as any NATS client would, and returns its verdict.
func (p *pipeline) publish(subject, body string, header nats.Header) events.Event {
	p.Helper()
	sub, err := p.nc.SubscribeSync("muster.events.>")
	require.NoError(p, err)
	defer func() { assert.NoError(p, sub.Unsubscribe()) }()
	ack, err := p.js.PublishMsg(p.ctx(), &nats.Msg{Subject: subject, Data: []byte(body), Header: header})
	require.NoError(p, err)
	for {
		msg, err := sub.NextMsg(testkit.Patience)
		require.NoError(p, err)
		e, err := events.Decode(msg.Data)
		require.NoError(p, err)
		if e.Verdict != nil && e.Verdict.StreamSeq == ack.Sequence {
			return e
		}
	}
}

func TestAPlainSubscriberSeesTheWholeStoryInOrder(t *testing.T) {
	p := start(t, twoRacks)
	sub, err := p.nc.SubscribeSync("muster.events.>")
	require.NoError(t, err)
	require.NoError(t, p.nc.Publish("muster.submit.q", []byte(short("g", 3, 1, quick))))
	for _, want := range []events.Kind{
		events.Accepted, events.Queued, events.Placed, events.Bound, events.Running, events.Members, events.Succeeded,
	} {
		msg, err := sub.NextMsg(testkit.Patience)
		require.NoError(t, err)
		require.True(t, strings.HasSuffix(msg.Subject, "."+string(want)), "%s, not %s", msg.Subject, want)
	}
	p.check()
}

func TestBadInputIsRejectedAndBlocksNothing(t *testing.T) {
	p := start(t, twoRacks)
	for _, c := range []struct{ subject, body, message string }{
		{"q", "", "no jobs"},
		{"q", "a: [", "not valid YAML"},
		{"q", "\x00\xff", "UTF-8"},
		{"q", "queue: other\nroles: [{}]", "was submitted to q"},
		{"bad!", "roles: [{}]", "not a valid queue name"},
		{"a.b", "roles: [{}]", "not a valid queue name"},
		{"q", `{"specversion": "1.0", "id": "1", "source": "/", "type": "other", "data": {}}`, "dev.muster.submission"},
		{"q", `{"specversion": "1.0", "id": "1", "source": "/", "type": "dev.muster.submission", "upload": "u", "uploadparts": 1}`, "part 0"},
	} {
		e := p.publish(events.SubmitSubject(c.subject), c.body, nil)
		require.Equal(t, events.Rejected, e.Kind, c.body)
		assert.Contains(t, e.Verdict.Errors[0].Message, c.message)
	}
	p.await(p.submit(short("g", 1, 1, quick)), events.Succeeded)
	p.check()
}

func TestBadRequestsAreSetAside(t *testing.T) {
	p := start(t, twoRacks)
	id := p.submit(short("g", 1, 1))
	p.await(id, events.Running)
	for subject, body := range map[string]string{
		"muster.cancel.q.nonsense": "", "muster.cancel.other." + id: "", "muster.preempt.q." + id: "{",
	} {
		_, err := p.js.Publish(p.ctx(), subject, []byte(body))
		require.NoError(t, err)
	}
	testkit.Until(t, "they are handled", func() bool {
		stream, err := p.js.Stream(p.ctx(), "MUSTER_REQUESTS")
		return err == nil && stream.CachedInfo().State.Msgs == 0
	})
	assert.Equal(t, events.StateRunning, p.get(id).State)
	p.deadLetters = 2
	p.check()
}

func TestACloudEventRunsOnceInEitherMode(t *testing.T) {
	p := start(t, twoRacks)
	file := short("g", 1, 1, quick)
	data, err := json.Marshal(file)
	require.NoError(t, err)
	structured := `{"specversion": "1.0", "id": "1", "source": "/ci", "type": "dev.muster.submission", "data": ` + string(data) + "}"
	binary := nats.Header{"Ce-Specversion": {"1.0"}, "ce-id": {"1"}, "CE-SOURCE": {"%2Fci"}, "ce-type": {events.SubmissionType}}

	require.Equal(t, events.Rejected, p.publish("muster.submit.q", "roles: []", binary).Kind, "a rejection uses up no id")
	first := p.publish("muster.submit.q", structured, nil).Verdict
	require.Len(t, first.Gangs, 1)
	assert.False(t, first.Duplicate)
	again := p.publish("muster.submit.q", file, binary).Verdict
	assert.True(t, again.Duplicate)
	assert.Equal(t, first.Gangs, again.Gangs)
	assert.False(t, p.publish("muster.submit.other", file, binary).Verdict.Duplicate, "queues are apart")
	p.check()
}

func TestClientID(t *testing.T) {
	p := start(t, twoRacks)
	member := func(id string) job { return job{gang: "g", cardinality: 3, clientID: id} }
	id := p.submit(armada(member("a"), member("b")))
	again := p.verdict(armada(member("a"), member("b")))
	assert.True(t, again.Duplicate)
	assert.Equal(t, []events.GangRef{{ID: id, Name: "g"}}, again.Gangs)
	assert.Equal(t, events.StateWaiting, p.get(id).State)

	assert.Equal(t, id, p.submit(armada(member("a"), member("c"), member("b"))), "only the new member joins")
	p.await(id, events.Running)

	whole := p.submit(short("s", 2, 1, quick, "clientId: d"))
	p.await(whole, events.Succeeded)
	assert.Equal(t, whole, p.submit(short("renamed", 2, 1, "clientId: d")))
	p.check()
}

func TestAGangSplitOverSubmissions(t *testing.T) {
	p := start(t, twoRacks)
	member := job{gang: "g", cardinality: 3}
	id := p.submit(armada(member, member))
	assert.Contains(t, ask(p, query.Why, query.GangRequest{Name: "g"}).Message, "2 of 3 members")

	innocent := job{gang: "other", cardinality: 2}
	p.reject(armada(innocent, innocent, member, member), "cannot submit more jobs to gang than specified in gang cardinality")
	p.reject(armada(job{gang: "g", cardinality: 4}), "inconsistent gang cardinality in gang g: expected 3 but got 4")
	p.reject(armada(job{gang: "g", cardinality: 3, class: "armada-preemptible"}), "inconsistent PriorityClassName in gang g")
	p.reject(armada(job{gang: "g", cardinality: 3, annotations: "armadaproject.io/gangNodeUniformityLabel: rack"}),
		"inconsistent nodeUniformityLabel in gang g")
	assert.Len(t, ask(p, query.List, query.ListRequest{}).Items, 1, "a rejected file leaves nothing behind")

	assert.Equal(t, id, p.submit(armada(member)))
	p.await(id, events.Running)
	p.reject(armada(member), "cannot submit to gang that has running jobs")

	p.cancel(id)
	next := p.submit(armada(member))
	assert.NotEqual(t, id, next, "a finished name starts a new gang")
	assert.Equal(t, next, ask(p, query.Get, query.GangRequest{Name: "g"}).ID)
	p.check()
}

func TestGangsOfOneAreOrdinaryJobs(t *testing.T) {
	p := start(t, twoRacks)
	one := job{gang: "g", cardinality: 1}
	v := p.verdict(armada(one, one))
	require.Len(t, v.Gangs, 2)
	for _, id := range []string{v.Gangs[0].ID, v.Gangs[1].ID, p.submit(armada(one))} {
		p.await(id, events.Running)
	}
}

func TestAMissingMemberFailsTheGang(t *testing.T) {
	p := start(t, twoRacks+"assemblyTimeout: 100ms")
	member := job{gang: "g", cardinality: 3}
	failed := p.await(p.submit(armada(member, member)), events.Failed).Gang
	assert.Equal(t, events.ReasonAssemblyTimeout, failed.Reason)
	assert.Contains(t, failed.Message, "2 of 3 members")
	p.check()
}

func TestReplicasRacingToFillTwoGangs(t *testing.T) {
	p := start(t, twoRacks, "place")
	p.serve("validate", "assemble")
	p.serve("validate", "assemble")
	const size, files = 6, 15
	verdicts := make([]events.Kind, files)
	var submitters sync.WaitGroup
	for i := range files {
		submitters.Go(func() {
			jobs := []job{{gang: "x", cardinality: size}, {gang: "y", cardinality: size}}
			e, err := p.client.Submit(t.Context(), "q", events.Submission{File: []byte(armada(jobs[i%2], jobs[1-i%2]))})
			assert.NoError(t, err)
			verdicts[i] = e.Kind
		})
	}
	submitters.Wait()
	assert.Len(t, slices.DeleteFunc(verdicts, func(k events.Kind) bool { return k != events.Accepted }), size)
	gangs := ask(p, query.List, query.ListRequest{}).Items
	require.Len(t, gangs, 2)
	for _, g := range gangs {
		assert.Equal(t, events.StateQueued, g.State)
	}
	p.check()
}

func TestTenThousandMembers(t *testing.T) {
	p := start(t, `clusters: [{name: sim, simulated: {nodes: [{name: n, count: 1250, resources: {cpu: 8}}]}}]`)
	jobs := make([]job, 10_000)
	for i := range jobs {
		jobs[i] = job{gang: "big", cardinality: len(jobs), annotations: fmt.Sprint("rank: ", i)}
	}
	for _, file := range []string{armada(jobs...), short("big", len(jobs), 1, quick)} {
		id := p.submit(file)
		p.await(id, events.Succeeded)
		assert.True(t, p.get(id).MoreMembers)
		last := ask(p, query.Get, query.GangRequest{ID: id, FromRank: new(9_999)}).Members
		require.Len(t, last, 1)
		assert.Equal(t, events.MemberSucceeded, last[0].State)
		assert.Equal(t, id, p.get(last[0].JobID).ID)
	}
}
