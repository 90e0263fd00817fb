package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

// natsTimeout is how long a recorder waits for NATS when it starts and when it finishes.
const natsTimeout = 30 * time.Second

// Recorder collects a history. It is safe for concurrent use.
type Recorder struct {
	ledgerPath string
	onEvent    func(events.Event)

	eventFollower *follower
	// followers are eventFollower and, if there are simulated clusters, the follower of their bucket.
	followers     []*follower
	stopFollowers context.CancelFunc
	following     sync.WaitGroup

	// simulated is written by one follower, and read only after that follower has stopped.
	simulated simulatedRuns

	mu      sync.Mutex
	history History
	// firstErr is the first reason why the history is incomplete.
	firstErr error
}

// Record starts to follow the events and the simulated clusters. It calls onEvent with each new event, in order.
// The recording outlasts ctx: the caller must end it with [Recorder.Finish]. The ledger's path may be empty.
func Record(ctx context.Context, js jetstream.JetStream, setup Setup, ledgerPath string, onEvent func(events.Event)) (*Recorder, error) {
	recorder := &Recorder{
		ledgerPath: ledgerPath,
		onEvent:    onEvent,
		simulated:  simulatedRuns{},
		history:    History{Began: time.Now(), Setup: setup},
	}
	recorder.eventFollower = &follower{js: js, stream: events.Stream, handle: recorder.handleEvent}
	recorder.followers = []*follower{recorder.eventFollower}
	if slices.ContainsFunc(setup.Nodes, func(node Node) bool { return node.Platform == Simulated }) {
		recorder.followers = append(recorder.followers, &follower{js: js, stream: simulatedStream, handle: recorder.handleSimulated})
	}

	startCtx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	for _, follower := range recorder.followers {
		if err := follower.skipToEnd(startCtx); err != nil {
			return nil, err
		}
	}
	followCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	recorder.stopFollowers = stop
	for _, follower := range recorder.followers {
		recorder.following.Go(func() { follower.run(followCtx) })
	}
	return recorder, nil
}

func (r *Recorder) handleEvent(msg jetstream.Msg, meta *jetstream.MsgMetadata) {
	sequence := meta.Sequence.Stream
	event, err := events.Decode(msg.Data())
	if err != nil {
		r.markIncomplete(fmt.Errorf("message %d of %s: %w", sequence, events.Stream, err))
		return
	}
	if expected := r.eventFollower.position.Load() + 1; sequence != expected {
		r.markIncomplete(fmt.Errorf("messages %d to %d of %s were gone before they were read; give Muster more storage",
			expected, sequence-1, events.Stream))
	}
	r.mu.Lock()
	r.history.Events = append(r.history.Events, Event{Seq: sequence, StoredAt: meta.Timestamp, Event: event})
	r.mu.Unlock()
	r.onEvent(event)
}

func (r *Recorder) handleSimulated(msg jetstream.Msg, _ *jetstream.MsgMetadata) {
	if err := r.simulated.update(msg.Subject(), msg.Data()); err != nil {
		r.markIncomplete(err)
	}
}

func (r *Recorder) markIncomplete(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.firstErr == nil {
		r.firstErr = err
	}
}

// AddSubmission records a publish that was stored, or may have been.
func (r *Recorder) AddSubmission(submission Submission) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Submissions = append(r.history.Submissions, submission)
}

// AddCancel records a request to cancel a gang.
func (r *Recorder) AddCancel(cancel Cancel) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Cancels = append(r.history.Cancels, cancel)
}

// AddJob records a Job that is about to be created.
func (r *Recorder) AddJob(job Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Jobs = append(r.history.Jobs, job)
}

// CountRefused records a publish that NATS refused because a stream was full.
func (r *Recorder) CountRefused() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Refused++
}

// Finish ends the recording at the time of the call. It always returns a history. An error says why that is incomplete.
func (r *Recorder) Finish(ctx context.Context) (*History, error) {
	ended := time.Now()
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	var errs []error
	for _, follower := range r.followers {
		errs = append(errs, follower.catchUp(ctx))
	}
	r.stopFollowers()
	r.following.Wait()

	localRuns, ledgerErr := readLedger(r.ledgerPath, r.history.Setup)
	errs = append(errs, ledgerErr, r.firstErr)

	// The events and the runs were read at different moments, so both are cut off at the same time.
	recorded := &r.history
	recorded.Ended = ended
	recorded.Events = slices.DeleteFunc(recorded.Events, func(event Event) bool { return event.StoredAt.After(ended) })
	allRuns := slices.Concat(slices.Collect(maps.Values(r.simulated)), localRuns)
	recorded.Runs = runsBetween(allRuns, recorded.Began, ended)
	return recorded, errors.Join(errs...)
}

// runsBetween returns the runs that started in the period, in the order of their starts and as they stood at its end.
func runsBetween(all []Run, began, ended time.Time) []Run {
	var runs []Run
	for _, run := range all {
		if run.Start.Before(began) || run.Start.After(ended) {
			continue
		}
		if run.End.After(ended) {
			run.End = time.Time{}
			run.Ending = ""
			run.ExitCode = 0
		}
		runs = append(runs, run)
	}
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Rank, b.Rank)) })
	return runs
}
