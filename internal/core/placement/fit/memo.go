package fit

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Memo remembers whether a request fits in a capacity, and outlasts the changes that cannot alter that.
// The zero value remembers nothing. It must not be copied once it has been used.
type Memo struct {
	miss Miss
	// gaveUp says that the failed search ran out of steps.
	gaveUp bool
	// found has the nodes on which the minimum was found to fit, or is nil.
	found *snapshot
	// lost has those of them that have less room now.
	lost    sets.Set[int32]
	changes logReader
}

// Fits is [Capacity.Fits], but searches only if the last result may no longer hold. It may be called inside [Capacity.Try].
func (m *Memo) Fits(c *Capacity, r *Request) bool {
	if c.Lacks(r) {
		return false
	}
	s := c.Search(r)
	if r.IsCounted() || r.isBlocked() {
		return s.Fits()
	}
	stillFits := m.stillFits(c, r)
	if stillFits {
		return true
	}
	stands := m.miss.Stands(c, r)
	if stands {
		return false
	}
	assignments, fits := s.findMinimum()
	if !fits {
		m.miss.Record(c, r)
		m.gaveUp = s.gaveUp
		return false
	}
	m.remember(c, r, assignments)
	return true
}

func (m *Memo) remember(c *Capacity, r *Request, assignments []assignment) {
	m.found = nil
	if !c.isEmptyPool() && (r.hasSpread || r.HasAffinity()) {
		return // Pods on other nodes decide whether it still fits
	}
	m.found = new(newSnapshot(c, r))
	for _, a := range assignments {
		m.found.add(a.node)
	}
	m.lost = sets.New[int32]()
	m.changes.skipToEnd(c)
}

// stillFits reports whether the minimum was found to fit, and the nodes that it took have as much room now.
func (m *Memo) stillFits(c *Capacity, r *Request) bool {
	found := m.found
	if found == nil || found.capacity != c || found.request != r || len(found.nodes) == 0 || !found.isComparable() {
		return false
	}
	changed, complete := m.changes.read(c)
	if !complete {
		changed = slices.Collect(maps.Keys(found.nodes))
	}
	for _, node := range changed {
		m.lost.Delete(node)
		if found.hasLost(node) {
			m.lost.Insert(node)
		}
	}
	return len(m.lost) == 0
}

// findMinimum is [Search.Fits], and also returns where the minimum fits.
func (s *Search) findMinimum() (assignments []assignment, fits bool) {
	minimum := s.request.min
	attempt := func(place func() bool) {
		s.try(func() {
			fits = place()
			assignments = slices.Clone(s.assignments)
		})
	}
	for d := range s.candidates(minimum, Domain{}, s.layout.gangLevel) {
		attempt(func() bool { return s.placeIn(minimum, d) })
		if fits {
			return assignments, true
		}
	}
	if s.gaveUp { // placing searches narrower domains too, each with steps of its own
		attempt(func() bool { return s.place(minimum) })
	}
	return assignments, fits
}
