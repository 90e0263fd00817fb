package placement

import (
	"iter"
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// backtrackCost is what the search for groups' domains spends on each dead end.
const backtrackCost = 50

// groups are a form's: sets of its parts that must each lie in one domain of a label.
type groups struct {
	labels []string // by group
	cells  []cell
}

// cell is the parts that are in just the same groups.
type cell struct{ groups, parts []int }

// groupsOf numbers a gang's groups, since their names make no difference. It returns nil if there are none.
func groupsOf(roles []model.Role) (labels []string, byRole [][]int) {
	var numbers map[model.Group]int
	for i := range roles {
		for _, group := range roles[i].Groups {
			if numbers == nil {
				numbers, byRole = map[model.Group]int{}, make([][]int, len(roles))
			}
			if _, known := numbers[group]; !known {
				numbers[group], labels = len(labels), append(labels, group.Label)
			}
			byRole[i] = append(byRole[i], numbers[group])
		}
	}
	return labels, byRole
}

func appendGroups(key []byte, labels []string, in []int) []byte {
	for _, group := range in {
		key = append(strconv.AppendInt(append(key, '@'), int64(group), 10), labels[group]...)
	}
	return key
}

// cellOf finds the cell of the members that are in these groups, or adds it.
func (g *groups) cellOf(in []int) int {
	i := slices.IndexFunc(g.cells, func(c cell) bool { return slices.Equal(c.groups, in) })
	if i < 0 {
		i, g.cells = len(g.cells), append(g.cells, cell{groups: in})
	}
	return i
}

func (g *groups) distinctLabels() []string {
	return slices.Compact(slices.Sorted(slices.Values(g.labels)))
}

// grouping is a search for a domain for each group.
type grouping struct {
	*trial
	counts []int
	scope  domain
	homes  map[int]domain // by group
}

// inGroups puts members in a domain, and each group in the tightest place for it there.
func (t *trial) inGroups(counts []int, d domain) bool {
	return (&grouping{t, counts, d, map[int]domain{}}).place(0)
}

// place puts the ith cell and all that follow it, or nothing.
func (g *grouping) place(i int) bool {
	if i == len(g.form.cells) {
		return true
	}
	c := &g.form.cells[i]
	counts := g.only(func(other *cell) bool { return other == c })
	if slices.Max(counts) == 0 {
		return g.place(i + 1)
	}
	d, homeless, ok := g.confine(c)
	if !ok {
		return false
	} else if homeless >= 0 {
		return g.settle(i, homeless, d)
	}
	keep := len(g.picks)
	if g.roomFor(counts, d) && g.together(counts, d) {
		g.grouped = max(g.grouped, len(g.homes))
		if g.place(i + 1) {
			return true
		}
	}
	g.undo(keep)
	g.budget -= backtrackCost
	return false
}

// settle tries each domain for one of the ith cell's groups, until the budget ends.
func (g *grouping) settle(i, group int, d domain) bool {
	defer delete(g.homes, group)
	for home := range g.homesFor(group, d) {
		g.homes[group] = home
		if g.place(i) {
			return true
		} else if g.budget < 0 {
			g.gaveUp = true
			break
		}
	}
	return false
}

// only is the counts of the matching cells' parts, and 0 for the rest.
func (g *grouping) only(match func(*cell) bool) []int {
	counts := make([]int, len(g.counts))
	for i := range g.form.cells {
		if c := &g.form.cells[i]; match(c) {
			for _, part := range c.parts {
				counts[part] = g.counts[part]
			}
		}
	}
	return counts
}

// confine is where the homes so far leave a cell, if anywhere, and its first group that has none, or -1.
func (g *grouping) confine(c *cell) (d domain, homeless int, ok bool) {
	d, homeless = g.scope, -1
	for _, group := range slices.Backward(c.groups) {
		home, settled := g.homes[group]
		if !settled {
			homeless = group
			continue
		}
		if home.level > d.level {
			d, home = home, d
		}
		if g.layout.above(d, home.level) != home {
			return d, homeless, false
		}
	}
	return d, homeless, true
}

func (g *grouping) homesFor(group int, d domain) iter.Seq[domain] {
	level := slices.IndexFunc(g.layout.levels, func(l level) bool { return l.label == g.form.labels[group] })
	if level > d.level {
		return g.candidates(g.only(func(c *cell) bool { return slices.Contains(c.groups, group) }), d, level)
	} else if home := g.layout.above(d, level); g.layout.levels[level].labelled[home.index] {
		return slices.Values([]domain{home})
	}
	return slices.Values([]domain{})
}

// above is the domain of a level that d lies in.
func (l *tree) above(d domain, level int) domain {
	first, _ := l.span(d)
	return domain{level, int(l.levels[level].of[first])}
}
