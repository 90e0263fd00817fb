package placement

import "slices"

// ForgetHead drops what an engine remembers on purpose, and a new engine cannot know: who the head is, and since when.
func (e *Engine) ForgetHead() { e.state.line.setHead(nil) }

// KnownNodes counts the nodes that the engine remembers.
func (e *Engine) KnownNodes() int { return e.state.pool.KnownNodes() }

// OccupiedNodes counts the nodes for which the engine remembers occupants.
func (e *Engine) OccupiedNodes() int { return e.state.pool.OccupiedNodes() }

// Bookings changes only when the engine makes all of its bookings again.
func (e *Engine) Bookings() any { return e.state.holders }

// PodRules counts the Pod rules that the engine remembers.
func (e *Engine) PodRules() int { return e.state.pool.RuleCount() }

// JoinersAreInRecordOrder is false if some joiner has waited longer than one that its record lists before it. A new engine cannot know that.
func (e *Engine) JoinersAreInRecordOrder() bool {
	for _, g := range e.state.gangs {
		if !slices.IsSortedFunc(g.joiners, func(a, b *entry) int { return a.Joiner - b.Joiner }) {
			return false
		}
	}
	return true
}
