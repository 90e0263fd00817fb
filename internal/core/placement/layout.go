package placement

import (
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// shelfSize bounds the nodes of a shelf, so that finding the fullest node means
// looking at each shelf and not at each node.
const shelfSize = 64

// tree arranges nodes in domains. The levels are the pool, then a label each,
// then shelves. A domain's nodes are a run of positions.
type tree struct {
	nodes    []int // by position
	position []int // by node; -1 for one without the required label
	levels   []level
}

// layout is the tree for one topology rule. Rules that follow the hierarchy share one.
type layout struct {
	*tree
	// The whole gang must lie within one domain of the level top. It lies in one
	// cluster if it does at the level single. Each segment lies within one of the
	// level segment.
	top, single, segment int
}

type level struct {
	label string
	start []int // each domain's first position, and then the end
	// A domain of nodes that lack the label is not one that members can share.
	labelled []bool
	of       []int32 // the domain, by position
}

// domain is one domain of a layout. The zero domain is the whole pool.
type domain struct{ level, index int }

func (l *tree) shelves() int { return len(l.levels) - 1 }

// deepest is the level of the smallest topology domains.
func (l *tree) deepest() int { return len(l.levels) - 2 }

// span is the run of positions in a domain.
func (l *tree) span(d domain) (from, to int) {
	return l.levels[d.level].start[d.index], l.levels[d.level].start[d.index+1]
}

// inside is the run of a level's domains that lie in d.
func (l *tree) inside(d domain, level int) (from, to int) {
	first, end := l.span(d)
	if first == end {
		return 0, 0
	}
	return int(l.levels[level].of[first]), int(l.levels[level].of[end-1]) + 1
}

// around is the domain of a level in which a node lies, or -1.
func (l *tree) around(node, level int) int {
	if node < 0 || l.position[node] < 0 {
		return -1
	}
	return int(l.levels[level].of[l.position[node]])
}

const maxLayouts = 64

type layoutKey struct {
	model.Topology
	groups string
}

// layout has a level for each of the labels of a gang's groups too.
func (inv *inventory) layout(t model.Topology, groups ...string) *layout {
	t.Segment = min(t.Segment, 1) // its size makes no difference here
	key := layoutKey{t, strings.Join(groups, " ")}
	if inv.layouts[key] == nil {
		if len(inv.layouts) >= maxLayouts {
			clear(inv.layouts)
		}
		if len(groups) > 0 {
			inv.layouts[key] = inv.arrange(inv.widestFirst(t.Required, groups), t)
		} else {
			inv.layouts[key] = inv.newLayout(t)
		}
	}
	return inv.layouts[key]
}

// widestFirst puts the labels that a gang must keep to above the hierarchy, so that it splits none of their domains.
func (inv *inventory) widestFirst(required string, groups []string) (labels []string) {
	own := slices.Concat([]string{required}, groups)
	slices.SortStableFunc(own, func(a, b string) int { return len(inv.partition(a).nodes) - len(inv.partition(b).nodes) })
	for _, label := range slices.Concat([]string{model.ClusterLabel}, own, inv.hierarchy) {
		if label != "" && !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	return labels
}

// newLayout follows the pool's hierarchy where it can. A required label that is
// not in it, or whose values recur under different parents, goes above it.
func (inv *inventory) newLayout(t model.Topology) *layout {
	labels := append([]string{model.ClusterLabel}, inv.hierarchy...)
	if t.Required == "" || slices.Contains(labels, t.Required) {
		if l := inv.arrange(labels, t); t.Required == "" || inv.nests(l, 1+slices.Index(labels, t.Required)) {
			return l
		}
	}
	labels = slices.DeleteFunc(labels, func(label string) bool { return label == t.Required })
	// Segments stay under the cluster, so that the gang as a whole can too.
	return inv.arrange(slices.Insert(labels, t.Segment, t.Required), t)
}

// nests reports whether each value of a level's label makes a single domain.
func (inv *inventory) nests(l *layout, level int) bool {
	values := map[string]bool{}
	for d := range l.levels[level].labelled {
		values[inv.value(l, domain{level, d})] = true
	}
	return len(values) == len(l.levels[level].labelled)
}

// value is that of the label which a domain's nodes share.
func (inv *inventory) value(l *layout, d domain) string {
	first, _ := l.span(d)
	value, _ := inv.nodes[l.nodes[first]].label(l.levels[d.level].label)
	return value
}

func (inv *inventory) arrange(labels []string, t model.Topology) *layout {
	required, cluster := 1+slices.Index(labels, t.Required), 1+slices.Index(labels, model.ClusterLabel)
	if t.Preferred != "" && !slices.Contains(labels, t.Preferred) {
		labels = slices.Insert(slices.Clone(labels), max(required, cluster), t.Preferred)
	}
	l := &layout{top: required}
	if t.Segment > 0 {
		l.top, l.segment = 0, required
		if required == 0 {
			l.segment = 1 + slices.Index(labels, t.Preferred)
		}
	}
	l.single = max(l.top, cluster)
	if t != (model.Topology{}) && len(labels) == 1+len(inv.hierarchy) && slices.Equal(labels[1:], inv.hierarchy) {
		if plain := inv.layout(model.Topology{}); !slices.Contains(plain.levels[required].labelled, false) {
			l.tree = plain.tree
			return l
		}
	}
	l.tree = inv.grow(labels, t.Required)
	return l
}

func (inv *inventory) grow(labels []string, required string) *tree {
	l := &tree{nodes: make([]int, 0, len(inv.nodes)), position: slices.Repeat([]int{-1}, len(inv.nodes))}
	for i, n := range inv.nodes {
		if required == "" || n.has(required) {
			l.nodes = append(l.nodes, i)
		}
	}
	l.levels = []level{{start: []int{0, len(l.nodes)}, labelled: []bool{true}}}
	for _, label := range labels {
		l.levels = append(l.levels, inv.divide(l, label))
	}
	l.levels = append(l.levels, shelve(l.levels[len(l.levels)-1]))
	for position, node := range l.nodes {
		l.position[node] = position
	}
	for i := range l.levels {
		level := &l.levels[i]
		level.of = make([]int32, len(l.nodes))
		for d := range level.labelled {
			for position := level.start[d]; position < level.start[d+1]; position++ {
				level.of[position] = int32(d)
			}
		}
	}
	return l
}

// divide splits each domain of the last level by a label, moving its nodes together.
func (inv *inventory) divide(l *tree, label string) level {
	type value struct {
		text     string
		labelled bool
	}
	parents, divided := l.levels[len(l.levels)-1].start, level{label: label}
	for p := range len(parents) - 1 {
		var groups [][]int
		index, last, group := map[value]int{}, value{}, -1
		for _, node := range l.nodes[parents[p]:parents[p+1]] {
			var v value
			v.text, v.labelled = inv.nodes[node].label(label)
			if group < 0 || v != last {
				var known bool
				group, known = index[v]
				if !known {
					group, index[v] = len(groups), len(groups)
					groups, divided.labelled = append(groups, nil), append(divided.labelled, v.labelled)
				}
			}
			groups[group], last = append(groups[group], node), v
		}
		position := parents[p]
		for _, nodes := range groups {
			divided.start = append(divided.start, position)
			position += copy(l.nodes[position:], nodes)
		}
	}
	divided.start = append(divided.start, len(l.nodes))
	return divided
}

func shelve(parent level) (shelves level) {
	for p := range parent.labelled {
		for position := parent.start[p]; position < parent.start[p+1]; position += shelfSize {
			shelves.start, shelves.labelled = append(shelves.start, position), append(shelves.labelled, false)
		}
	}
	shelves.start = append(shelves.start, parent.start[len(parent.labelled)])
	return shelves
}
