package fit

import (
	"iter"
	"slices"
)

const (
	// maxSteps bounds the steps spent on one level's domains when members of mixed sizes
	// do not fit at the first try. Packing them is NP-hard.
	maxSteps = 20_000
	// maxQuickSteps is the bound for a question that is asked once for each possible victim.
	maxQuickSteps = maxSteps / 100
)

// Search looks for room for one request in one capacity. It sees later bookings, so a caller
// can ask again cheaply after each. It is valid until a node changes.
type Search struct {
	capacity *Capacity
	request  *Request
	layout   layout
	// indexes is by part.
	indexes []*roomIndex
	// firstIndex is the storage of indexes for a request of one part, which saves an allocation.
	firstIndex [1]*roomIndex
	// rooms is by part. It is nil unless the search is sparing scarce resources.
	rooms []rooms
	// assignments are what the search has booked so far. It books only inside Try.
	assignments []assignment
	// segmentSize is the size of the segments that are being kept together, or 0.
	segmentSize int
	stepsLeft   int
	// gaveUp says that the steps have run out at least once.
	gaveUp bool
	// mostGroups is the largest number of groups for which room has been found.
	mostGroups int
}

// Search begins a search for a request.
func (c *Capacity) Search(r *Request) *Search {
	r.refresh()
	s := &Search{capacity: c, request: r, layout: r.layout, stepsLeft: maxSteps}
	s.indexes = s.firstIndex[:0]
	for _, shape := range r.shapes {
		s.indexes = append(s.indexes, c.index(shape, r.layout.tree))
	}
	if r.rule.Required != "" {
		s.segmentSize = r.rule.Segment
	}
	return s
}

// Fits reports whether the request's minimum fits.
func (s *Search) Fits() bool {
	r := s.request
	if r.isBlocked() {
		return false
	}
	if r.isUniform() && s.segmentSize == 0 {
		return s.indexes[0].anyDomainHolds(s.layout.gangLevel, r.minMembers)
	}
	s.stepsLeft = maxSteps
	for d := range s.candidates(r.min, Domain{}, s.layout.gangLevel) {
		if s.fitsIn(d) {
			return true
		}
	}
	return false
}

// FitsIn reports whether the request's minimum fits in one domain. For mixed members, it gives up sooner than [Search.Fits].
func (s *Search) FitsIn(d Domain) bool {
	s.stepsLeft = maxQuickSteps
	return s.fitsIn(d)
}

func (s *Search) fitsIn(d Domain) (fits bool) {
	r := s.request
	if !s.hasRoomForEach(r.min, d) {
		return false
	}
	if r.isUniform() && s.segmentSize == 0 {
		return true
	}
	if r.isUniform() && r.shapes[0].onePer == nil {
		return s.roomInWholeSegments(d) >= r.minMembers
	}
	s.try(func() { fits = s.placeIn(r.min, d) })
	return fits
}

// RoomOn adds up how many members of each part a node has room for, taking each part alone.
func (s *Search) RoomOn(n *Node) (room int) {
	for _, shape := range s.request.shapes {
		room += s.capacity.roomOn(shape, n.index)
	}
	return room
}

// Levels yields the levels of domains within which the whole gang may lie, the preferred one first.
func (s *Search) Levels() iter.Seq[int] {
	return func(yield func(int) bool) {
		for level := s.layout.clusterLevel; level >= s.layout.gangLevel; level-- {
			if !yield(level) {
				return
			}
		}
	}
}

// Domains yields the domains of a level, in the order of their nodes.
func (s *Search) Domains(level int) iter.Seq[Domain] { return s.layout.inside(Domain{}, level) }

// AppendAffectedDomains appends the domains of a level in which the request may gain room if a member goes:
// the domain of its node, and those that its Pod keeps the request out of. A domain may be repeated.
func (s *Search) AppendAffectedDomains(domains []Domain, m Member, level int) []Domain {
	add := func(node int32) {
		if s.layout.contains(node) {
			domains = append(domains, s.layout.around(node, level))
		}
	}
	add(m.Node.index)
	for _, rule := range m.Shape.countedBy {
		domain := rule.domains.of[m.Node.index]
		if domain == noDomain || !s.request.avoidsRule(rule) {
			continue
		}
		for _, node := range rule.domains.ready[domain] {
			add(node)
		}
	}
	return domains
}

// assign books members of a part on a node.
func (s *Search) assign(part int, node int32, count int) {
	s.capacity.book(booking{s.capacity.pool.nodes[node], &s.request.shapes[part].footprint, count})
	s.assignments = append(s.assignments, assignment{part, node, count})
}

// try is [Capacity.Try], and also drops the assignments that the hypothesis makes.
func (s *Search) try(hypothesis func()) {
	assigned := len(s.assignments)
	s.capacity.Try(hypothesis)
	s.assignments = s.assignments[:assigned]
}

// allOrNothing keeps the assignments of a step if it succeeds, and backtracks if it fails. It is for use inside Try.
func (s *Search) allOrNothing(step func() bool) bool {
	assigned, start := len(s.assignments), s.capacity.savepoint()
	succeeded := step()
	if !succeeded {
		s.capacity.rollBack(start)
		s.assignments = s.assignments[:assigned]
	}
	return succeeded
}

// A placeFunc assigns members within a domain, and reports whether all of them found room. If not, it assigns none.
type placeFunc func(counts Counts, d Domain) bool

// place assigns the minimum, with as many extras as fit, up to want. The search must have no assignments yet.
func (s *Search) place(want Counts) bool {
	start := s.capacity.savepoint()
	placed := s.placeTightly(want)
	if placed {
		s.spareScarceResources(start)
	}
	return placed
}

// placeTightly assigns the minimum to the tightest domain that holds it, with as many extras as fit, up to want.
func (s *Search) placeTightly(want Counts) bool {
	if s.request.isBlocked() {
		return false
	}
	segmentsArePreferred := s.segmentSize == 0 && s.request.rule.Segment > 0
	if segmentsArePreferred {
		s.segmentSize = s.request.rule.Segment
		placed := s.placeWithExtras(want)
		s.segmentSize = 0
		if placed {
			return true
		}
	}
	return s.placeWithExtras(want)
}

func (s *Search) placeWithExtras(want Counts) bool {
	minimum := s.request.min
	if slices.Equal(want, minimum) {
		return s.placeInTightest(minimum, Domain{}, s.layout.gangLevel, s.placeIn)
	}
	placedAll := s.placeInTightest(want, Domain{}, s.layout.clusterLevel, s.placeIn)
	if placedAll {
		return true
	}
	// Not every extra fits in one cluster, so the roomiest domain is best. The minimum spans clusters only if it must.
	for level := range s.Levels() {
		for _, d := range slices.Backward(slices.Collect(s.candidates(minimum, Domain{}, level))) {
			placed := s.placeIn(minimum, d)
			if placed {
				s.addExtras(want, d)
				return true
			}
		}
	}
	return false
}

// placeInTightest tries the domains inside scope, from the narrowest level up to the level widest, until one succeeds.
// While the search is sparing scarce resources, it tries those with the least waste before that.
func (s *Search) placeInTightest(counts Counts, scope Domain, widest int, place placeFunc) bool {
	narrowest := s.layout.narrowestLevel()
	isLoneMember := s.request.minMembers == 1 && slices.Equal(counts, s.request.min) && s.segmentSize == 0
	if isLoneMember { // it shares every label with itself, and simply wants the fullest node
		narrowest, widest = scope.level, scope.level
	}
	if s.isSparing() {
		placed := s.placeWithLeastWaste(counts, scope, narrowest, widest, place)
		if placed {
			return true
		}
	}
	for level := narrowest; level >= widest; level-- {
		s.stepsLeft = maxSteps
		for d := range s.candidates(counts, scope, level) {
			placed := place(counts, d)
			if placed {
				return true
			}
		}
	}
	return false
}

// placeIn is a placeFunc that keeps each group or segment together.
func (s *Search) placeIn(counts Counts, d Domain) bool {
	if s.request.groupLabels != nil {
		return s.placeGroups(counts, d)
	}
	if s.segmentSize == 0 || s.isWithinSegmentDomain(d) {
		return s.pack(counts, d)
	}
	if d.level >= s.layout.segmentLevel {
		return false // its nodes lack the segments' label
	}
	return s.placeSegments(counts, d)
}

// addExtras adds members beyond the minimum, in whole segments if there are any.
func (s *Search) addExtras(want Counts, d Domain) {
	if s.request.groupLabels != nil {
		return // a gang with groups has all of its extras or none
	}
	for part := range want {
		extras := want[part] - s.request.min[part]
		if s.segmentSize == 0 && !s.request.hasSpread {
			s.fill(part, d, min(extras, s.indexes[part].in(d)))
		} else {
			s.addExtrasInSteps(part, extras, d)
		}
	}
}

func (s *Search) addExtrasInSteps(part, extras int, d Domain) {
	step := make(Counts, len(s.indexes))
	step[part] = max(s.segmentSize, 1)
	for ; extras >= step[part] && s.hasRoomForEach(step, d); extras -= step[part] {
		placed := s.placeIn(step, d)
		if !placed {
			return
		}
	}
}

// hasRoomForEach reports whether a domain has room for each part, taken alone.
func (s *Search) hasRoomForEach(counts Counts, d Domain) bool {
	for part, index := range s.indexes {
		if counts[part] > 0 && index.in(d) < counts[part] {
			return false
		}
	}
	return true
}
