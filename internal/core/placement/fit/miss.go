package fit

import "k8s.io/apimachinery/pkg/util/sets"

// Miss remembers that a request did not fit, so that the search is not made again until something
// changes that could help. The zero value remembers nothing. A copy keeps what the original had recorded.
type Miss struct {
	capacity *Capacity
	request  *Request
	// failed is nil as long as counts of room have explained every failure.
	failed *failedSearch
}

// Record says that a search for the request's minimum has just failed. It may be called inside [Capacity.Try].
func (m *Miss) Record(c *Capacity, r *Request) {
	if m.capacity != c || m.request != r {
		*m = Miss{capacity: c, request: r}
	}
	// An earlier snapshot is kept otherwise, since the capacity may come back to it.
	if !r.IsCounted() && c.MayFit(r) {
		m.failed = newFailedSearch(c, r)
	}
}

// Stands reports whether the recorded request would still not be found to fit in the recorded capacity.
// It visits only the nodes that have changed since it last looked. It may be called inside [Capacity.Try].
func (m *Miss) Stands(c *Capacity, r *Request) bool {
	if m.capacity != c || m.request != r {
		return false
	}
	if c.Lacks(r) {
		return true
	}
	s := c.Search(r)
	if m.failed != nil {
		stands := m.failed.stands(s)
		if stands {
			return true
		}
	}
	return !s.hasRoomSomewhere()
}

// MayFit is false if counts of room show that a request's minimum does not fit. It searches for nothing.
func (c *Capacity) MayFit(r *Request) bool { return !c.Lacks(r) && c.Search(r).hasRoomSomewhere() }

// IsCounted reports whether the room index alone says if the request fits.
func (r *Request) IsCounted() bool {
	return r.isUniform() && (r.rule.Required == "" || r.rule.Segment == 0)
}

// hasRoomSomewhere reports whether some domain that may hold the gang has room for each part, taken alone.
func (s *Search) hasRoomSomewhere() bool {
	r := s.request
	if r.isBlocked() {
		return false
	}
	for part, index := range s.indexes {
		if !index.anyDomainHolds(s.layout.gangLevel, r.min[part]) {
			return false
		}
	}
	if !r.IsMixed() {
		return true
	}
	for range s.candidates(r.min, Domain{}, s.layout.gangLevel) {
		return true
	}
	return false
}

// failedSearch is the room in which a search failed, and the nodes that have more now.
// The snapshot never moves, so a booking that comes and goes leaves no trace.
type failedSearch struct {
	snapshot
	skew []spreadSnapshot
	// bookings follows the capacity's log, and affinities has the revision of each affinity's log that has been read.
	bookings   logReader
	affinities map[*podRule]int
	// layout is what the domains below belong to.
	layout layout
	// better has the nodes with more room than in the snapshot and their domains, and betterIn counts them by domain.
	better   map[int32]Domain
	betterIn map[Domain]int
	// recounted has the nodes that a spread constraint counts differently than it did.
	recounted sets.Set[int32]
}

func newFailedSearch(c *Capacity, r *Request) *failedSearch {
	f := &failedSearch{
		snapshot:   newSnapshot(c, r),
		affinities: map[*podRule]int{},
		layout:     r.layout,
		better:     map[int32]Domain{},
		betterIn:   map[Domain]int{},
		recounted:  sets.New[int32](),
	}
	// The other domains count as full. More room there matters only once it is enough for each part.
	for d := range c.Search(r).candidates(r.min, Domain{}, r.layout.gangLevel) {
		for _, node := range r.layout.nodesIn(d) {
			f.add(node)
		}
	}
	f.bookings.skipToEnd(c)
	if c.isEmptyPool() { // it meets every affinity and spread constraint
		return f
	}
	f.skew = c.snapshotSpreads(r)
	for _, shape := range r.shapes {
		if !shape.hasAffinity() {
			continue
		}
		for _, rule := range shape.constraints.requires {
			f.affinities[rule] = rule.matches.changes.revision()
		}
	}
	return f
}

func (f *failedSearch) stands(s *Search) bool {
	if !f.isComparable() {
		return false
	}
	f.catchUp()
	if len(f.recounted) > 0 {
		return false
	}
	for d := range f.betterIn {
		if s.hasRoomForEach(f.request.min, d) {
			return false
		}
	}
	return true
}

func (f *failedSearch) catchUp() {
	changed, complete := f.bookings.read(f.capacity)
	for rule, seen := range f.affinities {
		nodes, reachesBack := rule.matches.changes.since(seen)
		changed, complete = append(changed, nodes...), complete && reachesBack
		f.affinities[rule] = rule.matches.changes.revision()
	}
	nodes := len(f.capacity.pool.nodes)
	if complete && len(changed) <= nodes && f.layout == f.request.layout {
		for _, node := range changed {
			f.compare(node)
		}
		return
	}
	f.layout = f.request.layout
	for node := range int32(nodes) {
		f.compare(node)
	}
}

func (f *failedSearch) compare(node int32) {
	if d, was := f.better[node]; was {
		delete(f.better, node)
		addCount(f.betterIn, d, -1)
	}
	if f.hasGained(node) {
		d := f.layout.around(node, f.layout.gangLevel)
		f.better[node] = d
		addCount(f.betterIn, d, 1)
	}
	f.recounted.Delete(node)
	for _, spread := range f.skew {
		if spread.differsOn(f.capacity, node) {
			f.recounted.Insert(node)
		}
	}
}
