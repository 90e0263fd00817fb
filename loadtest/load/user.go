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
)

const (
	ackTimeout = 3 * time.Second
	// The pause between tries doubles from firstPause to lastPause.
	firstPause = 100 * time.Millisecond
	lastPause  = 2 * time.Second
	// The server gives this code for any limit of a stream.
	errCodeStoreFailed jetstream.ErrorCode = 10077
)

// play does what one user does with one gang, and waits for it to end.
func (r *run) play(ctx context.Context, p plan) {
	var all sync.WaitGroup
	defer all.Wait()
	for _, f := range p.files {
		answered := make(chan struct{})
		all.Go(func() {
			verdict := r.submit(ctx, f)
			close(answered)
			if verdict == nil || len(verdict.Gangs) == 0 {
				return
			}
			id := verdict.Gangs[0].ID
			if p.cancel { // for each file, since a piece that comes after the cancel begins another gang
				r.tracker.await(ctx, id, p.cancelAt)
				r.cancel(ctx, f.Queue, id)
			}
			r.tracker.await(ctx, id, final)
			if p.repeatAfterEnd {
				r.submit(ctx, f)
			}
		})
		if !p.together {
			<-answered
		}
	}
}

// submit sends a file until it has a verdict that stands, or returns nil when ctx ends.
func (r *run) submit(ctx context.Context, f file) *events.Verdict {
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, lastPause) {
		s := f.Submission
		s.SentAt = time.Now()
		seq, stored := r.publish(ctx, &nats.Msg{Subject: events.SubmitSubject(f.Queue), Header: f.header, Data: f.body})
		switch stored {
		case yes:
			s.Seq, s.AckedAt = seq, time.Now()
			r.recorder.Submitted(s)
			if v := r.tracker.awaitVerdict(ctx, seq); v == nil || v.Reason != events.ReasonStoreFull {
				return v
			}
		case maybe:
			r.recorder.Submitted(s)
		}
		r.retries.Add(1)
		sleep(ctx, pause)
	}
	return nil
}

func (r *run) cancel(ctx context.Context, queue, gang string) {
	c := history.Cancel{Gang: gang, SentAt: time.Now()}
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, lastPause) {
		if _, stored := r.publish(ctx, &nats.Msg{Subject: events.CancelSubject(queue, gang)}); stored == yes {
			c.AckedAt = time.Now()
			break
		}
		r.retries.Add(1)
		sleep(ctx, pause)
	}
	r.recorder.Cancelled(c)
}

// outcome is whether a message was stored.
type outcome int

const (
	no outcome = iota
	maybe
	yes
)

func (r *run) publish(ctx context.Context, msg *nats.Msg) (uint64, outcome) {
	if !r.js.Conn().IsConnected() {
		return 0, no
	}
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	// Every try is in the history, so the client must make none of its own.
	ack, err := r.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == errCodeStoreFailed {
		r.recorder.Refused()
		return 0, no
	} else if err != nil {
		return 0, maybe
	}
	return ack.Sequence, yes
}
