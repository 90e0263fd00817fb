package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// ForgetThePast drops what an engine remembers on purpose, and a new engine cannot know: who has been a head,
// where the plans lie, which attempts have failed, since when nodes are asked for, and when later Pods appeared.
// arrivals has each record's.
func (e *Engine) ForgetThePast(arrivals map[string]uint64) {
	for _, g := range e.state.line.entries() {
		g.askedForNodesAt = 0
	}
	s, all := e.state, func(*entry) bool { return true }
	s.reservations.drop(all)
	s.protections.drop(all)
	s.nodesChanged(anyNodes)

	s.lateArrivals = lateArrivals{}
	maps.DeleteFunc(e.gangs.nextPods, func(id string, g *entry) bool { return s.gangs[id] != g || !g.inLine() })
	for _, g := range s.gangs {
		s.lastArrival = max(s.lastArrival, arrivals[g.ID])
	}
	for _, g := range slices.SortedFunc(maps.Values(s.gangs), func(a, b *entry) int { return cmp.Compare(arrivals[a.ID], arrivals[b.ID]) }) {
		g.preemptedBefore = 0
		if g.LateArrival > 0 && !g.inLine() {
			s.holders.update(g, func() { g.Arrival, g.LateArrival = arrivals[g.ID], 0 })
		}
		for _, late := range append([]*entry{g}, g.joiners...) {
			if late.inLine() && late.LateArrival > 0 {
				s.line.update(late, func() {
					late.Arrival = arrivals[g.ID]
					s.placeLate(late, nil)
				})
			}
		}
	}
}

// ExplainWithoutEstimate is much quicker than Explain.
func (e *Engine) ExplainWithoutEstimate(id string, now time.Time) (gang.Wait, bool) {
	g := e.explainer.waiterOf(id)
	if g == nil {
		return gang.Wait{}, false
	}
	wait, _ := e.explainer.describe(g, instantOf(now))
	return wait, true
}

// KnownNodes counts the nodes that the engine remembers.
func (e *Engine) KnownNodes() int { return e.state.pool.KnownNodes() }

// NodeSetsInUse counts the sets of nodes that the engine may not forget, with repeats.
func (e *Engine) NodeSetsInUse() int { return len(e.state.nodeSetsInUse()) }

// OccupiedNodes counts the nodes for which the engine remembers occupants.
func (e *Engine) OccupiedNodes() int { return e.state.pool.OccupiedNodes() }

// Bookings changes only when the engine makes all of its bookings again.
func (e *Engine) Bookings() any { return e.state.holders }

// PodRules counts the Pod rules that the engine remembers.
func (e *Engine) PodRules() int { return e.state.pool.RuleCount() }
