package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// occupancy is one node's occupants, and what is booked for them.
type occupancy struct {
	node      *node
	occupants []model.Occupant
	load      load
}

func (n *node) load() load {
	if n.occupancy == nil {
		return load{}
	}
	return n.occupancy.load
}

// load is what a node's occupants come to.
type load struct {
	amounts        []int64 // by resource
	marks, anchors []*rule
}

// SetOccupants replaces those of one node, which need not be known yet.
func (e *Engine) SetOccupants(cluster, node string, occupants []model.Occupant) {
	n := e.cluster(cluster, 0).node(cluster, node)
	if n.occupancy == nil {
		n.occupancy = &occupancy{node: n}
		e.occupancies = append(e.occupancies, n.occupancy)
	}
	n.occupancy.occupants = slices.Clone(occupants)
	e.occupy(n.occupancy)
}

// occupy books a node's occupants in place of what was booked for them.
func (e *Engine) occupy(o *occupancy) {
	if !o.node.reported {
		return
	}
	was, now := o.load, e.loadOf(o.occupants)
	sameRules := slices.Equal(was.marks, now.marks) && slices.Equal(was.anchors, now.anchors)
	if sameRules && slices.Equal(was.amounts, now.amounts) {
		return
	}
	frees := !sameRules
	for r, amount := range was.amounts {
		frees = frees || now.amounts == nil || now.amounts[r] < amount
	}
	if frees {
		e.freed++
	}
	e.version++
	e.lastingAt++
	o.load = now
	e.bookLoad(o.node, now, 1) // first, so that a domain which stays closed is never opened
	e.bookLoad(o.node, was, -1)
}

func (e *Engine) loadOf(occupants []model.Occupant) load {
	var amounts []int64
	var t ties
	if len(occupants) > 0 {
		amounts = make([]int64, len(e.resources))
	}
	for _, o := range occupants {
		for r, name := range e.resources {
			amounts[r] += o.Requests[name]
		}
		t.marks = append(t.marks, e.antiAffinity(guards, o.AntiAffinity)...)
		for _, r := range e.selectingOccupant(0, o) {
			t.selectedBy(r)
		}
	}
	return load{amounts, t.marks, t.anchors}
}

func (e *Engine) selectingOccupant(first int, o model.Occupant) []*rule {
	if o.Namespace == "" && len(o.Labels)+len(o.HostPorts) == 0 {
		return nil // it is no Pod
	}
	return e.selecting(first, o.Namespace, o.Labels, o.HostPorts)
}

func (e *Engine) bookLoad(n *node, l load, sign int) {
	e.present.bookLoad(n, l, sign)
	if e.future != nil {
		e.future.bookLoad(n, l, sign)
	}
	if e.lasting != nil {
		e.lasting.bookLoad(n, l, sign)
	}
	e.anchor(l.anchors, n, sign)
	if l.amounts != nil {
		e.occupiedNodes += sign
	}
	for r := 0; r < len(l.amounts) && n.index >= 0; r++ {
		e.occupied[r] += int64(sign) * l.amounts[r]
	}
}

func (p *plane) bookLoad(n *node, l load, sign int) {
	if n.index >= 0 && l.amounts != nil {
		p.book(n.index, l.amounts, sign)
	}
	p.mark(l.marks, n, sign)
}

// occupyAll books again the occupants that the rules from the id first on select.
func (e *Engine) occupyAll(first int) {
	for _, on := range e.occupancies {
		if slices.ContainsFunc(on.occupants, func(o model.Occupant) bool { return e.selectingOccupant(first, o) != nil }) {
			e.occupy(on)
		}
	}
}

// crowds reports whether a node's occupants cost a shape room there, now or once
// the gangs have gone.
func (e *Engine) crowds(s *shape, node int) bool {
	taken := e.nodes[node].load().amounts
	if taken == nil {
		return false
	}
	without, with := slices.Clone(e.present.on(node)), slices.Clone(e.emptyPool().on(node))
	for r, amount := range taken {
		without[r], with[r] = without[r]+amount, with[r]-amount
	}
	return s.roomIn(without) > s.roomIn(e.present.on(node)) || s.roomIn(with) < s.roomIn(e.emptyPool().on(node))
}
