package load

import (
	"context"
	"slices"
	"sync"

	"github.com/muster-scheduler/muster/events"
)

// stage is how far a gang has ever come.
type stage int

const (
	accepted stage = iota
	queued
	placed
	bound
	running
	final
)

var stageNames = [...]string{"verdict", "queued", "placed", "bound", "running", "final"}

// stageOf is accepted for an event that begins no stage.
func stageOf(kind events.Kind) stage {
	if kind.Final() {
		return final
	}
	return stage(max(0, slices.Index(stageNames[:], string(kind))))
}

// tracker lets users wait for events, which may come before they ask.
type tracker struct {
	mu       *sync.Mutex
	verdicts map[uint64]chan *events.Verdict
	reached  map[string]stage
	// moved is closed when the gang reaches another stage.
	moved     map[string]chan struct{}
	preempted map[string]bool
}

func newTracker() tracker {
	return tracker{new(sync.Mutex), map[uint64]chan *events.Verdict{}, map[string]stage{}, map[string]chan struct{}{}, map[string]bool{}}
}

func (t tracker) see(e events.Event) {
	if e.Verdict != nil {
		select {
		case t.verdict(e.Verdict.StreamSeq) <- e.Verdict:
		default: // a repeat
		}
	} else if e.Kind == events.Preempting {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.preempted[e.Subject] = true
	} else if s := stageOf(e.Kind); s > accepted {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.reached[e.Subject] = max(t.reached[e.Subject], s)
		if moved := t.moved[e.Subject]; moved != nil {
			close(moved)
			delete(t.moved, e.Subject)
		}
	}
}

func (t tracker) wasPreempted(gang string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.preempted[gang]
}

func (t tracker) verdict(seq uint64) chan *events.Verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.verdicts[seq] == nil {
		t.verdicts[seq] = make(chan *events.Verdict, 1)
	}
	return t.verdicts[seq]
}

// awaitVerdict returns nil if ctx ends first.
func (t tracker) awaitVerdict(ctx context.Context, seq uint64) *events.Verdict {
	select {
	case <-ctx.Done():
		return nil
	case v := <-t.verdict(seq):
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.verdicts, seq)
		return v
	}
}

// await returns when the gang has reached the stage or a later one, or ctx has ended.
func (t tracker) await(ctx context.Context, gang string, s stage) {
	for ctx.Err() == nil {
		t.mu.Lock()
		if t.reached[gang] >= s {
			t.mu.Unlock()
			return
		} else if t.moved[gang] == nil {
			t.moved[gang] = make(chan struct{})
		}
		moved := t.moved[gang]
		t.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-moved:
		}
	}
}
