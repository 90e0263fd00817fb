package fit

import (
	"iter"
	"slices"
)

// leafSize bounds the nodes of a leaf, so that finding the fullest node means visiting each leaf and not each node.
const leafSize = 64

const noDomain = -1

// Domain is a set of nodes at one level of a topology, such as one rack. The zero Domain is the whole pool.
// A domain is valid only for the request that it came from, until a node changes.
type Domain struct {
	level int
	index int32
}

// tree arranges the ready nodes in domains. Level 0 is the whole pool, then comes a level for each label,
// and the last level has the leaves. Children are in the order of their first nodes.
type tree struct {
	pool *Pool
	// required is a label without which a node is left out, if it is set.
	required string
	levels   []level
	// size counts the node indexes and domain numbers that the tree has space for. It never falls.
	size int
	// evicted says that the tree will not follow the next change of a node.
	evicted bool
}

type level struct {
	label   string
	domains []treeDomain
	numbers numbering
	// of is the domain, by node. It is noDomain for a node that is not in the tree.
	of    []int32
	byKey map[domainKey]int32
	// last is the domain that was last looked up. Neighbours in a cluster's list mostly share their domains.
	last int32
	// values counts the domains that have each value of the label, and unlabelled those that lack the label.
	values     map[string]int
	unlabelled int
}

type domainKey struct {
	parent int32
	value  string
	// labelled is false for the nodes that lack the label. Members cannot share such a domain.
	labelled bool
}

type treeDomain struct {
	domainKey
	// children are domains of the next level, or nodes if this is a leaf.
	children []int32
	// first is nil if the domain is empty.
	first *Node
}

func newTree(p *Pool, labels []string, required string) *tree {
	t := &tree{pool: p, required: required}
	for _, label := range slices.Concat([]string{""}, labels, []string{""}) {
		t.levels = append(t.levels, level{label: label, byKey: map[domainKey]int32{}, values: map[string]int{}, last: noDomain})
	}
	t.addDomain(0, domainKey{parent: noDomain, labelled: true})
	t.extend(len(p.nodes))
	for _, n := range p.listedNodes() {
		if n.Ready() {
			t.add(n)
		}
	}
	return t
}

func (t *tree) leafLevel() int { return len(t.levels) - 1 }

// narrowestLevel is the level of the smallest topology domains.
func (t *tree) narrowestLevel() int { return len(t.levels) - 2 }

func (t *tree) domain(d Domain) *treeDomain { return &t.levels[d.level].domains[d.index] }

func (t *tree) nodesOfLeaf(leaf int32) []int32 { return t.levels[t.leafLevel()].domains[leaf].children }

func (t *tree) isEmpty() bool { return t.domain(Domain{}).first == nil }

func (t *tree) contains(node int32) bool {
	of := t.levels[0].of
	return int(node) < len(of) && of[node] != noDomain
}

// around is the domain of a level in which a node lies. The tree must contain the node.
func (t *tree) around(node int32, level int) Domain { return Domain{level, t.levels[level].of[node]} }

// ancestor is the domain of a wider level in which d lies.
func (t *tree) ancestor(d Domain, level int) Domain {
	for d.level > level {
		d = Domain{d.level - 1, t.domain(d).parent}
	}
	return d
}

// inside yields, in order, the domains of a level that lie in d.
func (t *tree) inside(d Domain, level int) iter.Seq[Domain] {
	return func(yield func(Domain) bool) { t.walk(d, level, yield) }
}

func (t *tree) walk(d Domain, level int, yield func(Domain) bool) bool {
	if d.level == level {
		return yield(d)
	}
	for _, child := range t.domain(d).children {
		if !t.walk(Domain{d.level + 1, child}, level, yield) {
			return false
		}
	}
	return true
}

// nodesIn lists the nodes of a domain, in order.
func (t *tree) nodesIn(d Domain) (nodes []int32) {
	for leaf := range t.inside(d, t.leafLevel()) {
		nodes = append(nodes, t.nodesOfLeaf(leaf.index)...)
	}
	return nodes
}

// valuesAreUnique reports whether no value of a level's label recurs under different parents.
func (t *tree) valuesAreUnique(level int) bool {
	return len(t.levels[level].values) == t.levels[level].numbers.inUse()
}

func (t *tree) extend(nodes int) {
	t.size += max(0, nodes-len(t.levels[0].of))
	for i := range t.levels {
		t.levels[i].of = extendDomains(t.levels[i].of, nodes)
	}
}

func (t *tree) add(n *Node) {
	if t.required != "" && !n.HasLabel(t.required) {
		return
	}
	if int(n.index) >= len(t.levels[0].of) {
		t.extend(len(t.pool.nodes))
	}
	var d Domain
	t.levels[0].of[n.index] = d.index
	for d.level < t.narrowestLevel() {
		d = t.childFor(d, n)
		t.levels[d.level].of[n.index] = d.index
	}
	leaf := t.leafFor(d, n)
	t.levels[leaf.level].of[n.index] = leaf.index
	t.insertChild(leaf, n.index, n)
	t.updateFirst(leaf)
}

func (t *tree) remove(n *Node) {
	if !t.contains(n.index) {
		return
	}
	leaf := t.around(n.index, t.leafLevel())
	t.removeChild(leaf, n)
	t.updateFirst(leaf)
	for i := range t.levels {
		t.levels[i].of[n.index] = noDomain
	}
}

// childFor finds or adds the child of a domain that a node belongs in.
func (t *tree) childFor(parent Domain, n *Node) Domain {
	l := &t.levels[parent.level+1]
	key := domainKey{parent: parent.index}
	key.value, key.labelled = n.Label(l.label)
	if l.last != noDomain && l.domains[l.last].domainKey == key {
		return Domain{parent.level + 1, l.last}
	}
	index, known := l.byKey[key]
	if !known {
		index = t.addDomain(parent.level+1, key).index
		l.byKey[key] = index
		l.countValue(key, 1)
	}
	l.last = index
	return Domain{parent.level + 1, index}
}

// leafFor prefers the leaf of the node's predecessor, so that a node which was not ready for a while returns to its leaf.
func (t *tree) leafFor(parent Domain, n *Node) Domain {
	leaves := t.domain(parent).children
	hasSpace := func(leaf int32) bool { return len(t.nodesOfLeaf(leaf)) < leafSize }
	i := max(0, t.position(parent, n)-1)
	if i >= len(leaves) || !hasSpace(leaves[i]) {
		i = slices.IndexFunc(leaves, hasSpace)
	}
	if i < 0 {
		return t.addDomain(t.leafLevel(), domainKey{parent: parent.index})
	}
	return Domain{t.leafLevel(), leaves[i]}
}

// addDomain returns an empty domain. It becomes its parent's child once it has a node.
func (t *tree) addDomain(level int, key domainKey) Domain {
	l := &t.levels[level]
	index := l.numbers.take()
	if int(index) == len(l.domains) {
		l.domains = append(l.domains, treeDomain{})
		t.size++
	}
	l.domains[index].domainKey = key
	return Domain{level, index}
}

func (t *tree) removeDomain(d Domain) {
	l := &t.levels[d.level]
	if d.level != t.leafLevel() {
		key := t.domain(d).domainKey
		delete(l.byKey, key)
		l.countValue(key, -1)
		l.last = noDomain
	}
	l.numbers.giveBack(d.index)
}

func (l *level) countValue(key domainKey, change int) {
	addCount(l.values, key.value, change)
	if !key.labelled {
		l.unlabelled += change
	}
}

// updateFirst follows a change to a domain's children. If its first node has changed, the domain moves
// among its siblings, or is removed if it is empty, and then the same is done for its parent.
func (t *tree) updateFirst(d Domain) {
	domain := t.domain(d)
	var first *Node
	if len(domain.children) > 0 {
		first = t.firstOfChild(d, domain.children[0])
	}
	if first == domain.first || d.level == 0 {
		domain.first = first
		return
	}
	parent := Domain{d.level - 1, domain.parent}
	if domain.first != nil {
		t.removeChild(parent, domain.first)
	}
	domain.first = first
	if first != nil {
		t.insertChild(parent, d.index, first)
	} else {
		t.removeDomain(d)
	}
	t.updateFirst(parent)
}

func (t *tree) firstOfChild(parent Domain, child int32) *Node {
	if parent.level == t.leafLevel() {
		return t.pool.nodes[child]
	}
	return t.levels[parent.level+1].domains[child].first
}

// position counts the children of a domain whose first node comes before n.
func (t *tree) position(parent Domain, n *Node) int {
	children := t.domain(parent).children
	compare := func(child int32, n *Node) int { return t.firstOfChild(parent, child).Compare(n) }
	if len(children) == 0 || compare(children[len(children)-1], n) < 0 {
		return len(children)
	}
	i, _ := slices.BinarySearchFunc(children, n, compare)
	return i
}

func (t *tree) insertChild(parent Domain, child int32, first *Node) {
	domain := t.domain(parent)
	domain.children = slices.Insert(domain.children, t.position(parent, first), child)
}

func (t *tree) removeChild(parent Domain, first *Node) {
	domain := t.domain(parent)
	i := t.position(parent, first)
	domain.children = slices.Delete(domain.children, i, i+1)
}
