package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

// patience is how long a recorder waits for NATS when it starts and when it finishes.
const patience = 30 * time.Second

// Recorder gathers a history. It is safe for concurrent use.
type Recorder struct {
	ledger    string
	followers []*follower
	stop      context.CancelFunc
	following sync.WaitGroup

	mu        sync.Mutex
	history   History
	simulated simulatedRuns
	// flaw is the first reason why the evidence is not whole.
	flaw error
}

// Record follows the events and the simulated clusters from now until [Recorder.Finish],
// which must be called. It calls seen with each event, in order.
func Record(ctx context.Context, js jetstream.JetStream, setup Setup, ledger string, seen func(events.Event)) (*Recorder, error) {
	r := &Recorder{ledger: ledger, history: History{Began: time.Now(), Setup: setup}, simulated: simulatedRuns{}}
	public := &follower{js: js, stream: events.Stream}
	public.handle = func(msg jetstream.Msg, meta *jetstream.MsgMetadata) {
		e, err := events.Decode(msg.Data())
		if err != nil {
			r.spoil(fmt.Errorf("message %d of %s: %w", meta.Sequence.Stream, events.Stream, err))
			return
		} else if want := public.last.Load() + 1; meta.Sequence.Stream != want {
			r.spoil(fmt.Errorf("messages %d to %d of %s were gone before they were read; give Muster more storage", want, meta.Sequence.Stream-1, events.Stream))
		}
		r.change(func(h *History) { h.Events = append(h.Events, Event{meta.Sequence.Stream, meta.Timestamp, e}) })
		seen(e)
	}
	r.followers = []*follower{public}
	if slices.ContainsFunc(setup.Nodes, func(n Node) bool { return !n.Local }) {
		r.followers = append(r.followers, &follower{js: js, stream: simulatedStream, handle: func(msg jetstream.Msg, _ *jetstream.MsgMetadata) {
			r.spoil(r.simulated.note(msg.Subject(), msg.Data()))
		}})
	}

	starting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, f := range r.followers {
		end, err := f.awaitEnd(starting)
		if err != nil {
			return nil, err
		}
		f.last.Store(end)
	}
	ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, f := range r.followers {
		r.following.Go(func() { f.follow(ctx) })
	}
	return r, nil
}

func (r *Recorder) change(change func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.history)
}

func (r *Recorder) spoil(err error) { r.change(func(*History) { r.flaw = cmp.Or(r.flaw, err) }) }

// Submitted notes a publish that was stored, or may have been.
func (r *Recorder) Submitted(s Submission) {
	r.change(func(h *History) { h.Submissions = append(h.Submissions, s) })
}

// Cancelled notes a request to cancel.
func (r *Recorder) Cancelled(c Cancel) {
	r.change(func(h *History) { h.Cancels = append(h.Cancels, c) })
}

// Refused notes a publish that a full stream turned away.
func (r *Recorder) Refused() { r.change(func(h *History) { h.Refused++ }) }

// Finish ends the history now. With an error, the history is not whole.
func (r *Recorder) Finish(ctx context.Context) (*History, error) {
	ended := time.Now()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var errs []error
	for _, f := range r.followers {
		errs = append(errs, f.catchUp(ctx))
	}
	r.stop()
	r.following.Wait()

	h := &r.history
	local, err := readLedger(r.ledger, h.Setup)
	// The sources were read at different moments, so cut them all at one.
	h.Ended = ended
	h.Events = slices.DeleteFunc(h.Events, func(e Event) bool { return e.StoredAt.After(ended) })
	for _, run := range append(r.simulated.runs(), local...) {
		if run.End.After(ended) {
			run.End, run.How, run.ExitCode = time.Time{}, "", 0
		}
		if !run.Start.Before(h.Began) && !run.Start.After(ended) {
			h.Runs = append(h.Runs, run)
		}
	}
	slices.SortFunc(h.Runs, func(a, b Run) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Rank, b.Rank)) })
	return h, errors.Join(append(errs, err, r.flaw)...)
}
