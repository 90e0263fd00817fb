package load

import (
	"context"
	"sync"

	"github.com/muster-scheduler/muster/events"
)

// stage is the furthest point that a gang has reached in any of its attempts.
type stage int

const (
	stageAccepted stage = iota
	stageQueued
	stagePlaced
	stageBound
	stageRunning
	stageFinal
)

// stageNames are the stages' names in a [Report].
var stageNames = [...]string{"verdict", "queued", "placed", "bound", "running", "final"}

// stageOf returns the stage that an event of the kind begins, or stageAccepted if it begins none.
func stageOf(kind events.Kind) stage {
	switch {
	case kind.Final():
		return stageFinal
	case kind == events.Running:
		return stageRunning
	case kind == events.Bound:
		return stageBound
	case kind == events.Placed:
		return stagePlaced
	case kind == events.Queued:
		return stageQueued
	default:
		return stageAccepted
	}
}

// tracker lets users wait for events. It remembers each event, since that may come before its user begins to wait.
type tracker struct {
	mu sync.Mutex
	// verdicts has a channel with a buffer of one for each submission's stream sequence.
	verdicts map[uint64]chan *events.Verdict
	// latestGangs has the id of each workload's latest gang, by the gang's name.
	latestGangs map[string]string

	// The remaining maps are by gang id.
	reached   map[string]stage
	preempted map[string]bool
	// advanced has a channel that is closed at the gang's next event that begins a stage.
	advanced map[string]chan struct{}
}

func newTracker() *tracker {
	return &tracker{
		verdicts:    map[uint64]chan *events.Verdict{},
		latestGangs: map[string]string{},
		reached:     map[string]stage{},
		preempted:   map[string]bool{},
		advanced:    map[string]chan struct{}{},
	}
}

func (t *tracker) observe(event events.Event) {
	if event.Verdict != nil {
		select {
		case t.verdictChannel(event.Verdict.StreamSeq) <- event.Verdict:
		default: // The verdict is a repeat.
		}
		return
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	id := event.Subject
	if event.Sequence == 1 && event.Gang != nil && event.Gang.Workload != nil {
		t.latestGangs[event.Gang.Name] = id
	}
	if event.Kind == events.Preempting {
		t.preempted[id] = true
	}
	stage := stageOf(event.Kind)
	if stage == stageAccepted {
		return
	}
	t.reached[id] = max(t.reached[id], stage)
	if advanced := t.advanced[id]; advanced != nil {
		close(advanced)
		delete(t.advanced, id)
	}
}

func (t *tracker) wasPreempted(gangID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.preempted[gangID]
}

// hasLatestGangEnded is false for a workload that has yet to have a gang.
func (t *tracker) hasLatestGangEnded(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.reached[t.latestGangs[name]] == stageFinal
}

func (t *tracker) verdictChannel(sequence uint64) chan *events.Verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.verdicts[sequence] == nil {
		t.verdicts[sequence] = make(chan *events.Verdict, 1)
	}
	return t.verdicts[sequence]
}

// awaitVerdict returns the verdict on the submission with that stream sequence, or nil if ctx ends first.
func (t *tracker) awaitVerdict(ctx context.Context, sequence uint64) *events.Verdict {
	select {
	case <-ctx.Done():
		return nil
	case verdict := <-t.verdictChannel(sequence):
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.verdicts, sequence)
		return verdict
	}
}

// awaitStage returns when the gang has reached the stage or a later one, or when ctx ends.
func (t *tracker) awaitStage(ctx context.Context, gangID string, want stage) {
	for {
		advanced, done := t.watchStage(gangID, want)
		if done {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-advanced:
		}
	}
}

// watchStage reports whether the gang has reached the stage. If it has not, the channel is closed when it may have.
func (t *tracker) watchStage(gangID string, want stage) (advanced <-chan struct{}, done bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.reached[gangID] >= want {
		return nil, true
	}
	if t.advanced[gangID] == nil {
		t.advanced[gangID] = make(chan struct{})
	}
	return t.advanced[gangID], false
}
