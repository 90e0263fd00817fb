package fit

import (
	"slices"
)

// placeSegments is a placeFunc that puts each segment in turn in the tightest place for it.
// That cannot go wrong if the members are alike. If they are not, it goes on to an exhaustive search.
func (s *Search) placeSegments(counts Counts, d Domain) bool {
	segments, stepsLeft := s.cutIntoSegments(counts), s.stepsLeft
	placed := s.allOrNothing(func() bool {
		for _, segment := range segments {
			placed := s.placeInTightest(segment, d, s.layout.segmentLevel, s.packInSegmentDomain)
			if !placed {
				return false
			}
		}
		return true
	})
	if placed {
		return true
	}
	s.stepsLeft = stepsLeft
	if len(counts) == 1 {
		return false
	}
	return s.placeSegmentsExhaustively(segments, d)
}

// cutIntoSegments cuts the members into segments, in rank order.
func (s *Search) cutIntoSegments(counts Counts) (segments []Counts) {
	left := slices.Clone(counts)
	spaceInLast := 0
	for _, role := range s.request.roles {
		for members := min(role.count, left[role.part]); members > 0; {
			if spaceInLast == 0 {
				segments = append(segments, make(Counts, len(counts)))
				spaceInLast = s.segmentSize
			}
			taken := min(members, spaceInLast)
			segments[len(segments)-1][role.part] += taken
			left[role.part] -= taken
			members -= taken
			spaceInLast -= taken
		}
	}
	return segments
}

// isWithinSegmentDomain reports whether all nodes of d share a value of the segments' label.
func (s *Search) isWithinSegmentDomain(d Domain) bool {
	return d.level >= s.layout.segmentLevel && s.layout.domain(s.layout.ancestor(d, s.layout.segmentLevel)).labelled
}

func (s *Search) packInSegmentDomain(counts Counts, d Domain) bool {
	if !s.isWithinSegmentDomain(d) {
		return false
	}
	return s.pack(counts, d)
}

// roomInWholeSegments is how many members of a request with one part a domain has room for, counting only whole segments.
func (s *Search) roomInWholeSegments(d Domain) (members int) {
	level := max(s.layout.segmentLevel, d.level)
	room := s.indexes[0].sync().room[level]
	for inner := range s.layout.inside(d, level) {
		members += room[inner.index] - room[inner.index]%s.segmentSize
	}
	return members
}

// segmentSearch is a search of every way to share segments out among domains.
type segmentSearch struct {
	*Search
	segments []Counts
	domains  []Domain
	// chosen is a position in domains, by segment.
	chosen []int
	// loads adds up the segments that each domain has been chosen for, by position in domains.
	loads map[int]Counts
}

func (s *Search) placeSegmentsExhaustively(segments []Counts, scope Domain) bool {
	search := segmentSearch{
		Search:   s,
		segments: segments,
		domains:  slices.Collect(s.layout.inside(scope, s.layout.segmentLevel)),
		chosen:   make([]int, len(segments)),
		loads:    map[int]Counts{},
	}
	found := search.chooseDomains(0)
	if !found {
		s.gaveUp = s.gaveUp || s.stepsLeft < 0
		return false
	}
	return s.allOrNothing(search.assignChosen)
}

// chooseDomains chooses a domain for segments[i] and all that follow it, until the steps run out. It assigns nothing.
func (s *segmentSearch) chooseDomains(i int) bool {
	if i == len(s.segments) {
		return true
	}
	first := 0
	if i > 0 && slices.Equal(s.segments[i], s.segments[i-1]) {
		first = s.chosen[i-1] // equal segments have been tried in the other order
	}
	for position := first; position < len(s.domains) && s.stepsLeft >= 0; position++ {
		s.chosen[i] = position
		s.addLoad(position, s.segments[i], 1)
		found := s.tryLoad(position)
		if found {
			found = s.chooseDomains(i + 1)
		}
		if found {
			return true
		}
		s.addLoad(position, s.segments[i], -1)
	}
	return false
}

func (s *segmentSearch) addLoad(position int, segment Counts, sign int) {
	if s.loads[position] == nil {
		s.loads[position] = make(Counts, len(segment))
	}
	for part, count := range segment {
		s.loads[position][part] += sign * count
	}
}

// tryLoad reports whether a domain holds all the segments that it has been chosen for. It spends a step for each node used.
func (s *segmentSearch) tryLoad(position int) (fits bool) {
	load, d := s.loads[position], s.domains[position]
	if !s.hasRoomForEach(load, d) {
		s.stepsLeft--
		return false
	}
	before := len(s.assignments)
	s.try(func() {
		fits = s.packInSegmentDomain(load, d)
		s.stepsLeft -= 1 + len(s.assignments) - before
	})
	return fits
}

// assignChosen packs each domain with all of its segments at once.
// It then lists the assignments segment by segment, because ranks are dealt in that order.
func (s *segmentSearch) assignChosen() bool {
	type domainPart struct{ position, part int }
	nodes := map[domainPart][]int32{}
	start := len(s.assignments)
	for _, position := range slices.Compact(slices.Sorted(slices.Values(s.chosen))) {
		first := len(s.assignments)
		s.stepsLeft = maxSteps
		packed := s.pack(s.loads[position], s.domains[position])
		if !packed {
			return false
		}
		for _, a := range s.assignments[first:] {
			key := domainPart{position, a.part}
			nodes[key] = append(nodes[key], slices.Repeat([]int32{a.node}, a.count)...)
		}
	}
	s.assignments = s.assignments[:start]
	for i, segment := range s.segments {
		for part, count := range segment {
			key := domainPart{s.chosen[i], part}
			for _, node := range nodes[key][:count] {
				s.assignments = append(s.assignments, assignment{part, node, 1})
			}
			nodes[key] = nodes[key][count:]
		}
	}
	return true
}
