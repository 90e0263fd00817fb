package placement

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

const maxBlockers = 10

// Explain says why a gang was left waiting by the last round. It returns false
// for a gang that is not waiting. For one that has started, it explains the first joiner.
func (e *Engine) Explain(id string, now time.Time) (gang.Wait, bool) {
	e.applyRules()
	g := e.gangs[id]
	if g == nil {
		return gang.Wait{}, false
	} else if g.waits() {
		return e.explain(g, now), true
	} else if g = g.firstJoiner(); g == nil {
		return gang.Wait{}, false
	}
	wait := e.explain(g, now)
	wait.Message = "Pod " + g.Name + " waits to join: " + wait.Message
	return wait, true
}

func (e *Engine) explain(g *entry, now time.Time) gang.Wait {
	wait := gang.Wait{Attempt: g.attempt, Reason: e.reason(g), Outlook: events.Outlook{Position: 1}}
	if wait.Reason.Lasting() {
		return gang.Wait{Attempt: g.attempt, Reason: wait.Reason, Message: g.kind.lasting.Message}
	} else if g.claim == nil {
		wait.Position = e.position(g)
	}
	var blockers []*entry
	wait.Message, blockers = e.obstacle(g, wait.Reason)
	for _, b := range blockers[:min(len(blockers), maxBlockers)] {
		wait.BlockedBy = append(wait.BlockedBy, events.GangRef{ID: b.ID, Queue: b.Queue, Name: b.name})
	}

	switch guess := e.estimate(g, wait, instant(now.UnixNano())); {
	case guess.unknown != "":
		wait.Message += "; no start can be estimated, because " + guess.unknown
	case guess.at <= instant(now.UnixNano()):
		wait.EstimatedStart = now.UTC()
		wait.Message += "; it should start as soon as members that are stopping or overdue are gone"
	default:
		wait.EstimatedStart = time.Unix(0, int64(guess.at)).UTC()
		wait.Message += "; it should start in about " + about(wait.EstimatedStart.Sub(now))
	}
	return wait
}

// obstacle puts a reason into words, and lists who is in the way.
func (e *Engine) obstacle(g *entry, reason events.Reason) (text string, blockers []*entry) {
	switch q := g.queue; reason {
	case events.ReasonAwaitingVictims:
		blockers = e.inTheWay(g)
		return "its room is held for it, while members of " + names(blockers) + " stop", blockers
	case events.ReasonQueueLimitReached:
		r := q.over(q.held, g.form)
		if r < 0 {
			blockers = []*entry{q.quota.gang}
			return fmt.Sprintf("what queue %s has left of its limits is reserved for %s, which is ahead of it", q.name, names(blockers)), blockers
		}
		for i := 0; i < len(e.holders) && len(blockers) <= maxBlockers; i++ {
			if other := e.holders[i]; other.queue == q && !slices.Contains(blockers, other.whole()) &&
				slices.ContainsFunc(other.seats, func(s seat) bool { return s.shape.asks[r] > 0 }) {
				blockers = append(blockers, other.whole())
			}
		}
		name := e.resources[r]
		return fmt.Sprintf("needs %s, and queue %s has %s left of its limit of %s (the rest is held by %s)", e.amount(r, int64(g.form.asks[r])),
			q.name, model.Quantity(name, max(0, q.limits[r]-q.held[r])), model.Quantity(name, q.limits[r]), names(blockers)), blockers
	case events.ReasonRoomReserved:
		if e.head == nil {
			return "it fits, and the next round will place it", nil
		}
		return fmt.Sprintf("it would fit, but the room is reserved for %s, which needs %s; "+
			"to start sooner it would need a time limit that ends before that is due, or to be preemptible",
			names([]*entry{e.head}), plural(e.head.form.needed, "member")), []*entry{e.head}
	}
	s := e.lacks(g.form)
	if who := s.heldBy(); who != "" {
		s.text += " (the rest is held by " + who + ")"
	}
	return s.text, s.blockers
}

// position counts the gangs that go first, as the queues stand now.
func (e *Engine) position(g *entry) int {
	position := 1
	for _, q := range e.queues {
		ahead, _ := slices.BinarySearchFunc(q.line, g, e.inLine)
		position += ahead
	}
	return position
}

func names(gangs []*entry) string {
	const few = 3
	var list []string
	for _, g := range gangs[:min(len(gangs), few)] {
		list = append(list, g.Queue+"/"+g.name)
	}
	if len(gangs) > few {
		return strings.Join(list, ", ") + " and others"
	}
	return strings.Join(list, ", ")
}

func about(d time.Duration) string {
	switch {
	case d < 90*time.Second:
		return plural(int(max(time.Second, d.Round(time.Second))/time.Second), "second")
	case d < 2*time.Hour:
		return plural(int(d.Round(time.Minute)/time.Minute), "minute")
	}
	return plural(int(d.Round(time.Hour)/time.Hour), "hour")
}
