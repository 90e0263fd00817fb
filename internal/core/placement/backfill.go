package placement

import (
	"slices"
	"sort"
)

// backfill starts the entries behind the heads that cannot delay them.
type backfill struct {
	*round
	// before, if it is set, limits backfill to the entries that go before it in line.
	before *entry
	// candidates has, for each lane, the entry of each set that may still start, in the backfill order.
	// Room only shrinks during backfill, so a set that is out stays out.
	candidates map[*lane][]*entry
	// open has the sections with candidates, sorted so that no decision depends on how the line came about.
	open []*section
	// fronts is a buffer.
	fronts []*entry
}

func newBackfill(r *round, sections []*section, before *entry) *backfill {
	b := &backfill{round: r, before: before, candidates: map[*lane][]*entry{}}
	for _, s := range sections {
		for _, l := range s.lanes {
			b.addCandidates(l)
		}
		if b.firstIn(s) != nil {
			b.open = append(b.open, s)
		}
	}
	slices.SortFunc(b.open, func(x, y *section) int { return b.order.compareForBackfillInQueue(b.firstIn(x), b.firstIn(y)) })
	return b
}

func (b *backfill) addCandidates(l *lane) {
	var candidates []*entry
	for _, set := range l.sets {
		if !b.mayFit(set) {
			continue
		}
		if g := b.candidateOf(set, nil); g != nil {
			candidates = append(candidates, g)
		}
	}
	if candidates != nil {
		slices.SortFunc(candidates, b.order.compareForBackfillInQueue)
		b.candidates[l] = candidates
	}
}

// candidateOf is the entry of a set to try next, or nil. failed is the one that has just been tried in vain, if any.
func (b *backfill) candidateOf(set *equivalenceSet, failed *entry) *entry {
	if set.isEmpty() || (b.before != nil && !b.order.precedes(set.first(), b.before)) {
		return nil
	}
	if failed != nil && !b.anyMayDoBetter(set, failed) {
		return nil
	}
	entries := b.untried(set, failed)
	i := slices.IndexFunc(entries, func(g *entry) bool {
		return (failed == nil || b.mayDoBetter(g, failed)) && (b.before == nil || b.order.precedes(g, b.before))
	})
	if i < 0 {
		return nil
	}
	return entries[i]
}

// untried lists a set's entries in the backfill order. If the shortest go first, it leaves out those up to one that has failed.
func (b *backfill) untried(set *equivalenceSet, failed *entry) []*entry {
	if b.backfillInOrder {
		return set.inOrder.entries
	}
	entries := set.shortestFirst.entries
	if failed == nil {
		return entries
	}
	return entries[sort.Search(len(entries), func(i int) bool { return compareShortestFirst(failed, entries[i]) < 0 }):]
}

// mayDoBetter reports whether an entry may start though another of its set has just failed to.
// In order, that takes a shorter time limit. Otherwise the shorter have been tried, so it must go before a gang that held the other back.
func (b *backfill) mayDoBetter(g, failed *entry) bool {
	if b.backfillInOrder {
		return g.timeLimit < failed.timeLimit
	}
	return b.passesObstacleOf(g, failed)
}

// anyMayDoBetter saves a pass over a set, by asking only of the entry with the best chance.
func (b *backfill) anyMayDoBetter(set *equivalenceSet, failed *entry) bool {
	if b.backfillInOrder {
		return b.mayDoBetter(set.shortestFirst.entries[0], failed)
	}
	return b.passesObstacleOf(set.first(), failed)
}

// passesObstacleOf reports whether an entry goes before some gang whose reservation has just held another back.
func (b *backfill) passesObstacleOf(g, failed *entry) bool {
	return failed.obstacle.round == b.rounds && slices.ContainsFunc(failed.obstacle.reservedFor, func(holder *entry) bool {
		return holder.inLine() && b.order.precedes(g, holder)
	})
}

// run reports whether any entry started.
func (b *backfill) run() (some bool) {
	for g := b.next(); g != nil; g = b.next() {
		set, l := g.set, g.set.lane
		b.candidates[l] = slices.Delete(b.candidates[l], 0, 1)
		failed := g
		started := b.tryToStart(g)
		if started {
			some = true
			failed = nil
		}
		if next := b.candidateOf(set, failed); next != nil {
			i, _ := slices.BinarySearchFunc(b.candidates[l], next, b.order.compareForBackfillInQueue)
			b.candidates[l] = slices.Insert(b.candidates[l], i, next)
		}
	}
	return some
}

func (b *backfill) tryToStart(g *entry) bool {
	if g.reservation != nil || !b.mayFit(g.set) { // a head has had its turn
		return false
	}
	limits := b.limits.check(g)
	if !limits.allowStart() {
		return false
	}
	return b.startIfItMay(g, b.headsAheadOf(g))
}

// next returns nil at the end.
func (b *backfill) next() *entry {
	for ; len(b.open) > 0; b.open = b.open[1:] {
		if first := b.firstIn(b.open[0]); first != nil {
			return b.order.firstAmongRivals(first, b.rivalsAhead)
		}
	}
	return nil
}

func (b *backfill) firstIn(s *section) *entry {
	if len(b.candidates) == 0 {
		return nil
	}
	fronts := b.fronts[:0]
	for _, l := range s.lanes {
		if candidates := b.candidates[l]; len(candidates) > 0 {
			fronts = append(fronts, candidates[0])
		}
	}
	b.fronts = fronts
	return b.order.firstOf(fronts, b.order.compareForBackfill)
}

// rivalsAhead lists the candidates that go before an entry, and could use the same nodes or the same queue's limits.
func (b *backfill) rivalsAhead(g *entry) (rivals []*entry) {
	for _, neighbour := range g.set.section().neighbours {
		rivals = append(rivals, b.firstIn(neighbour))
	}
	if g.Queue.HasLimits() {
		for _, l := range b.line.lanesOf[g.Queue] {
			rivals = append(rivals, b.candidates[l][:min(1, len(b.candidates[l]))]...)
		}
	}
	return slices.DeleteFunc(rivals, func(rival *entry) bool { return rival == nil || b.order.compareForBackfill(rival, g) >= 0 })
}
