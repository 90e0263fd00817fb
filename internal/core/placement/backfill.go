package placement

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// backfill starts the gangs behind the head that cannot delay it: those that end
// before it is due, fit in room that it will not need, or can be preempted.
func (r *round) backfill() {
	for open := slices.Clone(r.kinds); ; {
		var best *entry
		// Room only shrinks within a round, so a kind that is out stays out.
		open = slices.DeleteFunc(open, func(k *kind) bool {
			if k.form.blockedAt == r.freed || k.lasting != nil || len(k.shortest) == 0 {
				return true
			}
			if best != nil && r.backfillOrder(r.firstOf(k), best) > 0 {
				return false // it cannot be next, so save trying it
			}
			g := r.candidate(k)
			if g != nil && (best == nil || r.backfillOrder(g, best) < 0) {
				best = g
			}
			return g == nil
		})
		if best == nil {
			return
		}
		i := slices.Index(open, best.kind)
		if r.startBehindHead(best) {
			open[0], open[i] = open[i], open[0] // it may well win again, which saves trying others
		} else {
			open = slices.Delete(open, i, i+1)
		}
	}
}

func (r *round) backfillOrder(a, b *entry) int {
	if !r.settings.BackfillInOrder && a.class.Value == b.class.Value && a.limit != b.limit && a.replaces() == b.replaces() {
		return cmp.Compare(a.limit, b.limit)
	}
	return r.inLine(a, b)
}

func (r *round) firstOf(k *kind) *entry {
	if r.settings.BackfillInOrder {
		return k.inTurn[0]
	}
	return k.shortest[0]
}

// candidate is the gang of a kind that would be backfilled next, if any can be.
func (r *round) candidate(k *kind) *entry {
	// If the shortest may not start, no other may.
	if !r.fitsNow(k.form) || !r.mayPass(k.shortest[0]) {
		return nil
	}
	if r.settings.BackfillInOrder {
		return k.inTurn[slices.IndexFunc(k.inTurn, r.mayPass)]
	}
	return k.shortest[0]
}

func (r *round) mayPass(g *entry) bool {
	if !r.withinLimits(g) {
		return false
	}
	f := r.reservation()
	return f == nil || r.endsBy(g, f.due) || r.mayBorrow(g, f) || r.spared(g, f)
}

func (r *round) spared(g *entry, f *future) bool {
	if g.form.refusedIn != r.rounds && !g.form.spared.at(r.version, func() bool { return f.spareRoom(g, g.form.least) != nil }) {
		g.form.refusedIn = r.rounds
	}
	return g.form.refusedIn != r.rounds
}

// borrows leaves out a joiner, since a loan is recorded only for a whole gang.
func (g *entry) borrows() bool { return g.class.Preemptible && g.joining == nil }

// mayBorrow refuses a loan that would be called in at once, or never could be.
func (r *round) mayBorrow(g *entry, f *future) bool {
	return g.borrows() && f.due > r.now && f.head.reachNow() != model.PreemptNone
}

func (r *round) startBehindHead(g *entry) bool {
	f := r.reservation()
	if f == nil || r.endsBy(g, f.due) {
		return r.start(g)
	}
	want := r.allowance(g)
	picks := f.spareRoom(g, want)
	if picks == nil && !slices.Equal(want, g.form.least) {
		picks = f.spareRoom(g, g.form.least)
	}
	if picks != nil {
		r.place(g, picks, "")
		f.set(g, prospect{ends: g.ends, stays: !g.yields || !g.stoppable(), yields: g.yields})
		return true
	}
	picks = r.choose(g, want)
	if picks == nil || !r.mayBorrow(g, f) {
		return false
	}
	// It is no loan if fair share would let the gang take the room straight back.
	h, lender := r.head, r.head.ID
	if h.class.Preemptible && h.class.Value == g.class.Value && h.queue != g.queue && g.reachNow() != model.PreemptNone &&
		r.owed(g.queue, g.form) && !r.owed(h.queue, h.form) {
		lender = ""
	}
	r.place(g, picks, lender)
	return true
}
