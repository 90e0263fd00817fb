package app_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/internal/wire"
)

// publishUntilFull goes on until NATS refuses even a byte, and returns how many it stored.
func (p *pipeline) publishUntilFull(subject func(i int) string, body string) (stored int) {
	for ; body != ""; stored++ {
		if _, err := p.js.Publish(p.ctx(), subject(stored), []byte(body)); err != nil {
			require.True(p, bus.Refused(err), err)
			body = body[:len(body)/4]
			stored--
		}
	}
	return stored
}

func (p *pipeline) count(stream, filter string) (n int) {
	info, err := p.stream(stream).Info(p.ctx(), jetstream.WithSubjectFilter(filter))
	require.NoError(p, err)
	for _, messages := range info.State.Subjects {
		n += int(messages)
	}
	return n
}

// With assemble down the flood is never cleared, so room can be made only by rejecting part of it.
func TestAFloodOfLargeSubmissionsRefusesOnlyItsQueue(t *testing.T) {
	p := newPipeline(t, "storage: 16Mi\n"+twoRacks)
	p.serve()
	file := fmt.Sprintf("roles: [{name: w, count: 1, command: [%s], resources: {cpu: 1}}]", strings.Repeat("x", 20_000))
	flood := func(int) string { return events.SubmitSubject("flood") }
	stored := p.publishUntilFull(flood, file)
	p.serve("validate")
	testkit.Until(t, "there is room again", func() bool {
		_, err := p.js.Publish(p.ctx(), events.SubmitSubject("q"), []byte(file))
		return err == nil
	})
	testkit.Until(t, "the other queue's is checked", func() bool { return p.count(bus.Checked, "muster.checked.q") == 1 })
	assert.Positive(t, p.count(bus.Submissions, flood(0)), "the flood keeps its part")

	p.serve("assemble")
	testkit.Until(t, "each has a verdict", func() bool {
		return p.count(events.Stream, events.Subject("flood", "", events.Accepted))+p.count(events.Stream, events.Subject("flood", "", events.Rejected)) == stored
	})
	turnedAway := 0
	for _, msg := range p.stored() {
		if strings.Contains(string(msg.Data), "queue flood has used its part of "+bus.Submissions) {
			turnedAway++
		}
	}
	assert.Positive(t, turnedAway)
	assert.Equal(t, 1, p.count(events.Stream, events.Subject("q", "", events.Accepted)))
	p.check()
}

func TestAFloodOfSmallSubmissionsIsRefusedAtTheDoor(t *testing.T) {
	p := newPipeline(t, "storage: 16Mi\n"+twoRacks)
	p.serve()
	p.publishUntilFull(func(int) string { return events.SubmitSubject("flood") }, short("g", 1, 1))
	_, err := p.js.Publish(p.ctx(), events.SubmitSubject("q"), []byte(short("g", 1, 1)))
	assert.NoError(t, err)
}

func TestAFloodOfUploadsTakesNoOtherQueues(t *testing.T) {
	p := newPipeline(t, "storage: 200Mi\n"+twoRacks)
	p.serve()
	kept := wire.UploadSubject("other", "kept", "0")
	_, err := p.js.Publish(p.ctx(), kept, make([]byte, 500_000))
	require.NoError(t, err)
	p.publishUntilFull(func(i int) string { return wire.UploadSubject("flood", fmt.Sprint("u", i), "0") }, strings.Repeat("x", 500_000))
	p.serve("validate", "assemble")
	p.submit(short("large", 1, 1, "#"+strings.Repeat("x", 700_000)))
	assert.Equal(t, 1, p.count(bus.Uploads, kept))
}

func TestAFloodOfRequestsLosesNoCancel(t *testing.T) {
	for name, subject := range map[string]func(i int, own string) string{
		"cancels of no gang": func(i int, _ string) string {
			return events.CancelSubject("flood", ids.Gang(ids.Submission(time.Now(), 1), i))
		},
		"repeated cancels":     func(_ int, own string) string { return events.CancelSubject("flood", own) },
		"repeated preemptions": func(_ int, own string) string { return events.PreemptSubject("flood", own) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, "storage: 16Mi\n"+twoRacks)
			p.serve("validate", "assemble")
			own := p.verdictIn("flood", short("own", 1, 1)).Gangs[0].ID
			before, after := p.submit(short("before", 1, 1)), p.submit(short("after", 1, 1))
			require.NoError(t, p.client.Cancel(p.ctx(), "q", before))
			p.publishUntilFull(func(i int) string { return subject(i, own) }, strings.Repeat(" ", 10_000))
			require.NoError(t, p.client.Cancel(p.ctx(), "q", after))

			p.serve("failure")
			p.await(before, events.Cancelled)
			p.await(after, events.Cancelled)
			if name == "repeated cancels" {
				p.await(own, events.Cancelled)
			}
		})
	}
}

// With validate down, nothing makes room.
func TestAClientGetsPastAFloodThatFillsTheStream(t *testing.T) {
	p := newPipeline(t, "storage: 16Mi\n"+twoRacks)
	p.serve()
	for err := error(nil); err == nil; {
		_, err = p.js.Publish(p.ctx(), events.SubmitSubject("flood"), make([]byte, 100_000))
	}
	submitted := make(chan error, 1)
	go func() {
		_, err := p.client.Submit(t.Context(), "q", events.Submission{File: []byte(short("large", 1, 1, "#"+strings.Repeat("x", 150_000)))})
		submitted <- err
	}()
	testkit.Until(t, "it is stored", func() bool { return p.count(bus.Submissions, events.SubmitSubject("q")) == 1 })
	p.serve("validate", "assemble")
	require.NoError(t, testkit.Receive(t, submitted))
	assert.Equal(t, 1, p.count(events.Stream, events.Subject("q", "", events.Accepted)))
}

func TestAnUploadThatHasBeenReadGivesWayToALargeOne(t *testing.T) {
	p := newPipeline(t, "storage: 200Mi\n"+twoRacks)
	p.serve("validate", "assemble")
	padded := func(bytes int) string { return short("g", 1, 1, "#"+strings.Repeat("x", bytes)) }
	require.Empty(t, p.verdictIn("other", padded(1_400_000)).Errors)
	p.submit(padded(5_500_000))
}
