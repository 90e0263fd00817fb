package placement

import (
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// protection keeps a gang that has been a head from being passed just because room is being gathered for it.
// Once that has begun, the gang is compared with each other queue as it stood at its best.
//
// For example, queue a holds 3 of 8 nodes, and its gang, the head, needs 4 more. Queue b holds the other 5.
// Once three of b's one-node gangs have ended, b holds less than a, so its next gang would go first and
// take a node back. That could go on for ever. So the head stays ahead of b, as it was when b held 5.
type protection struct {
	// best has the best comparison of costs that the gang's queue has had since the gang was first a head.
	best map[rival]int
	// notedAt is the sections' clock when best was last brought up to date.
	notedAt int
	// round is the one in which the gang was first a head.
	round int
	// hasBegun is set once room has been freed that was too little for the gang, or that went to a smaller one.
	hasBegun bool
	// roomWasFreed says that some has been since the last round.
	roomWasFreed bool
	// lostItsTurn says that this round has given room on its nodes to a gang that is no smaller. It then lacks only its turn.
	lostItsTurn bool
}

// rival is another queue's gangs that wait for some nodes. With no queue, it stands for any queue, and with no nodes, for any nodes.
type rival struct {
	queue string
	nodes fit.NodeSets
}

func (g *entry) isProtected() bool { return g.protection != nil && g.protection.hasBegun }

// bestAgainst improves on the present comparison with another entry's queue, if the gang is protected.
func (g *entry) bestAgainst(other *entry, present int) (best int, isProtected bool) {
	if !g.isProtected() || present < 0 {
		return present, g.isProtected()
	}
	s := g.protection
	own, theirs := g.request.NodeSets(), other.request.NodeSets()
	best = s.improve(present, rival{other.Queue.Name(), theirs})
	best = s.improve(best, rival{})
	if own != theirs && own.Common(theirs) == own.Common(own) { // the contest is the same as with a gang that wants just its own nodes
		best = s.improve(best, rival{other.Queue.Name(), own})
	}
	return best, true
}

func (s *protection) improve(comparison int, key rival) int {
	if earlier, known := s.best[key]; known {
		return min(comparison, earlier)
	}
	return comparison
}

func (s *protection) note(key rival, comparison int) {
	if earlier, known := s.best[key]; comparison <= 0 && (!known || comparison < earlier) {
		s.best[key] = comparison
	}
}

// protections follows the entries that are protected, or may come to be: the last head of each lane, for as long as it waits.
type protections struct {
	state   *state
	entries []*entry
	// changes counts the protections that began or ended as a head was chosen. Each changes the order, and no start need follow it.
	changes int
}

// add follows an entry that has become a head.
func (s *protections) add(g *entry) {
	if g.protection != nil {
		if g.protection.roomWasFreed && !g.protection.lostItsTurn && !g.protection.hasBegun {
			g.protection.hasBegun = true
			s.changes++
		}
		return
	}
	isFormerHead := func(other *entry) bool { return other.set.lane == g.set.lane && other.Class.Value == g.Class.Value }
	if i := slices.IndexFunc(s.entries, isFormerHead); i >= 0 && s.entries[i].protection.hasBegun {
		s.changes++
	}
	s.drop(isFormerHead)
	g.protection = &protection{best: map[rival]int{}, round: s.state.rounds}
	s.entries = append(s.entries, g)
	s.noteCostsOf(g)
}

func (s *protections) drop(matches func(*entry) bool) {
	for _, g := range s.entries {
		if matches(g) {
			g.protection = nil
		}
	}
	s.entries = slices.DeleteFunc(s.entries, func(g *entry) bool { return g.protection == nil })
}

// forgetThisRound follows a withdrawal. The round's new heads may have led only because of a start that will not happen.
func (s *protections) forgetThisRound() {
	s.drop(func(g *entry) bool { return g.protection.round == s.state.rounds })
}

// noteCosts must be called before the sections drop their empty lanes, so that a queue whose last gang has just started is seen.
func (s *protections) noteCosts() {
	for _, g := range s.entries {
		if g.set.lane != nil && g.set.section().lastChangeNearby() > g.protection.notedAt {
			s.noteCostsOf(g)
		}
	}
}

func (s *protections) noteCostsOf(g *entry) {
	g.protection.notedAt = s.state.line.clock
	own := g.set.section()
	note := func(q *share.Queue, nodes fit.NodeSets) {
		if q != g.Queue {
			g.protection.note(rival{q.Name(), nodes}, s.state.compareCosts(g.Queue, q, own.nodes.Common(nodes)))
		}
	}
	if s.state.holders.usage.account(own.nodes.All).Cost(g.Queue) == 0 {
		g.protection.note(rival{}, 0) // no queue has a lower cost, not even one that has yet to appear
	}
	for _, q := range s.state.queues.All() {
		note(q, own.nodes)
	}
	for _, neighbour := range own.neighbours {
		for _, l := range neighbour.lanes {
			note(l.queue, neighbour.nodes)
		}
	}
}

// moves has, for a section's nodes, those that its entries can use now.
type moves map[fit.NodeSets][]fit.NodeSets

func (m moves) add(from, to fit.NodeSets) {
	if from != to && !slices.Contains(m[from], to) {
		m[from] = append(m[from], to)
	}
}

// followMoves carries what is known of the rivals over to their new nodes, after a node has changed.
func (s *protections) followMoves(moves moves) {
	for _, g := range s.entries {
		before := maps.Clone(g.protection.best)
		maps.DeleteFunc(g.protection.best, func(key rival, _ int) bool { return moves[key.nodes] != nil && !s.state.line.hasEntriesFor(key.nodes) })
		for key, comparison := range before {
			for _, nodes := range moves[key.nodes] {
				g.protection.note(rival{key.queue, nodes}, comparison)
			}
		}
	}
}

// roomFreed follows a release on the nodes that match.
func (s *protections) roomFreed(matches func(*fit.NodeSet) bool) {
	for _, g := range s.entries {
		if !g.protection.hasBegun && g.set.lane != nil && matches(g.set.section().nodes.All) {
			g.protection.roomWasFreed = true
		}
	}
}

// protectThoseLeftShort begins a round. Room will now be left idle for the gangs that it protects.
func (s *protections) protectThoseLeftShort(mayFit func(*equivalenceSet) bool) {
	for _, g := range s.entries {
		if g.protection.roomWasFreed && g.set.lane != nil && !mayFit(g.set) {
			g.protection.hasBegun = true
		}
	}
}

// protectThosePassed follows a gang that has been given room in this round.
func (s *protections) protectThosePassed(by *entry) {
	for _, g := range s.entries {
		switch {
		case !g.protection.roomWasFreed || g.set.lane == nil || !g.set.section().nodes.All.HasAnyOf(by.members):
		case isSmallerOn(g.set.section().nodes.All, by, g):
			g.protection.hasBegun = true
		default:
			g.protection.lostItsTurn = true
		}
	}
}

// isSmallerOn reports whether a holder has taken a smaller part of the nodes than a waiting entry needs.
func isSmallerOn(nodes *fit.NodeSet, holder, waiting *entry) bool {
	size := func(g *entry) (largest float64) {
		for r, total := range nodes.Total() {
			if total > 0 {
				largest = max(largest, g.request.MinAmounts()[r]/total)
			}
		}
		return largest
	}
	return size(holder) < size(waiting)
}

func (s *protections) endRound() {
	s.noteCosts()
	for _, g := range s.entries {
		g.protection.roomWasFreed, g.protection.lostItsTurn = false, false
	}
}
