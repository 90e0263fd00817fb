package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// A change reaches only the sections, reservations and failures whose nodes it is on. So a waiting gang costs nothing
// while the changes are elsewhere. A Pod rule can reach beyond its Pod's node, so a change to such a Pod reaches all.

func anyNodes(*fit.NodeSet) bool { return true }

func nodesReachedBy(members []fit.Member) func(*fit.NodeSet) bool {
	if slices.ContainsFunc(members, fit.Member.HasPodRules) {
		return anyNodes
	}
	return func(nodes *fit.NodeSet) bool { return nodes.HasAnyOf(members) }
}

func (s *state) bookingAdded(b *booking) {
	s.reservations.bookingAdded(b)
	s.line.noteChange(nodesReachedBy(b.members), false)
}

func (s *state) bookingRemoved(b *booking) {
	s.reservations.bookingRemoved(b)
	s.line.noteChange(nodesReachedBy(b.members), false)
	var byNode map[*fit.Node][]int64
	s.failed.forget(func(f *failure) bool {
		if f.at < b.serial || b.hasPodRules {
			return f.at >= b.serial
		}
		if byNode == nil {
			byNode = amountsByNode(b.members)
		}
		return slices.ContainsFunc(b.members, func(m fit.Member) bool {
			return f.mayBeHelpedOn(m.Node, byNode[m.Node], s.holders.present.FreeOn(m.Node))
		})
	})
}

func (s *state) roomReleased(members []fit.Member) {
	s.line.noteChange(nodesReachedBy(members), true)
	s.protections.roomFreed(func(nodes *fit.NodeSet) bool { return nodes.HasAnyOf(members) })
}

func (s *state) setOccupants(cluster, node string, occupants []model.Occupant) {
	n, revision := s.pool.Node(cluster, node), s.pool.ReleaseRevision()
	change := s.pool.SetOccupants(cluster, node, occupants)
	released := s.pool.ReleaseRevision() != revision
	reached := func(nodes *fit.NodeSet) bool { return change.AffectsPodRules || nodes.Contains(n) }
	s.line.noteChange(reached, released)
	if released {
		s.protections.roomFreed(reached)
		s.failed.forget(func(f *failure) bool {
			return change.AffectsPodRules || f.mayBeHelpedOn(n, change.Freed, s.holders.present.FreeOn(n))
		})
	}
	for _, r := range s.reservations.all {
		r.occupantsChanged(n, released, change.AffectsPodRules)
	}
}

// nodesChanged follows a change to the nodes that match.
func (s *state) nodesChanged(reached func(*fit.NodeSet) bool) {
	s.line.noteChange(reached, true)
	s.protections.roomFreed(reached)
	s.failed.forget(func(f *failure) bool { return f.isOn(reached) })
}

// followChangedNodes begins a round. A request that has gained or lost a node moves to another section, which starts afresh.
func (s *state) followChangedNodes() {
	if s.nodesSeenAt == s.pool.NodeRevision() {
		return
	}
	changed, complete := s.pool.ChangedNodes(s.nodesSeenAt)
	s.nodesSeenAt = s.pool.NodeRevision()
	// A node's labels decide which others its Pods keep a request off.
	reachesAll := !complete || s.pool.RuleCount() > 0
	s.nodesChanged(func(nodes *fit.NodeSet) bool { return reachesAll || slices.ContainsFunc(changed, nodes.Contains) })
	for _, r := range s.reservations.all {
		r.isBroken = r.isBroken || !complete
		r.mayBeLate = r.mayBeLate || reachesAll
		for _, n := range changed {
			r.nodeChanged(n)
		}
	}
}
