package app_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func (p *pipeline) bus() *bus.Bus {
	b, err := bus.Open(p.ctx(), p.nc, testkit.Sizing, testkit.Log(p), nil)
	require.NoError(p, err)
	return b
}

func (p *pipeline) letters() bus.Letters {
	letters, err := bus.OpenLetters(p.ctx(), p.js)
	require.NoError(p, err)
	return letters
}

// withBug runs a version of a service whose handler panics, until a message has become a dead letter.
func (p *pipeline) withBug(c bus.Consumer, provoke func()) bus.Letter {
	b, started, stopped := p.bus(), make(chan bool, 1), make(chan error, 1)
	c.Started = func(context.Context) error { started <- true; return nil }
	c.Handle = func(context.Context, bus.Message) error { panic("a bug") }
	ctx, stop := context.WithCancel(p.ctx())
	defer stop()
	go func() { stopped <- b.Consume(ctx, c) }()
	testkit.Receive(p, started)
	provoke()
	var letter bus.Letter
	testkit.Until(p, "the letter is dead", func() bool {
		consumer, err := p.js.Consumer(p.ctx(), c.Stream, c.Name)
		require.NoError(p, err)
		letter, err = p.letters().Next(p.ctx(), 1)
		return err == nil && consumer.CachedInfo().NumAckPending == 0
	})
	stop()
	require.Error(p, testkit.Receive(p, stopped))
	return letter
}

// replay replays a dead letter, as soon as its service is there to take it.
func (p *pipeline) replay(letter bus.Letter) (err error) {
	testkit.Until(p, "the replay is taken", func() bool {
		err = p.letters().Replay(p.ctx(), letter)
		return !errors.Is(err, bus.ErrNoConsumer)
	})
	return err
}

func TestAReplayedSubmissionGetsTheVerdictThatItsPublisherAwaits(t *testing.T) {
	p := newPipeline(t, twoRacks)
	msg := &nats.Msg{Subject: events.SubmitSubject("q"), Header: nats.Header{
		"ce-specversion": {"1.0"}, "ce-type": {events.SubmissionType}, "ce-source": {"/test"}, "ce-id": {"once"},
		"Nats-Expected-Stream": {bus.Submissions},
	}}
	// The submission is as large as a message can be, and is invalid without its last bytes.
	file := "\n" + short("largest", 1, 1, quick)
	msg.Data = []byte(strings.Repeat("#", int(p.nc.MaxPayload())-msg.Size()+len(msg.Subject)-len(file)) + file)
	var seq uint64
	letter := p.withBug(bus.Consumer{Name: "validate", Stream: bus.Submissions}, func() {
		ack, err := p.js.PublishMsg(p.ctx(), msg)
		require.NoError(t, err)
		seq = ack.Sequence
	})
	assert.Equal(t, len(msg.Data), letter.Size)
	assert.Contains(t, letter.Error, "panic: a bug")
	require.ErrorIs(t, p.letters().Replay(p.ctx(), letter), bus.ErrNoConsumer)

	p.serve(app.Services()...)
	require.NoError(t, p.replay(letter))
	testkit.Until(t, "there is a verdict", func() bool { return len(p.stored()) > 0 })
	e, err := events.Decode(p.stored()[0].Data)
	require.NoError(t, err)
	assert.Equal(t, seq, e.Verdict.StreamSeq)
	require.Len(t, e.Verdict.Gangs, 1)
	p.await(e.Verdict.Gangs[0].ID, events.Succeeded)
	require.EqualError(t, p.replay(letter), bus.ErrNoLetter.Error())

	again, err := p.client.Submit(p.ctx(), "q", events.Submission{Source: "/test", ID: "once", File: []byte(file)})
	require.NoError(t, err)
	assert.True(t, again.Verdict.Duplicate, "the replay had its ce- headers")
	assert.Len(t, p.check(), 3, "two verdicts and one gang")
}

func TestAReplayedEventIsNotToldAgain(t *testing.T) {
	p := start(t, twoRacks, "bind")
	var id string
	letter := p.withBug(bus.Consumer{Name: "bind-sim", Stream: events.Stream, FromNow: true, Subjects: bus.GangEvents(events.Placed)}, func() {
		id = p.submit(short("g", 1, 1, quick))
	})
	p.serve("bind")
	p.await(id, events.Succeeded)
	told := len(p.stored())
	require.NoError(t, p.replay(letter))
	assert.Len(t, p.stored(), told)
	p.check()
}

func TestAMessageTooLargeForALetterIsNotLost(t *testing.T) {
	p := newPipeline(t, twoRacks+"storage: 16Mi\n")
	p.serve("preempt")
	subject := events.PreemptSubject("q", "nonsense")
	p.enqueue(subject, strings.Repeat("x", 150<<10))
	testkit.Until(t, "it is tried again", func() bool {
		consumer, err := p.js.Consumer(p.ctx(), bus.Requests, "preempt")
		return err == nil && consumer.CachedInfo().NumRedelivered > 0
	})
	_, err := p.letters().Next(p.ctx(), 1)
	require.ErrorIs(t, err, bus.ErrNoLetter)
}
