package placement

import (
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// maxForecast is how far down the line starts are estimated.
const maxForecast = 32

// estimate is when a gang should start, or why that is unknown.
type estimate struct {
	at      instant
	unknown string
}

// after is the estimate for a gang that waits for another to end, and for a time.
func after(g *entry, earliest instant) estimate {
	if g.end == never {
		return estimate{unknown: names([]*entry{g}) + " has no time limit"}
	}
	return estimate{at: max(g.end, earliest)}
}

// estimate assumes that every gang runs to its time limit, and that none arrives.
func (e *Engine) estimate(g *entry, wait gang.Wait, now instant) estimate {
	switch q := g.queue; {
	case g.claim != nil:
		return estimate{at: soon}
	case wait.Reason == events.ReasonInsufficientResources && e.stranded(g):
		return estimate{unknown: e.lacks(g.form).strandedBy(g) + "; nothing is reserved for it"}
	case wait.Position > maxForecast:
		return estimate{unknown: fmt.Sprintf("more than %d gangs are ahead of it", maxForecast-1)}
	case wait.Reason == events.ReasonQueueLimitReached && wait.Position > 1 && (!e.hasQuota(q) || q.quota.gang != g):
		return estimate{unknown: "other gangs wait for its queue's limit too"}
	case wait.Reason == events.ReasonQueueLimitReached:
		if due, _ := e.dueWithinLimits(g); due != never {
			return e.forecast(g, max(due, now))
		}
		return estimate{unknown: "gangs in its queue have no time limit"}
	}
	return e.forecast(g, now)
}

// forecast plays the line forward as far as a gang, in order and with no backfill.
func (e *Engine) forecast(last *entry, now instant) estimate {
	guess := estimate{at: now}
	if f := e.reservation(); f != nil && f.ended > 0 && e.inLine(e.head, last) <= 0 {
		guess = after(e.holders[f.ended-1], now) // backfill keeps to this, so it is a promise
	}
	if last == e.head || guess.unknown != "" {
		return guess
	}

	p, holders := e.present.clone(), slices.Clone(e.holders)
	holders = slices.DeleteFunc(holders, func(g *entry) bool { // these go when the head needs them to
		goes := g.stoppable() && g.yieldsTo(e.head)
		if goes {
			p.bookSeats(g.seats, -1)
		}
		return goes
	})
	for _, g := range e.lineUpTo(last) {
		t := p.try(g.form)
		for ; !t.fits(); holders = holders[1:] {
			if len(holders) == 0 {
				return estimate{unknown: "no way is known to fit it"}
			}
			p.bookSeats(holders[0].seats, -1)
			guess = after(holders[0], guess.at)
		}
		if guess.unknown != "" {
			break
		}
		if t.fit(g.form.least) {
			started := &entry{Ref: g.Ref, name: g.name, holding: holding{seats: e.seats(g.form, t.picks), end: guess.at.add(g.limit)}}
			holders = insert(holders, started, byEnd)
		}
	}
	return guess
}

// lineUpTo leaves out the gangs that their queues' limits hold back, or that are stranded.
func (e *Engine) lineUpTo(last *entry) (line []*entry) {
	for _, q := range e.queues {
		for i := 0; i < len(q.line) && e.inLine(q.line[i], last) <= 0; i++ {
			if g := q.line[i]; g == last || (g.replaces() || q.over(q.held, g.form) < 0) && !e.stranded(g.kind.inTurn[0]) {
				line = insert(line, g, e.inLine)
			}
		}
	}
	return line
}
