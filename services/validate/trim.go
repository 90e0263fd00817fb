package validate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/wire"
)

const (
	// maxParallel is how many messages are read or deleted at once.
	maxParallel = 16
	// maxEmptyRequestBytes is more than the stored size of any request that has no body.
	maxEmptyRequestBytes = 256
)

// trimLoops returns a loop for each of the three streams that clients publish to.
// NATS can limit a queue's number of messages in a stream, but not its bytes. So once a
// stream is 75% full, messages of the queues that hold the most are deleted until it is 50% full.
func (v validator) trimLoops() []service.Loop {
	newLoop := func(stream string, trim func(ctx context.Context, usage bus.Usage, excessBytes int64) error) service.Loop {
		trimmer := &bus.Trimmer{Bus: v.Bus, Stream: stream, High: 0.75, Low: 0.5, Trim: trim}
		return trimmer.Run
	}
	return []service.Loop{
		newLoop(bus.Submissions, v.trimSubmissions),
		newLoop(bus.Uploads, v.trimUploads),
		newLoop(bus.Requests, v.trimRequests),
	}
}

// trimSubmissions rejects submissions before it deletes them, so that each still gets its verdict.
// It deletes them all at once, so that a flood does not refill the stream as fast as room is made.
func (v validator) trimSubmissions(ctx context.Context, _ bus.Usage, excessBytes int64) error {
	entries, err := v.Bus.Waiting(ctx, bus.Submissions)
	if err != nil {
		return err
	}
	excess := chooseExcess(entries, excessBytes)
	if err := forEachInParallel(excess, func(e bus.Entry) error { return v.rejectExcess(ctx, e) }); err != nil {
		return err
	}
	return v.deleteMessages(ctx, bus.Submissions, excess)
}

// rejectExcess may race with the submission's handler. The first decision to be stored stands.
func (v validator) rejectExcess(ctx context.Context, e bus.Entry) error {
	m, found, err := v.Bus.Next(ctx, bus.Submissions, ">", e.Seq-1)
	if err != nil {
		return err
	}
	if !found || m.Seq != e.Seq {
		return nil // The submission has been handled since it was listed.
	}
	checked := newChecked(m)
	submission, _ := wire.DecodeSubmission(m.Header, m.Body) // The submission is rejected whether or not it is valid.
	checked.Traceparent = submission.Traceparent
	message := fmt.Sprintf("queue %.63s has used its part of %s, where submissions wait to be checked; "+
		"submit the file again once earlier ones have their verdicts, or have an operator raise storage", queueOf(e), bus.Submissions)
	return v.rejectAsStoreFull(ctx, checked, message)
}

// trimRequests deletes the requests that would have no effect. If that is not enough, the queues
// that hold the most lose their newest preemptions. The cancel of a live gang is never lost.
func (v validator) trimRequests(ctx context.Context, _ bus.Usage, excessBytes int64) error {
	entries, err := v.Bus.Waiting(ctx, bus.Requests)
	if err != nil {
		return err
	}
	live, err := v.Gangs.LiveGangs(ctx)
	if err != nil {
		return err
	}
	var useless, useful []bus.Entry
	cancelled := map[string]bool{}
	for _, e := range entries {
		ref, err := service.RequestedGang(e.Message)
		hasEffect := err == nil && live[ref] && !cancelled[ref.ID]
		if hasEffect {
			useful = append(useful, e)
			cancelled[ref.ID] = isCancel(e)
		} else {
			useless = append(useless, e)
			excessBytes -= e.Bytes
		}
	}
	if err := v.deleteMessages(ctx, bus.Requests, useless); err != nil {
		return err
	}
	if excessBytes <= 0 {
		return nil
	}
	return forEachInParallel(chooseExcess(useful, excessBytes), func(e bus.Entry) error {
		if isCancel(e) {
			return v.stripCancelBody(ctx, e)
		}
		return v.dropPreemption(ctx, e)
	})
}

func isCancel(e bus.Entry) bool {
	return e.Subject == events.CancelSubject(queueOf(e), e.Token(queueToken+1))
}

// stripCancelBody replaces a cancel that has a body by a cancel without a body. The body is never read.
func (v validator) stripCancelBody(ctx context.Context, e bus.Entry) error {
	if e.Bytes <= maxEmptyRequestBytes {
		return nil
	}
	if _, err := v.Bus.JetStream().Publish(ctx, e.Subject, nil); err != nil {
		return err
	}
	return v.deleteMessages(ctx, bus.Requests, []bus.Entry{e})
}

func (v validator) dropPreemption(ctx context.Context, e bus.Entry) error {
	v.Log.Warn("dropping a preemption, because its queue has used its part of the stream", "subject", e.Subject, "stream", bus.Requests)
	return v.deleteMessages(ctx, bus.Requests, []bus.Entry{e})
}

func queueOf(e bus.Entry) string { return e.Token(queueToken) }

// chooseExcess returns the newest entries of the queues that hold too many bytes. Each queue keeps its oldest entry.
func chooseExcess(entries []bus.Entry, excessBytes int64) []bus.Entry {
	heldBytes := map[string]int64{}
	for _, e := range entries {
		heldBytes[queueOf(e)] += e.Bytes
	}
	bytesToFree := bus.FairExcess(heldBytes, excessBytes)
	var excess []bus.Entry
	for _, e := range slices.Backward(entries) {
		queue := queueOf(e)
		hasOlderEntry := heldBytes[queue] > e.Bytes
		if bytesToFree[queue] > 0 && hasOlderEntry {
			excess = append(excess, e)
			bytesToFree[queue] -= e.Bytes
			heldBytes[queue] -= e.Bytes
		}
	}
	return excess
}

func (v validator) deleteMessages(ctx context.Context, stream string, entries []bus.Entry) error {
	return forEachInParallel(entries, func(e bus.Entry) error {
		err := v.Bus.Stream(stream).DeleteMsg(ctx, e.Seq)
		if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
			return nil // The message's consumer has acknowledged it since it was listed.
		}
		return err
	})
}

func forEachInParallel(entries []bus.Entry, do func(bus.Entry) error) error {
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for _, e := range entries {
		group.Go(func() error { return do(e) })
	}
	return group.Wait()
}
