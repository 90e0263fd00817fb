package selection

import (
	"slices"
	"sort"
)

// search builds a selection, and backtracks.
type search struct {
	fits      func(counts []int) bool
	counts    []int
	stepsLeft int
}

func (s *search) fitsSoFar() bool { return s.fits(s.counts) }

// take selects that many of the options, such that rest then succeeds. If it fails, it leaves the selection as it was.
func (s *search) take(options []option, needed int, rest func() bool) bool {
	if needed == 0 {
		return rest()
	}
	if countOf(options) < needed || s.stepsLeft <= 0 {
		return false
	}
	first, later := options[0], options[1:]
	// Once an option is passed over, taking a later one like it would only repeat what has failed.
	unlike := slices.DeleteFunc(slices.Clone(later), func(o option) bool { return o.kind == first.kind })
	if first.isGroup() {
		taken := s.take(first.options, first.min, func() bool { return s.take(later, needed-1, rest) })
		return taken || s.take(unlike, needed, rest)
	}
	for count := s.mostThatFit(first.role, min(first.count, needed)); count > 0 && s.stepsLeft > 0; count-- {
		next := unlike
		if count == first.count {
			next = later
		}
		s.counts[first.role] = count
		taken := s.take(next, needed-count, rest)
		if taken {
			return true
		}
		s.counts[first.role] = 0
	}
	return s.take(unlike, needed, rest)
}

// mostThatFit returns how many more Pods of a role fit, up to a limit.
func (s *search) mostThatFit(role, limit int) int {
	s.stepsLeft--
	before := s.counts[role]
	defer func() { s.counts[role] = before }()
	fitsWith := func(more int) bool {
		s.counts[role] = before + more
		return s.fitsSoFar()
	}
	if limit == 0 || fitsWith(limit) {
		return limit
	}
	return sort.Search(limit-1, func(more int) bool { return !fitsWith(more + 1) })
}

func (s *search) isSelected(o option) bool {
	if o.isGroup() {
		return slices.ContainsFunc(o.options, s.isSelected)
	}
	return s.counts[o.role] > 0
}

// addAll adds what fits of a selected group's further options, in their order.
func (s *search) addAll(group option) {
	for _, o := range group.options {
		if !o.isGroup() {
			more := s.mostThatFit(o.role, o.count-s.counts[o.role])
			s.counts[o.role] += more
			continue
		}
		selected := s.isSelected(o)
		if !selected {
			selected = s.take(o.options, o.min, s.fitsSoFar)
		}
		if selected {
			s.addAll(o)
		}
	}
}
