package placement

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// forecast runs the rounds to come in a fork, as if every gang ran to its time limit, every victim went at once, and no gang arrived.
// It goes only as far as it has been asked to.
type forecast struct {
	*state
	// madeAt is the present, and now the time that the forecast has reached.
	madeAt, now instant
	// wakeAt is when the last round asked for the next.
	wakeAt instant
	copies map[*entry]*entry
	// starts has the first start of each of the fork's entries that has had one.
	starts map[*entry]forecastStart
	// effort adds up the sets that its rounds have gone over. It stands for their cost, which has no clock to measure it.
	effort int
	// mustDecide says that a round is needed, even if no section has changed.
	mustDecide bool
	// ends has the bookings that will end. Some may have been replaced since.
	ends sortedList[*booking]
	// leaving has the holders with single members that are on their way out.
	leaving []*entry
}

// forecastStart has the effort that the forecast had spent before the round of the start.
type forecastStart struct {
	at     instant
	effort int
}

// roundDelay is how long after its cause a round comes. As in a real pool, no gang then starts quite when it was planned to,
// and the plans that follow its own are made again.
const roundDelay = instant(time.Nanosecond)

// effortPerRound is what a round costs apart from its sets, and effortPerNeighbour what each overlap of two sections adds.
const (
	effortPerRound     = 20
	effortPerNeighbour = 10
)

func newForecast(s *state, waiting []*entry, now instant) *forecast {
	f := &forecast{madeAt: now, now: now, starts: map[*entry]forecastStart{}}
	f.state, f.copies = s.fork(waiting)
	if f.isResponsive {
		f.history = f.history.Clone()
	}
	f.holders.observer = f
	f.ends.compare = byTimeLimit.compare
	for _, b := range slices.SortedFunc(f.holders.bookings(), byTimeLimit.compare) {
		f.noteEnd(b)
	}
	f.leaving = slices.DeleteFunc(f.holders.all(), func(g *entry) bool { return !slices.ContainsFunc(g.members, g.isLeaving) })
	f.decide()
	return f
}

// isLeaving reports whether a member is on its way out, and its room will not then be kept as a gap.
func (g *entry) isLeaving(m fit.Member) bool {
	replacesIt := func(joiner *entry) bool { return joiner.joining.Rank == int(m.Rank) }
	return g.preemptedRanks.Has(m.Rank) || (m.Terminating && (m.Extra || !g.keepsGaps || slices.ContainsFunc(g.joiners, replacesIt)))
}

func (f *forecast) bookingAdded(b *booking) {
	f.state.bookingAdded(b)
	f.noteEnd(b)
}

func (f *forecast) noteEnd(b *booking) {
	if b.end != never {
		f.ends.insert(b)
	}
}

// outlook is how far a forecast has got with an entry.
type outlook int

const (
	willStart outlook = iota
	// awaitsGangWithNoLimit says that nothing more would happen until such a gang had ended.
	awaitsGangWithNoLimit
	// tooFarOff says that the forecast has used up its effort.
	tooFarOff
)

// startOf runs the forecast until an entry starts, or the forecast's effort in all passes a bound.
func (f *forecast) startOf(original *entry, maxEffort int) (instant, outlook) {
	g := f.copies[original]
	for {
		if start, started := f.starts[g]; started && start.effort <= maxEffort {
			return instantOf(start.at.time().Truncate(time.Microsecond)), willStart // without the rounds' delays
		}
		if f.effort > maxEffort {
			return 0, tooFarOff
		}
		next := min(f.wakeAt, f.nextEnd())
		if len(f.leaving) > 0 {
			next = f.now
		}
		if next == never {
			return 0, awaitsGangWithNoLimit
		}
		f.advanceTo(next)
	}
}

// willHoldWithNoLimit reports whether an entry is left running once the forecast has come to rest.
func (f *forecast) willHoldWithNoLimit(original *entry) bool {
	g, isIn := f.copies[original]
	return isIn && g.holdsWithNoLimit()
}

// advanceTo runs no round if the bookings that end are of no use to any entry in line.
func (f *forecast) advanceTo(next instant) {
	f.now = max(f.now, next) + roundDelay
	f.mustDecide = f.anyRoundMayDiffer() || f.wakeAt <= f.now || len(f.nominations.preemptors) > 0
	lastChange := f.line.lastChange
	f.endBookings()
	if f.mustDecide || f.line.lastChange != lastChange {
		f.decide()
	}
}

// anyRoundMayDiffer reports whether a round may decide otherwise than the last one, though no section has changed.
// The responsive order changes with time, and so do the reservations within a queue's limits.
func (f *forecast) anyRoundMayDiffer() bool {
	for q, lanes := range f.line.lanesOf {
		if q.HasLimits() && len(lanes) > 0 {
			return true
		}
	}
	return f.isResponsive
}

func (f *forecast) nextEnd() instant {
	for len(f.ends.entries) > 0 {
		b := f.ends.entries[0]
		missedItsStart := b.holder.nomination != nil && b.end <= f.now
		if slices.Contains(b.holder.bookings, b) && !missedItsStart {
			return b.end
		}
		f.ends.remove(b)
	}
	return never
}

func (f *forecast) endBookings() {
	slices.SortFunc(f.leaving, compareByArrival)
	for _, g := range f.leaving {
		f.removeMembers(g, g.isLeaving)
	}
	f.leaving = nil
	for f.nextEnd() <= f.now {
		b := f.ends.entries[0]
		g := b.holder
		if b.end == soon {
			f.endAttempt(g)
			continue
		}
		f.removeMembers(g, func(m fit.Member) bool { return len(g.bookings) == 1 || g.placedAtOf(m) == b.age.placedAt })
		if f.isResponsive && !g.isHolder() && g.joining == nil {
			f.history.Add(g.predictionKey(), g.timeLimit)
		}
	}
}

func (f *forecast) removeMembers(g *entry, matches func(fit.Member) bool) {
	if slices.ContainsFunc(g.members, matches) {
		left := slices.DeleteFunc(slices.Clone(g.members), matches)
		f.holders.update(g, func() { g.members = left })
	}
}

// endAttempt follows a gang that was stopping. It goes back in line if its record would.
func (f *forecast) endAttempt(g *entry) {
	requeues := g.willRequeue
	f.remove(g)
	if requeues {
		g.attempt++
		f.line.add(g)
		f.mustDecide = true
	}
}

// decide runs rounds until one decides nothing, as the service does.
func (f *forecast) decide() {
	effort := f.effort
	for again := true; again; {
		f.effort += f.effortOfRound()
		r := newRound(f.state, f.now)
		decisions := r.run()
		f.wakeAt = never
		if !decisions.WakeAt.IsZero() {
			f.wakeAt = instantOf(decisions.WakeAt)
		}
		for _, g := range r.decisions.started {
			if _, known := f.starts[g]; !known && g.isHolder() {
				f.starts[g] = forecastStart{f.now, effort}
			}
		}
		for _, n := range decisions.Preemptions {
			for _, v := range n.Victims {
				f.preempt(v)
			}
		}
		again = len(r.decisions.started)+len(decisions.Preemptions) > 0
	}
}

func (f *forecast) effortOfRound() int {
	effort := effortPerRound + len(f.line.sets)
	for _, section := range f.line.all {
		effort += effortPerNeighbour * len(section.neighbours)
	}
	return effort
}

func (f *forecast) preempt(v gang.Victim) {
	g := f.nominations.holderOf(v)
	if g == nil {
		return
	}
	g.displacedBy = append(slices.Clip(g.displacedBy), v.Input.By)
	if len(v.Input.Ranks) > 0 {
		f.leaving = append(f.leaving, g)
	}
}
