package selection

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// spareSteps, divided by the number of roles, is how many selections a search may try beyond two for each role.
// Each costs a pass over the roles.
const spareSteps = 4096

// Role is what the search needs to know of a role.
type Role struct {
	// Kind is the same for roles whose Pods could stand in for one another.
	Kind int
	Size float64
}

// Selector searches one choice.
type Selector struct {
	roles int
	// inOrder has the options in order of preference. In smallestFirst they are in the order that is likeliest to fit.
	inOrder, smallestFirst option
}

// option is a group, or the Pods of one role.
type option struct {
	// min and options are a group's.
	min     int
	options []option
	// role is that of the Pods. count is their number, and is 1 for a group.
	role, count int
	// kind is the same for options that are interchangeable, and size is that of one Pod or of a group's smallest minimum.
	kind string
	size float64
}

func (o *option) isGroup() bool { return o.options != nil }

// New returns a selector for a choice among the roles.
func New(choice *model.Choice, roles []Role) *Selector {
	root := newGroup(choice, roles)
	return &Selector{roles: len(roles), inOrder: root, smallestFirst: sortedBySize(root)}
}

func newGroup(choice *model.Choice, roles []Role) option {
	group := option{min: choice.Min, count: 1, options: []option{}}
	for i := range choice.Groups {
		group.options = append(group.options, newGroup(&choice.Groups[i], roles))
	}
	for _, pods := range choice.Pods {
		role := roles[pods.Role]
		group.options = append(group.options, option{role: pods.Role, count: pods.Count, kind: fmt.Sprint(role.Kind), size: role.Size})
	}
	group.kind = fmt.Sprint(group.min, "(")
	needed := group.min
	for _, o := range sortedBySize(group).options {
		group.kind += fmt.Sprint(o.count, "x", o.kind, " ")
		group.size += o.size * float64(min(o.count, needed))
		needed = max(needed-o.count, 0)
	}
	group.kind += ")"
	return group
}

func sortedBySize(group option) option {
	group.options = slices.Clone(group.options)
	for i, o := range group.options {
		group.options[i] = sortedBySize(o)
	}
	slices.SortStableFunc(group.options, func(a, b option) int { return cmp.Compare(a.size, b.size) })
	return group
}

// HasAlternatives is false if all selections ask for the same, so that if one does not fit, none does.
func (s *Selector) HasAlternatives() bool { return hasAlternatives(s.inOrder) }

func hasAlternatives(group option) bool {
	differs := func(o option) bool { return o.kind != group.options[0].kind }
	return (countOf(group.options) > group.min && slices.ContainsFunc(group.options, differs)) || slices.ContainsFunc(group.options, hasAlternatives)
}

func countOf(options []option) (count int) {
	for i := range options {
		count += options[i].count
	}
	return count
}

// Minimum returns a selection that fits, or nil.
func (s *Selector) Minimum(fits func(counts []int) bool) []int {
	for _, root := range []option{s.inOrder, s.smallestFirst} {
		attempt := s.newSearch(fits)
		found := attempt.take(root.options, root.min, attempt.fitsSoFar)
		if found {
			return attempt.counts
		}
		if attempt.stepsLeft > 0 {
			break // every selection has been tried
		}
	}
	return nil
}

// Fullest adds to a selection each further group and Pod that fits, in order of preference.
func (s *Selector) Fullest(minimum []int, fits func(counts []int) bool) []int {
	attempt := s.newSearch(fits)
	copy(attempt.counts, minimum)
	attempt.addAll(s.inOrder)
	return attempt.counts
}

func (s *Selector) newSearch(fits func([]int) bool) *search {
	return &search{fits: fits, counts: make([]int, s.roles), stepsLeft: 2*s.roles + spareSteps/s.roles}
}
