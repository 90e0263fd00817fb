package fit

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// labelIndex numbers the domains of one node label, for Pod rules. A Pod sees only the Pods of
// its own cluster, so no domain spans two clusters. With an empty label, each node is a domain.
type labelIndex struct {
	label string
	// of is the domain, by node. It is noDomain for a node that is not listed or lacks the label.
	// A node that is not ready has a domain, since its Pods still count in their zone.
	of      []int32
	byValue map[clusterValue]int32
	numbers numbering
	// listed counts the nodes, and ready has the ready ones in no order, by domain.
	listed []int
	ready  [][]int32
	// position is a ready node's place in its domain's list, by node.
	position []int32
	// readyDomains counts the domains with a ready node, and wideDomains those with several.
	readyDomains, wideDomains int
}

type clusterValue struct{ cluster, value string }

// isWide reports whether some domain has several ready nodes.
func (x *labelIndex) isWide() bool { return x.wideDomains > 0 }

func (x *labelIndex) valueOf(n *Node) (clusterValue, bool) {
	if x.label == "" {
		return clusterValue{n.cluster, n.Name()}, true
	}
	value, ok := n.Label(x.label)
	return clusterValue{n.cluster, value}, ok
}

func (x *labelIndex) extend(nodes int) {
	x.of = extendDomains(x.of, nodes)
	x.position = extend(x.position, nodes)
}

func (x *labelIndex) assign(n *Node) {
	value, ok := x.valueOf(n)
	if !ok {
		return
	}
	domain, known := x.byValue[value]
	if !known {
		domain = x.numbers.take()
		x.byValue[value] = domain
		x.listed = extend(x.listed, x.numbers.limit)
		x.ready = extend(x.ready, x.numbers.limit)
	}
	x.of[n.index] = domain
	x.listed[domain]++
}

func (x *labelIndex) unassign(n *Node) {
	domain := x.of[n.index]
	if domain == noDomain {
		return
	}
	x.of[n.index] = noDomain
	x.listed[domain]--
	if x.listed[domain] == 0 {
		value, _ := x.valueOf(n)
		delete(x.byValue, value)
		x.numbers.giveBack(domain)
	}
}

func (x *labelIndex) addReady(node int32) {
	domain := x.of[node]
	if domain == noDomain {
		return
	}
	x.position[node] = int32(len(x.ready[domain]))
	x.ready[domain] = append(x.ready[domain], node)
	x.countDomain(len(x.ready[domain]), 1)
}

func (x *labelIndex) removeReady(node int32) {
	domain := x.of[node]
	if domain == noDomain {
		return
	}
	nodes := x.ready[domain]
	x.countDomain(len(nodes), -1)
	last := nodes[len(nodes)-1]
	nodes[x.position[node]] = last
	x.position[last] = x.position[node]
	x.ready[domain] = nodes[:len(nodes)-1]
}

// countDomain follows a domain that gains or loses its nth ready node.
func (x *labelIndex) countDomain(nth, change int) {
	switch nth {
	case 1:
		x.readyDomains += change
	case 2:
		x.wideDomains += change
	}
}

// nesting follows whether ready nodes that share a domain of inner always share one of outer.
type nesting struct {
	inner, outer *labelIndex
	// nodes counts the ready nodes by their inner and outer domains.
	nodes map[[2]int32]int
	// split has the inner domains that do not lie within one outer domain.
	split sets.Set[int32]
}

// count follows a node that has just been added to, or removed from, the ready nodes of both indexes.
func (s *nesting) count(node int32, change int) {
	domain := s.inner.of[node]
	if domain == noDomain {
		return
	}
	addCount(s.nodes, [2]int32{domain, s.outer.of[node]}, change)
	s.split.Delete(domain)
	ready := s.inner.ready[domain]
	if len(ready) < 2 {
		return
	}
	outer := s.outer.of[ready[0]]
	if outer == noDomain || s.nodes[[2]int32{domain, outer}] < len(ready) {
		s.split.Insert(domain)
	}
}

// labelIndexes has the label indexes and nestings that have been needed, and keeps them up to date.
type labelIndexes struct {
	pool     *Pool
	indexes  []*labelIndex
	nestings []*nesting
}

func newLabelIndexes(p *Pool) labelIndexes { return labelIndexes{pool: p} }

func (l *labelIndexes) index(label string) *labelIndex {
	if i := slices.IndexFunc(l.indexes, func(x *labelIndex) bool { return x.label == label }); i >= 0 {
		return l.indexes[i]
	}
	x := &labelIndex{label: label, byValue: map[clusterValue]int32{}}
	x.extend(len(l.pool.nodes))
	for _, n := range l.pool.listedNodes() {
		x.assign(n)
		if n.Ready() {
			x.addReady(n.index)
		}
	}
	l.indexes = append(l.indexes, x)
	return x
}

func (l *labelIndexes) extend() {
	for _, x := range l.indexes {
		x.extend(len(l.pool.nodes))
	}
}

func (l *labelIndexes) assign(n *Node) {
	for _, x := range l.indexes {
		x.assign(n)
	}
}

func (l *labelIndexes) unassign(n *Node) {
	for _, x := range l.indexes {
		x.unassign(n)
	}
}

func (l *labelIndexes) addReady(n *Node) {
	for _, x := range l.indexes {
		x.addReady(n.index)
	}
	for _, s := range l.nestings {
		s.count(n.index, 1)
	}
}

func (l *labelIndexes) removeReady(n *Node) {
	for _, x := range l.indexes {
		x.removeReady(n.index)
	}
	for _, s := range l.nestings {
		s.count(n.index, -1)
	}
}

// nests reports whether ready nodes that share a domain of inner always share one of outer.
func (l *labelIndexes) nests(inner, outer *labelIndex) bool {
	if inner == outer || !inner.isWide() {
		return true
	}
	if i := slices.IndexFunc(l.nestings, func(s *nesting) bool { return s.inner == inner && s.outer == outer }); i >= 0 {
		return len(l.nestings[i].split) == 0
	}
	s := &nesting{inner: inner, outer: outer, nodes: map[[2]int32]int{}, split: sets.New[int32]()}
	for _, node := range slices.Concat(inner.ready...) {
		s.count(node, 1)
	}
	l.nestings = append(l.nestings, s)
	return len(s.split) == 0
}

// outermost is the index within whose domains those of all the others lie, or nil.
func (l *labelIndexes) outermost(all []*labelIndex) *labelIndex {
	for _, x := range all {
		if !slices.ContainsFunc(all, func(other *labelIndex) bool { return !l.nests(other, x) }) {
			return x
		}
	}
	return nil
}

// innermost is the index whose domains lie within those of all the others, or nil.
func (l *labelIndexes) innermost(all []*labelIndex) *labelIndex {
	for _, x := range all {
		if !slices.ContainsFunc(all, func(other *labelIndex) bool { return !l.nests(x, other) }) {
			return x
		}
	}
	return nil
}
