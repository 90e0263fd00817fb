package placement

import (
	"slices"
)

// turn is how a section stands in the present pass.
type turn struct {
	// isClosed says that the section has its head, and the rest of it must wait for backfill.
	isClosed bool
	head     *entry
	first    memo[firstKey, *entry]
}

type firstKey struct{ changedAt, settings int }

// laneCursor yields a lane's sets in order, leaving out those that are skipped.
// One scan finds the first, and that is mostly the only one needed. The rest are sorted when the second is asked for.
type laneCursor struct {
	ahead               []*equivalenceSet
	isScanned, isSorted bool
}

// restart must follow any change to the lane.
func (c *laneCursor) restart() { *c = laneCursor{ahead: c.ahead[:0]} }

// first is the first entry of the lane that is not skipped, or nil.
func (l *lane) first(o order) *entry {
	compare := func(a, b *equivalenceSet) int { return o.compareInQueue(a.first(), b.first()) }
	if !l.isScanned {
		l.isScanned = true
		l.scan(compare)
	}
	if len(l.ahead) > 0 && l.ahead[0].isSkipped && !l.isSorted {
		l.isSorted = true
		l.ahead = append(l.ahead[:0], l.sets...)
		slices.SortFunc(l.ahead, compare)
	}
	for len(l.ahead) > 0 && l.ahead[0].isSkipped {
		l.ahead = l.ahead[1:]
	}
	if len(l.ahead) == 0 {
		return nil
	}
	return l.ahead[0].first()
}

func (l *lane) scan(compare func(a, b *equivalenceSet) int) {
	for _, set := range l.sets {
		if !set.isSkipped && (len(l.ahead) == 0 || compare(set, l.ahead[0]) < 0) {
			l.ahead = append(l.ahead[:0], set)
		}
	}
}

// firstOf picks the first of some entries of one section, each of another queue. It returns nil if there are none.
func (o order) firstOf(entries []*entry, compare func(a, b *entry) int) *entry {
	if len(entries) == 0 {
		return nil
	}
	if !slices.ContainsFunc(entries, (*entry).isProtected) {
		return slices.MinFunc(entries, compare)
	}
	// A protected entry is ahead of some that go before others which are ahead of it. Without the first, the order is total.
	protected := slices.DeleteFunc(slices.Clone(entries), func(g *entry) bool { return !g.isProtected() })
	isHeldBack := func(g *entry) bool {
		return slices.ContainsFunc(protected, func(other *entry) bool { return compare(other, g) < 0 })
	}
	free := slices.DeleteFunc(slices.Clone(entries), isHeldBack)
	if len(free) == 0 {
		return slices.MinFunc(protected, compareByArrival)
	}
	return slices.MinFunc(free, compare)
}

// turns hands out the entries whose turn it is to start, or else to become heads.
type turns struct {
	order
	// open has the sections that may still have a turn. They are sorted, so that no decision depends on how the line came about.
	open    []*section
	skipped []*equivalenceSet
	fronts  []*entry
}

// restart opens every section, and forgets what was skipped.
func (t *turns) restart() {
	t.end()
	t.open = t.open[:0]
	for _, s := range t.line.all {
		s.isClosed, s.head = false, nil
		if t.line.isResponsive { // the order has changed with time
			s.forgetOrder()
		}
		if t.firstIn(s) != nil {
			t.open = append(t.open, s)
		}
	}
	slices.SortFunc(t.open, func(a, b *section) int { return t.compareInQueue(t.firstIn(a), t.firstIn(b)) })
}

func (s *section) forgetOrder() {
	s.first = memo[firstKey, *entry]{}
	for _, l := range s.lanes {
		l.restart()
	}
}

// end clears the marks that the pass has left on the sets.
func (t *turns) end() {
	for _, set := range t.skipped {
		set.isSkipped = false
		if set.lane != nil {
			set.lane.restart()
			set.section().first = memo[firstKey, *entry]{}
		}
	}
	t.skipped = nil
}

func (t *turns) skip(set *equivalenceSet) {
	set.isSkipped = true
	set.section().first = memo[firstKey, *entry]{}
	t.skipped = append(t.skipped, set)
}

// firstIn is the first entry of an open section that is not skipped, or nil.
func (t *turns) firstIn(s *section) *entry {
	if s.isClosed {
		return nil
	}
	return s.first.get(firstKey{s.changedAt, t.queues.SettingsRevision()}, func() *entry {
		t.fronts = t.fronts[:0]
		for _, l := range s.lanes {
			if g := l.first(t.order); g != nil {
				t.fronts = append(t.fronts, g)
			}
		}
		return t.firstOf(t.fronts, t.compare)
	})
}

// next returns nil at the end. Before asking again, the caller must start the entry, skip its set or close its section.
func (t *turns) next() *entry {
	for len(t.open) > 0 && t.firstIn(t.open[0]) == nil {
		t.open = t.open[1:]
	}
	if len(t.open) == 0 {
		return nil
	}
	return t.firstAmongRivals(t.firstIn(t.open[0]), t.rivalsAhead)
}

// rivalsAhead lists the first entries of the sections that must have their turn before an entry does:
// because they could use the same nodes, or because they have an entry that needs the same queue's limits.
func (t *turns) rivalsAhead(g *entry) (rivals []*entry) {
	for _, neighbour := range g.set.section().neighbours {
		if first := t.firstIn(neighbour); first != nil && t.precedes(first, g) {
			rivals = append(rivals, first)
		}
	}
	if !g.Queue.HasLimits() {
		return rivals
	}
	for _, l := range t.line.lanesOf[g.Queue] {
		if first := l.first(t.order); first != nil && !l.section.isClosed && t.compareInQueue(first, g) < 0 {
			rivals = append(rivals, t.firstIn(l.section))
		}
	}
	return rivals
}

// firstAmongRivals goes from an entry to the earliest of the rivals that are ahead of it, and so on, until it finds one that has none.
// It passes no entry twice, so it also ends if the order goes round in a circle.
func (o order) firstAmongRivals(g *entry, rivalsAhead func(*entry) []*entry) *entry {
	var passed []*entry
	for {
		rivals := slices.DeleteFunc(rivalsAhead(g), func(rival *entry) bool { return rival == g || slices.Contains(passed, rival) })
		if len(rivals) == 0 {
			return g
		}
		passed = append(passed, g)
		g = slices.MinFunc(rivals, o.compareInQueue)
	}
}
