package placement

import "slices"

// forGood reports whether a holder is a service that is not stopping.
func (g *entry) forGood() bool { return g.service && g.end == never }

// lastingPool is the pool once every gang that will end has: only occupants and services are left.
func (e *Engine) lastingPool() *plane {
	if e.lasting == nil {
		e.lasting = emptyPlane(e.inventory)
		for _, o := range e.occupancies {
			e.lasting.bookLoad(o.node, o.load, 1)
		}
		for _, g := range e.services() {
			e.lasting.bookSeats(g.seats, 1)
		}
	}
	return e.lasting
}

// services are the last of the holders.
func (e *Engine) services() []*entry {
	first, _ := slices.BinarySearchFunc(e.holders, true, func(g *entry, _ bool) int { return firstIf(!g.forGood(), false) })
	return e.holders[first:]
}

// verdict is whether a gang was stranded, at one Engine.lastingAt.
type verdict struct {
	gang      *entry
	lastingAt int
	stranded  bool
}

// stranded reports whether a gang in line would not fit however long it waited,
// because of occupants, services that it may not preempt, a Pod that its affinity
// lacks, or the gang that it completes. A reservation for it would keep room idle for good.
func (e *Engine) stranded(g *entry) bool {
	if e.occupiedNodes+len(e.rules)+len(e.services()) == 0 && !g.replaces() {
		return false
	}
	if v := &g.kind.verdict; v.gang != g || v.lastingAt != e.lastingAt {
		*v = verdict{g, e.lastingAt, !e.fitsInTheEnd(g)}
	}
	return g.kind.verdict.stranded
}

func (e *Engine) fitsInTheEnd(g *entry) bool {
	p := e.lastingPool()
	if g.replaces() && !g.parent.forGood() {
		p.bookSeats(g.parent.seats, 1)
		defer p.bookSeats(g.parent.seats, -1)
	}
	fits := func() bool { return !p.lacks(g.form) && p.try(g.form).fits() }
	if fits() {
		return true
	}
	var taken []seat
	for key, gangs := range e.yielding {
		if !key.service || !key.yieldsTo(g) {
			continue
		}
		for victim := range gangs {
			for _, s := range victim.seats {
				if s.extra || victim.stoppable() {
					taken = append(taken, s)
				}
			}
		}
	}
	p.bookSeats(taken, -1)
	defer p.bookSeats(taken, 1)
	return taken != nil && fits()
}
