package placement

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// backfill starts the entries behind the head that cannot delay it: those that end before it is due,
// those that fit in room that it will not need, and those that it may preempt.
type backfill struct {
	*round
	// open has the sets that may still start an entry. Room only shrinks during backfill, so a set that is out stays out.
	open []*equivalenceSet
	// inHeadsWay has the requests that have been found not to fit beside the head.
	inHeadsWay sets.Set[*fit.Request]
}

func newBackfill(r *round) *backfill {
	const usualOpenSets = 32
	b := &backfill{round: r, open: make([]*equivalenceSet, 0, usualOpenSets), inHeadsWay: sets.New[*fit.Request]()}
	revision := r.holders.releaseRevision()
	for _, set := range r.line.sets {
		if set.results.blockedAt != revision && set.infeasible == "" {
			b.open = append(b.open, set)
		}
	}
	return b
}

func (b *backfill) run() {
	for g := b.chooseNext(); g != nil; g = b.chooseNext() {
		i := slices.Index(b.open, g.set)
		started := b.startBehindHead(g)
		if started {
			b.open[0], b.open[i] = b.open[i], b.open[0] // this set may well win again, which saves trying others
		} else {
			b.open = slices.Delete(b.open, i, i+1)
		}
	}
}

// chooseNext returns the first entry in the backfill order that may start, or nil. It drops the sets that it finds to have none.
func (b *backfill) chooseNext() (best *entry) {
	revision := b.holders.releaseRevision()
	stillOpen := b.open[:0]
	for _, set := range b.open {
		if set.isEmpty() || set.results.blockedAt == revision {
			continue
		}
		cannotBeNext := best != nil && b.compare(b.firstOf(set), best) > 0
		if cannotBeNext {
			stillOpen = append(stillOpen, set)
			continue
		}
		g := b.candidateOf(set)
		if g == nil {
			continue
		}
		stillOpen = append(stillOpen, set)
		if best == nil || b.compare(g, best) < 0 {
			best = g
		}
	}
	b.open = stillOpen
	return best
}

// compare is the backfill order: that of the line, but within a class the shortest time limit first, unless the pool backfills in order.
func (b *backfill) compare(x, y *entry) int {
	sameClass := x.Class.Value == y.Class.Value && x.Replacement == y.Replacement
	if !b.backfillInOrder && sameClass && x.timeLimit != y.timeLimit {
		return cmp.Compare(x.timeLimit, y.timeLimit)
	}
	return b.line.compare(x, y)
}

func (b *backfill) firstOf(set *equivalenceSet) *entry {
	if b.backfillInOrder {
		return set.first()
	}
	return set.shortestFirst.entries[0]
}

// candidateOf is the entry of a set that would be backfilled next, or nil if none can be.
func (b *backfill) candidateOf(set *equivalenceSet) *entry {
	shortest := set.shortestFirst.entries[0]
	fits := b.checkFit(set)
	if !fits {
		return nil
	}
	mayStart := b.checkPassesHead(shortest)
	if !mayStart {
		return nil // if the shortest may not start, no other may
	}
	if b.backfillInOrder {
		return set.inOrder.entries[slices.IndexFunc(set.inOrder.entries, b.checkPassesHead)]
	}
	return shortest
}

// checkPassesHead brings the reservations up to date, and reports whether the entry may start ahead of the head.
func (b *backfill) checkPassesHead(g *entry) bool {
	withinLimits := b.checkLimits(g)
	if !withinLimits {
		return false
	}
	reserved := b.headReservation()
	if reserved == nil || g.endsBy(b.now, reserved.due) || b.mayBorrow(g, reserved) {
		return true
	}
	return b.checkFitBesideHead(g, reserved)
}

// checkFitBesideHead remembers a request that does not fit, for the rest of this backfill.
func (b *backfill) checkFitBesideHead(g *entry, reserved *reservation) bool {
	if b.inHeadsWay.Has(g.request) {
		return false
	}
	fits := g.set.results.fitsBesideHead.get(reserved.revision, func() bool { return b.placeBesideHead(g, g.request.Min()) != nil })
	if !fits {
		b.inHeadsWay.Insert(g.request)
	}
	return fits
}

func (b *backfill) placeBesideHead(g *entry, want fit.Counts) []fit.Member {
	return b.reservation.placeBesideHead(g.request, func() []fit.Member { return b.place(g, want) })
}

// mayBorrow refuses a loan that the head would take back at once, or could never take back.
func (b *backfill) mayBorrow(g *entry, reserved *reservation) bool {
	if !g.canBorrow() || reserved.due <= b.now {
		return false
	}
	borrower := g.asHolder()
	borrower.Lender = b.line.head.ID
	return share.MayTake(b.line.head.asPreemptor(), borrower, nil) != share.NoCause
}

// startBehindHead reports whether it started the entry.
func (b *backfill) startBehindHead(g *entry) bool {
	reserved := b.headReservation()
	if reserved == nil || g.endsBy(b.now, reserved.due) {
		return b.startIfItFits(g)
	}
	want := b.limitReservations.allowedCounts(g)
	members := b.placeBesideHead(g, want)
	if members == nil && !slices.Equal(want, g.request.Min()) {
		members = b.placeBesideHead(g, g.request.Min())
	}
	if members != nil {
		b.start(g, holding{members: members})
		reserved.letStay(g)
		return true
	}

	if !b.mayBorrow(g, reserved) {
		return false
	}
	members = b.place(g, want)
	if members == nil {
		return false
	}
	b.start(g, holding{members: members, lender: b.lenderFor(g)})
	return true
}

// lenderFor is the head's id, or "" if the entry could preempt the head as soon as that started.
// The room is then the entry's by right, and is no loan.
func (b *backfill) lenderFor(g *entry) string {
	head := b.line.head
	heldWithHead := withMinimum(head.Queue.Held(), head.request)
	if share.MayTake(g.asPreemptor(), head.asHolder(), heldWithHead).DependsOnShares() {
		return ""
	}
	return head.ID
}
