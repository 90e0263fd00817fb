package app_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// The late piece waits for the deadline, and the deadline for the large file. So the large file must not wait for the late piece.
func TestALatePieceDoesNotKeepAnEarlierLargeFileFromBeingParked(t *testing.T) {
	p := start(t, twoRacks+"assemblyTimeout: 50ms", "validate", "assemble")
	p.limit(bus.Checked, 400_000) // A submission of over 100 kB is then parked.
	b := p.bus()
	publish := func(file string) {
		_, err := p.js.Publish(p.ctx(), events.SubmitSubject("q"), []byte(file))
		require.NoError(t, err)
	}
	validate := p.serve("validate")
	publish(armada(job{gang: "g", cardinality: 2}))
	testkit.Until(t, "the first piece is checked", func() bool { return p.count(bus.Submissions, events.SubmitSubject("q")) == 0 })
	validate.Close()
	first, _, err := b.Oldest(p.ctx(), bus.Checked, submissions.Topic.Subject("q"))
	require.NoError(t, err)

	var large strings.Builder
	large.WriteString("roles:\n")
	for i := range 4 {
		fmt.Fprintf(&large, "  - {name: r%d, count: 1, command: [%s], resources: {cpu: 1}}\n", i, strings.Repeat("x", 60_000))
	}
	publish(large.String())
	p.serve("assemble")
	testkit.Until(t, "the deadline has come", func() bool {
		return testkit.CountSubjects(t, b, bus.Work, gangs.AssemblyDeadlines.Subject("*")) == 1
	})
	incomplete := ask(p, query.Get, query.GangRequest{Name: "g"}).ID

	// Another replica of validate passes a late piece on, ahead of the large file.
	late, err := submissions.Topic.Decode(first)
	require.NoError(t, err)
	late.Seq = 100
	late.Stored = time.Now()
	late.ID = ids.Submission(late.Stored, late.Seq)
	require.NoError(t, submissions.Topic.Send(p.ctx(), b, "q", late))

	p.serve("validate")
	p.await(incomplete, events.Failed)
	p.await(ids.Gang(late.ID, 0), events.Waiting)
}
