package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// gangHistory is everything that a history has about one gang.
type gangHistory struct {
	id string
	// spec is what the load asked for under the gang's name, or nil if it asked for nothing.
	spec *history.Gang
	// job is nil for a gang that was submitted.
	job *history.Job
	// streamEvents are in the stream's order, and include repeats.
	streamEvents []*history.Event
	// events are in the order of their numbers, without repeats. They are empty for a gang that is known only from its runs.
	events []*history.Event
	// final is nil if the gang has not ended.
	final *history.Event
	// attempts are in the order of their numbers.
	attempts []*attemptHistory
	cancels  []history.Cancel
}

// attemptHistory is everything that a history has about one attempt of a gang.
type attemptHistory struct {
	gang   *gangHistory
	number int
	// events end with the closing event, if there is one.
	events []*history.Event
	// placed, running and closing are nil if the attempt has no such event.
	placed  *history.Event
	running *history.Event
	// closing is the event that ends the attempt: the gang's final event, or requeued.
	closing *history.Event
	runs    []*history.Run
}

func (g *gangHistory) sortEventsIntoAttempts() {
	byNumber := func(a, b *history.Event) int { return cmp.Compare(a.Event.Sequence, b.Event.Sequence) }
	sorted := slices.SortedStableFunc(slices.Values(g.streamEvents), byNumber)
	g.events = slices.CompactFunc(sorted, func(a, b *history.Event) bool { return byNumber(a, b) == 0 })

	for _, stored := range g.events {
		number := stored.Event.Gang.Attempt
		// A requeued event closes one attempt, but bears the number of the next.
		if stored.Event.Kind == events.Requeued {
			number--
		}
		g.findOrAddAttempt(number).addEvent(stored)
		// An event after the final one is a violation of the events' order, and belongs to no attempt.
		if stored.Event.Kind.Final() {
			g.final = stored
			return
		}
	}
}

func (g *gangHistory) findOrAddAttempt(number int) *attemptHistory {
	i, found := slices.BinarySearchFunc(g.attempts, number, func(attempt *attemptHistory, number int) int {
		return cmp.Compare(attempt.number, number)
	})
	if !found {
		g.attempts = slices.Insert(g.attempts, i, &attemptHistory{gang: g, number: number})
	}
	return g.attempts[i]
}

func (g *gangHistory) firstEvent() events.Event { return g.events[0].Event }

func (g *gangHistory) lastEvent() events.Event { return g.events[len(g.events)-1].Event }

func (g *gangHistory) queue() string { return g.firstEvent().Gang.Queue }

// needs reports whether the run is that of a needed member, and not of an extra.
func (g *gangHistory) needs(run *history.Run) bool { return run.Rank >= 0 && run.Rank < g.spec.Min() }

// mayHaveExitedBy reports whether Muster may rightly have seen the member exit by itself. A stop or a loss is dated
// before it is stored. So a member that was due to exit by the deadline may have been seen to exit first.
func (g *gangHistory) mayHaveExitedBy(run *history.Run, deadline time.Time) bool {
	switch run.Ending {
	case history.Exited:
		return true
	case history.TimedOut:
		return false
	default:
		dueToExit := run.Start.Add(g.spec.Role(run.Rank).Duration)
		return !dueToExit.After(deadline)
	}
}

// isMeantToFail reports whether the run's role exits with an error.
func (g *gangHistory) isMeantToFail(run *history.Run) bool {
	return g.spec.Role(run.Rank).ExitCode != 0
}

// isMeantToOverrun reports whether the run's role lasts longer than the gang's time limit.
func (g *gangHistory) isMeantToOverrun(run *history.Run) bool {
	role := g.spec.Role(run.Rank)
	return role != nil && role.Duration > g.spec.TimeLimit
}

// addEvent keeps the first of each of the placed, running and closing events.
func (a *attemptHistory) addEvent(stored *history.Event) {
	a.events = append(a.events, stored)
	kind := stored.Event.Kind
	switch {
	case kind == events.Placed:
		a.placed = cmp.Or(a.placed, stored)
	case kind == events.Running:
		a.running = cmp.Or(a.running, stored)
	case kind == events.Requeued || kind.Final():
		a.closing = cmp.Or(a.closing, stored)
	}
}

// first returns the attempt's first event of any of the kinds, or nil.
func (a *attemptHistory) first(kinds ...events.Kind) *history.Event {
	for _, stored := range a.events {
		if slices.Contains(kinds, stored.Event.Kind) {
			return stored
		}
	}
	return nil
}

func (a *attemptHistory) closedAs(kind events.Kind) bool {
	return a.closing != nil && a.closing.Event.Kind == kind
}

func (a *attemptHistory) closedFor(reason events.Reason) bool {
	return a.closing != nil && a.closing.Event.Gang.Reason == reason
}

func (a *attemptHistory) hasRun(matches func(*history.Run) bool) bool {
	return slices.ContainsFunc(a.runs, matches)
}

// happenedBy reports whether the event exists, and happened no later than the deadline.
func happenedBy(stored *history.Event, deadline time.Time) bool {
	return stored != nil && !stored.Event.Time.After(deadline)
}

// isAlive reports whether the member was still running when the history ended.
func isAlive(run *history.Run) bool { return run.End.IsZero() }
