package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// submitAndReject submits a file to a NATS server with no services. It disconnects the
// client as often as asked, and then rejects the last copy of the submission.
func submitAndReject(t *testing.T, reason events.Reason, reconnects int) (events.Event, error) {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	server := testkit.Server(t, t.TempDir(), -1)
	service := testkit.Connect(t, server.ClientURL())
	js, err := jetstream.New(service)
	require.NoError(t, err)
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "SUBMISSIONS", Subjects: []string{events.SubmitSubject("q")}})
	require.NoError(t, err)
	awaitCopies := func(n int) {
		testkit.Until(t, "the submission is stored", func() bool {
			info, err := stream.Info(ctx)
			return err == nil && info.State.Msgs >= uint64(n)
		})
	}

	nc := testkit.Connect(t, server.ClientURL())
	muster, err := client.New(nc)
	require.NoError(t, err)
	var verdict events.Event
	done := make(chan error, 1)
	go func() {
		var err error
		verdict, err = muster.Submit(ctx, "q", events.Submission{File: []byte("roles: [{}]")})
		done <- err
	}()
	awaitCopies(1)
	for i := range reconnects {
		id, err := nc.GetClientID()
		require.NoError(t, err)
		require.NoError(t, server.DisconnectClientByID(id))
		awaitCopies(i + 2)
	}

	// The client may send one more copy than it has reconnections, so the newest copy is rejected until Submit returns.
	testkit.Until(t, "Submit returns", func() bool {
		info, err := stream.Info(ctx)
		require.NoError(t, err)
		rejection := events.Event{ID: "1", Kind: events.Rejected, Time: time.Now(), Subject: "s", Verdict: &events.Verdict{
			Queue: "q", StreamSeq: info.State.LastSeq, Reason: reason, Errors: []events.Fault{{Message: "no"}},
		}}
		body, err := rejection.MarshalJSON()
		require.NoError(t, err)
		require.NoError(t, service.Publish(events.Subject("q", "s", events.Rejected), body))
		return len(done) > 0
	})
	err = <-done
	return verdict, err
}

func TestARetryableRejectionOfAResentSubmissionIsNotTheVerdict(t *testing.T) {
	for _, reason := range []events.Reason{events.ReasonStoreFull, events.ReasonGangIDInUse} {
		t.Run(string(reason), func(t *testing.T) {
			verdict, err := submitAndReject(t, reason, 0)
			require.NoError(t, err)
			assert.Equal(t, reason, verdict.Verdict.Reason)

			_, err = submitAndReject(t, reason, 1)
			assert.ErrorContains(t, err, "it may have been accepted")
		})
	}
}

func TestAFaultOfAResentFileIsTheVerdict(t *testing.T) {
	verdict, err := submitAndReject(t, "", 1)
	require.NoError(t, err)
	assert.Equal(t, events.Rejected, verdict.Kind)
}
