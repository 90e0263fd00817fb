package fit

import (
	"iter"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// stepsPerDeadEnd is what the search for the groups' domains spends each time that it backtracks.
const stepsPerDeadEnd = 50

// groups numbers a gang's groups, since their names make no difference. Both lists are nil if there are no groups.
type groups struct {
	// labels is by group.
	labels []string
	byRole [][]int
}

func groupsOf(roles []model.Role) (g groups) {
	var numbers map[model.Group]int
	for i := range roles {
		for _, group := range roles[i].Groups {
			if numbers == nil {
				numbers = map[model.Group]int{}
				g.byRole = make([][]int, len(roles))
			}
			if _, known := numbers[group]; !known {
				numbers[group] = len(g.labels)
				g.labels = append(g.labels, group.Label)
			}
			g.byRole[i] = append(g.byRole[i], numbers[group])
		}
	}
	return g
}

func (g groups) of(role int) []int {
	if g.byRole == nil {
		return nil
	}
	return g.byRole[role]
}

// cell is the parts of a request that are in exactly the same groups.
type cell struct{ groups, parts []int }

// cellOf finds or adds the cell of the members that are in these groups.
func (r *Request) cellOf(groups []int) int {
	if i := slices.IndexFunc(r.cells, func(c cell) bool { return slices.Equal(c.groups, groups) }); i >= 0 {
		return i
	}
	r.cells = append(r.cells, cell{groups: groups})
	return len(r.cells) - 1
}

// putUngroupedCellLast lets the members with the most choice be placed last.
func (r *Request) putUngroupedCellLast() {
	if i := slices.IndexFunc(r.cells, func(c cell) bool { return c.groups == nil }); i >= 0 {
		ungrouped := r.cells[i]
		r.cells = append(slices.Delete(r.cells, i, i+1), ungrouped)
	}
}

func (r *Request) distinctGroupLabels() []string {
	labels := slices.Clone(r.groupLabels)
	slices.Sort(labels)
	return slices.Compact(labels)
}

// groupSearch is a search for a domain for each group.
type groupSearch struct {
	*Search
	counts Counts
	scope  Domain
	// chosen has the domain of each group that has been given one.
	chosen map[int]Domain
	// packsLast says that no cell is packed until each group has its domain.
	packsLast bool
}

// placeGroups is a placeFunc that puts each group in the tightest place for it.
func (s *Search) placeGroups(counts Counts, d Domain) bool {
	g := groupSearch{Search: s, counts: counts, scope: d, chosen: map[int]Domain{}}
	placed := g.placeCells(0)
	if placed || !g.packingMayMatter() {
		return placed
	}
	// A cell that was packed for itself may have taken the one node that a later cell can use.
	g.packsLast = true
	return g.placeCells(0)
}

// packingMayMatter is false if all members are alike and keep to the same labels, so that it is the same which nodes a cell takes.
func (g *groupSearch) packingMayMatter() bool {
	r := g.request
	if g.stepsLeft < 0 || r.hasSpread || len(r.cells) == 1 {
		return false
	}
	isOtherShape := func(shape *Shape) bool { return shape != r.shapes[0] }
	return slices.ContainsFunc(r.shapes, isOtherShape) || len(r.distinctGroupLabels()) > 1
}

// packAllCells packs every part together, each within the domains of its groups.
func (g *groupSearch) packAllCells() bool {
	within := make([]Domain, len(g.counts))
	for i := range g.request.cells {
		c := &g.request.cells[i]
		for _, part := range c.parts {
			within[part], _ = g.domainLeftFor(c)
		}
	}
	g.stepsLeft -= stepsPerDeadEnd
	parts := leastRoomFirst(g.counts, func(part int) int { return g.indexes[part].in(within[part]) })
	return g.packExhaustively(g.counts, parts, g.scope, within)
}

// placeCells places cells[i] and all that follow it, or nothing.
func (g *groupSearch) placeCells(i int) bool {
	if i == len(g.request.cells) {
		return !g.packsLast || g.packAllCells()
	}
	c := &g.request.cells[i]
	counts := g.countsOf(func(other *cell) bool { return other == c })
	if slices.Max(counts) == 0 {
		return g.placeCells(i + 1)
	}
	d, possible := g.domainLeftFor(c)
	if !possible {
		return false
	}
	for _, group := range c.groups {
		if _, hasDomain := g.chosen[group]; !hasDomain {
			return g.chooseDomain(i, group, d)
		}
	}
	placed := g.allOrNothing(func() bool { return g.placeCellsFrom(i, counts, d) })
	if !placed {
		g.stepsLeft -= stepsPerDeadEnd
	}
	return placed
}

// placeCellsFrom packs cells[i], whose members are counts, into d, and goes on to the cells that follow.
func (g *groupSearch) placeCellsFrom(i int, counts Counts, d Domain) bool {
	if !g.hasRoomForEach(counts, d) {
		return false
	}
	if g.packsLast {
		return g.placeCells(i + 1)
	}
	packed := g.pack(counts, d)
	if !packed {
		return false
	}
	g.mostGroups = max(g.mostGroups, len(g.chosen))
	return g.placeCells(i + 1)
}

// chooseDomain tries each domain for one of the groups of cells[i], until the steps run out.
func (g *groupSearch) chooseDomain(i, group int, within Domain) bool {
	defer delete(g.chosen, group)
	for d := range g.domainsFor(group, within) {
		g.chosen[group] = d
		placed := g.placeCells(i)
		if placed {
			return true
		}
		if g.stepsLeft < 0 {
			g.gaveUp = true
			break
		}
	}
	return false
}

// countsOf has the counts of the parts in the matching cells, and 0 for the other parts.
func (g *groupSearch) countsOf(matches func(*cell) bool) Counts {
	counts := make(Counts, len(g.counts))
	for i := range g.request.cells {
		if c := &g.request.cells[i]; matches(c) {
			for _, part := range c.parts {
				counts[part] = g.counts[part]
			}
		}
	}
	return counts
}

// domainLeftFor intersects the scope with the domains chosen for a cell's groups. It returns false if nothing is left.
func (g *groupSearch) domainLeftFor(c *cell) (Domain, bool) {
	narrow := g.scope
	for _, group := range c.groups {
		wide, hasDomain := g.chosen[group]
		if !hasDomain {
			continue
		}
		if wide.level > narrow.level {
			narrow, wide = wide, narrow
		}
		if g.layout.ancestor(narrow, wide.level) != wide {
			return narrow, false
		}
	}
	return narrow, true
}

func (g *groupSearch) domainsFor(group int, within Domain) iter.Seq[Domain] {
	groupLevel := slices.IndexFunc(g.layout.levels, func(l level) bool { return l.label == g.request.groupLabels[group] })
	if groupLevel > within.level {
		counts := g.countsOf(func(c *cell) bool { return slices.Contains(c.groups, group) })
		candidates := g.candidates(counts, within, groupLevel)
		if g.isSparing() {
			return slices.Values(g.leastWasteFirst(counts, slices.Collect(candidates)))
		}
		return candidates
	}
	var domains []Domain
	if d := g.layout.ancestor(within, groupLevel); g.layout.domain(d).labelled {
		domains = append(domains, d)
	}
	return slices.Values(domains)
}
