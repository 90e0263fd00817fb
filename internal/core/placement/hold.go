package placement

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// instant is a time in Unix nanoseconds.
type instant int64

const (
	never   instant       = math.MaxInt64
	forever time.Duration = math.MaxInt64
	// soon is the end of a gang that is stopping.
	soon instant = math.MinInt64
)

func (t instant) add(d time.Duration) instant {
	if t > never-instant(d) || d == forever {
		return never
	}
	return t + instant(d)
}

// holding is the part of an entry that matters while it has seats.
type holding struct {
	seats      []seat
	since, end instant
	lender     string
	// round is the one that placed it, if this engine did.
	round int
	// claim is set while the seats are only promised, and victims are still on them.
	claim *Nomination
	spent map[*budget]int // by the claim's victims
	// leaving has the ranks of extras that have been chosen as victims, which the
	// record may not show yet.
	leaving map[int32]bool
	// pods are an adopted gang's UIDs, by rank. keepsGaps says that a needed member's
	// room will outlast its Pod.
	pods      []string
	keepsGaps bool
	prospect
}

func (g *entry) holds() bool { return len(g.seats) > 0 }

func (g *entry) stopping() bool { return g.end == soon }

// byEnd orders holders by when they are due to end. Of those with no time limit
// the oldest comes first, so a reservation never waits for a newcomer, and services last.
func byEnd(a, b *entry) int {
	switch {
	case a.end != b.end:
		return cmp.Compare(a.end, b.end)
	case a.service != b.service:
		return firstIf(b.service, a.service)
	case a.since != b.since:
		return cmp.Compare(a.since, b.since)
	}
	return byArrival(a, b)
}

// yieldKey groups the holders with something to preempt by who may take it.
type yieldKey struct {
	queue  *queue
	class  int32
	lender string
	// firm marks adopted gangs whose class is not preemptible.
	firm, service bool
}

// yieldsTo reports whether p may take from these holders whatever their queues hold.
func (k yieldKey) yieldsTo(p *entry) bool {
	if k.firm {
		return p.reachNow() == model.PreemptAny && k.class < p.class.Value
	}
	return p.reachNow() != model.PreemptNone && (k.class < p.class.Value || k.lender == p.ID)
}

// stoppable reports whether its needed members yield too, to one whom it yields to.
func (g *entry) stoppable() bool { return g.class.Preemptible || g.adopted }

func (g *entry) yieldsTo(p *entry) bool {
	key, ok := g.yieldKey()
	return ok && p != nil && key.yieldsTo(p)
}

// yieldKey leaves out a joiner, which has no rank to be preempted by until its record shows it.
func (g *entry) yieldKey() (yieldKey, bool) {
	yields := g.stoppable() || slices.ContainsFunc(g.seats, func(s seat) bool { return s.extra })
	return yieldKey{g.queue, g.class.Value, g.lender, g.adopted && !g.class.Preemptible, g.service},
		yields && g.claim == nil && g.joining == nil && !g.stopping()
}

// hold books the entry's seats. Nothing in its holding may change until release.
func (e *Engine) hold(g *entry) {
	e.bookHolder(g, 1)
	e.holders = insert(e.holders, g, byEnd)
	if key, ok := g.yieldKey(); ok {
		if e.yielding[key] == nil {
			e.yielding[key] = map[*entry]bool{}
		}
		e.yielding[key][g] = true
	}
	if g.adopted && slices.ContainsFunc(g.seats, func(s seat) bool { return s.going }) {
		e.shrinking[g] = true
	}
	e.future.add(g)
}

func (e *Engine) release(g *entry) {
	e.future.remove(g)
	e.bookHolder(g, -1)
	e.holders = remove(e.holders, g, byEnd)
	if key, ok := g.yieldKey(); ok {
		delete(e.yielding[key], g)
		if len(e.yielding[key]) == 0 {
			delete(e.yielding, key)
		}
	}
	if g.adopted {
		delete(e.shrinking, g)
	}
}

func (e *Engine) bookHolder(g *entry, sign int) {
	e.present.bookSeats(g.seats, sign)
	e.charge(g.queue, g.seats, int64(sign))
	if g.forGood() {
		addSeats(g.queue.forGood, g.seats, int64(sign))
		e.lastingAt++
		if e.lasting != nil {
			e.lasting.bookSeats(g.seats, sign)
		}
	}
	for i := 0; i < len(g.seats) && len(e.rules) > 0 && g.claim == nil; i++ {
		if s := g.seats[i]; s.anchors() {
			e.anchor(s.shape.ties.anchors, s.node, sign)
		}
	}
	if sign > 0 && len(e.rules) > 0 && slices.ContainsFunc(g.seats, seat.tallied) {
		e.anchored++
		e.freed++
	}
	e.version++
}
