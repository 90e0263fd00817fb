package placement

import "slices"

// future is the pool as it will be when the head of the line is due: without the
// holders that end first, as few of them as lets the head fit, and without those
// that it may preempt. The reservation is just that the head must still fit
// there. It names no nodes, so it is never in the way for longer than it must be.
//
// A nil future has not been needed yet, and follows nothing.
type future struct {
	*plane
	engine *Engine
	// The first ended of the engine's holders have ended by then.
	ended int
	due   instant
	// head is the gang that it is for, and marked the holders with a mark for it.
	head   *entry
	marked []*entry
	// ok is false if the head would not fit even with every holder gone but the services.
	ok     memo[bool]
	fences memo[[]fence]
}

// prospect is what becomes of a holder by the time the head is due.
type prospect struct {
	ends bool
	// yields marks one that the head may preempt, or whose extras it may, and stays one that was let in
	// because the head can do without its room.
	yields, stays bool
}

// kept reports whether a holder's needed members, and its extras, are still there then.
func (g *entry) kept() (needed, extras bool) {
	extras = g.stays || !g.ends && !g.yields
	return extras || !g.ends && !g.stoppable(), extras
}

func (f *future) set(g *entry, p prospect) {
	if (p.yields || p.stays) && !g.yields && !g.stays {
		f.marked = append(f.marked, g)
	}
	hadNeeded, hadExtras := g.kept()
	g.prospect = p
	needed, extras := g.kept()
	for i := range g.seats {
		switch s := g.seats[i : i+1]; {
		case s[0].extra && extras == hadExtras, !s[0].extra && needed == hadNeeded:
		case s[0].extra && extras, !s[0].extra && needed:
			f.bookSeats(s, 1)
		default:
			f.bookSeats(s, -1)
		}
	}
}

// add follows a gang that has just joined the holders.
func (f *future) add(g *entry) {
	if f == nil {
		g.prospect = prospect{}
		return
	}
	holders := f.engine.holders
	p := prospect{ends: f.ended > 0 && byEnd(g, holders[f.ended]) < 0, stays: g.stays && !g.stopping(), yields: g.yieldsTo(f.head)}
	if p.ends {
		f.ended++
	}
	g.prospect = prospect{ends: true}
	f.set(g, p)
}

// remove follows a gang that is about to leave the holders.
func (f *future) remove(g *entry) {
	if f == nil {
		return
	}
	was := g.prospect
	f.set(g, prospect{ends: true})
	g.prospect = was
	if g.ends {
		f.ended--
	}
}

// reservation brings the future up to date for the head, or returns nil if there
// is nothing to reserve.
func (e *Engine) reservation() *future {
	if e.head == nil {
		return nil
	}
	if e.future == nil {
		e.future = &future{plane: e.present.clone(), engine: e}
	}
	if !e.future.ok.at(e.version, e.future.settle) {
		return nil
	}
	return e.future
}

func (f *future) settle() bool {
	if f.head != f.engine.head {
		f.mark()
	}
	holders, head := f.engine.holders, f.try(f.head.form)
	end := func(i int, ends bool) { f.set(holders[i], prospect{ends, holders[i].yields, holders[i].stays}) }
	if head.fits() {
		for f.ended > 0 {
			end(f.ended-1, false)
			if !head.fits() {
				end(f.ended-1, true)
				break
			}
			f.ended--
		}
	} else {
		for fits := false; !fits; fits = head.fits() {
			if f.ended == len(holders) || holders[f.ended].forGood() {
				// It may need the room after all of those that were to stay.
				stayed := slices.ContainsFunc(f.marked, func(g *entry) bool { return g.stays && g != f.head.whole() })
				f.mark()
				return stayed && f.settle()
			}
			end(f.ended, true)
			f.ended++
		}
	}
	f.due = soon
	if f.ended > 0 {
		f.due = holders[f.ended-1].end
	}
	return true
}

// mark starts afresh on who yields to the head, and who stays.
func (f *future) mark() {
	for _, g := range f.marked {
		if g.holds() {
			f.set(g, prospect{ends: g.ends})
		}
	}
	f.head, f.marked = f.engine.head, nil
	if f.head.replaces() { // it is no use once its own gang has ended
		f.set(f.head.parent, prospect{ends: f.head.parent.ends, stays: true})
	}
	for key, gangs := range f.engine.yielding {
		if !key.yieldsTo(f.head) {
			continue
		}
		for g := range gangs {
			f.set(g, prospect{ends: g.ends, yields: true})
		}
	}
}

// includeTies also counts as ended the holders that end just as the head is due.
func (f *future) includeTies() {
	for holders := f.engine.holders; f.due != never && f.ended < len(holders) && holders[f.ended].end <= f.due; f.ended++ {
		g := holders[f.ended]
		f.set(g, prospect{true, g.yields, g.stays})
	}
}

// spares reports whether the head would still fit with picks taken for good.
func (f *future) spares(form *form, picks []pick) bool {
	f.includeTies()
	f.bookPicks(form, picks, 1)
	defer f.bookPicks(form, picks, -1)
	return f.try(f.head.form).fits()
}

// spareRoom finds nodes for a gang that leave the head as it is, or returns nil.
func (f *future) spareRoom(g *entry, want []int) []pick {
	e := f.engine
	f.includeTies()
	for r, amount := range g.form.asks {
		if f.total[r] > 0 && amount > 0 && f.head.form.asks[r] > 0 && amount+f.head.form.asks[r] > f.sum[r] {
			return nil
		}
	}
	picks := e.choose(g, want)
	if picks == nil || f.spares(g.form, picks) {
		return picks
	}

	// The best nodes are ones that the head needs. Fence off a place for it, and look again.
	fences := f.fences.at(e.version, f.fence)
	for _, fence := range fences {
		e.present.bookLoad(fence.node, fence.load, 1)
	}
	picks = e.choose(g, want)
	for _, fence := range fences {
		e.present.bookLoad(fence.node, fence.load, -1)
	}
	if picks == nil || !f.spares(g.form, picks) {
		return nil
	}
	return picks
}

// fence is room that is free on a node now, and that the head will need, or the marks that it will leave.
type fence struct {
	node *node
	load
}

// fence places the head in the future, and compares that with the present.
func (f *future) fence() (fences []fence) {
	head := f.try(f.head.form)
	head.fit(f.head.form.least)
	defer head.undo(0)
	amounts, seen := make([]int64, len(f.resources)), map[int]bool{}
	for _, p := range head.picks {
		for r, free := range f.engine.present.on(p.node) {
			amounts[r] = max(0, free-f.on(p.node)[r])
		}
		if !seen[p.node] && slices.Max(amounts) > 0 {
			fences, seen[p.node] = append(fences, fence{f.nodes[p.node], load{amounts: slices.Clone(amounts)}}), true
		}
		if marks := f.head.form.shapes[p.part].marks(); marks != nil {
			fences = append(fences, fence{f.nodes[p.node], load{marks: marks}})
		}
	}
	return fences
}
