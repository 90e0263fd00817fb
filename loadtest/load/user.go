package load

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	ackTimeout = 3 * time.Second
	// The pause between two tries doubles from minBackoff to maxBackoff.
	minBackoff = 100 * time.Millisecond
	maxBackoff = 2 * time.Second
	// errCodeStoreFailed is how NATS refuses a message that would exceed any limit of its stream.
	errCodeStoreFailed jetstream.ErrorCode = 10077
)

// runUser carries out a plan, and returns when the plan's gang has ended or ctx ends.
func (g *generator) runUser(ctx context.Context, plan userPlan) {
	if plan.job != nil {
		g.runJob(ctx, plan.job)
		return
	}
	var files sync.WaitGroup
	for _, file := range plan.files {
		answered := make(chan struct{})
		files.Go(func() {
			verdict := g.submit(ctx, file)
			close(answered)
			if verdict != nil && len(verdict.Gangs) > 0 {
				g.followGang(ctx, plan, file, verdict.Gangs[0].ID)
			}
		})
		if !plan.concurrent {
			<-answered
		}
	}
	files.Wait()
}

// followGang does the rest of a plan once a file is accepted. It runs for each file, and not once for
// the plan, because a piece that comes after a cancel begins another gang, which must be cancelled too.
func (g *generator) followGang(ctx context.Context, plan userPlan, file jobFile, gangID string) {
	if plan.cancel {
		g.tracker.awaitStage(ctx, gangID, plan.cancelAt)
		g.cancel(ctx, file.submission.Queue, gangID)
	}
	g.tracker.awaitStage(ctx, gangID, stageFinal)
	if plan.resubmitAfterEnd {
		g.submit(ctx, file)
	}
}

// submit publishes a file until it gets a verdict other than a full store. It returns nil if ctx ends first.
//
// It does not retry events.ReasonGangIDInUse, though a user may. The pieces of a gang add up to its size,
// so no new piece can meet a gang that has started, and such a rejection is a bug for the checker to report.
func (g *generator) submit(ctx context.Context, file jobFile) *events.Verdict {
	for backoff := minBackoff; ctx.Err() == nil; backoff = min(2*backoff, maxBackoff) {
		sequence, result := g.publishFile(ctx, file)
		if result == stored {
			verdict := g.tracker.awaitVerdict(ctx, sequence)
			if verdict == nil || verdict.Reason != events.ReasonStoreFull {
				return verdict
			}
		}
		g.retries.Add(1)
		wait.Sleep(ctx, backoff)
	}
	return nil
}

// publishFile publishes a file once, and records the publish unless it is certain that NATS did not store it.
func (g *generator) publishFile(ctx context.Context, file jobFile) (sequence uint64, result publishResult) {
	submission := file.submission
	submission.SentAt = time.Now()
	sequence, result = g.publish(ctx, &nats.Msg{Subject: events.SubmitSubject(submission.Queue), Header: file.header, Data: file.body})
	if result == stored {
		submission.Seq = sequence
		submission.AckedAt = time.Now()
	}
	if result != notStored {
		g.recorder.AddSubmission(submission)
	}
	return sequence, result
}

// cancel publishes a cancel until NATS acknowledges it or ctx ends, and records it.
func (g *generator) cancel(ctx context.Context, queue, gangID string) {
	request := history.Cancel{Gang: gangID, SentAt: time.Now()}
	for backoff := minBackoff; ctx.Err() == nil; backoff = min(2*backoff, maxBackoff) {
		_, result := g.publish(ctx, &nats.Msg{Subject: events.CancelSubject(queue, gangID)})
		if result == stored {
			request.AckedAt = time.Now()
			break
		}
		g.retries.Add(1)
		wait.Sleep(ctx, backoff)
	}
	g.recorder.AddCancel(request)
}

// publishResult says whether NATS stored a message.
type publishResult int

const (
	notStored publishResult = iota
	maybeStored
	stored
)

// publish makes exactly one try. The sequence is set only if the message was stored.
func (g *generator) publish(ctx context.Context, msg *nats.Msg) (sequence uint64, result publishResult) {
	if !g.js.Conn().IsConnected() {
		return 0, notStored
	}
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	// Every try must be in the history, so the client may make no retries of its own.
	ack, err := g.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok && apiErr.ErrorCode == errCodeStoreFailed {
		g.recorder.CountRefused()
		return 0, notStored
	}
	if err != nil {
		return 0, maybeStored
	}
	return ack.Sequence, stored
}
