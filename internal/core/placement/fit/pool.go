package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Pool is a set of nodes and their occupants. It is not safe for concurrent use.
type Pool struct {
	clusters map[string]*cluster
	// nodes is by index. An index that is not in use has nil.
	nodes   []*Node
	indexes numbering
	changes changeLog
	// readyNodes counts the ready nodes, and refusing has the ready nodes with refusals.
	readyNodes int
	refusing   sets.Set[*Node]
	// maybeUnused has the unlisted nodes that ForgetUnusedNodes must check.
	maybeUnused sets.Set[*Node]

	resources        resources
	limitedResources []string
	hardware         hardware
	topology         topology
	labels           labelIndexes
	rules            ruleSet
	occupants        occupants
	existing         existingPods
	catalog          catalog
	nodeSets         nodeSets

	// empty has nothing booked, not even occupants. So it records each ready node's allocatable amounts.
	empty *Capacity
	// capacities has every capacity of the pool, starting with empty.
	capacities []*Capacity
}

type cluster struct {
	nodes map[string]*Node
	// nextOrder is higher than the order of every node.
	nextOrder int
}

// NewPool returns a pool with no nodes. The hierarchy lists topology labels from the widest to the narrowest.
func NewPool(hierarchy []string) *Pool {
	p := &Pool{clusters: map[string]*cluster{}, refusing: sets.New[*Node](), maybeUnused: sets.New[*Node]()}
	p.topology = newTopology(p, hierarchy)
	p.occupants.nodes = sets.New[*Node]()
	p.Reindex()
	return p
}

// NodeRevision rises whenever a node or the hierarchy changes.
func (p *Pool) NodeRevision() int { return p.changes.revision() }

// PodRevision rises whenever a domain gains its first Pod that some affinity selects, or loses its last.
func (p *Pool) PodRevision() int { return p.existing.revision }

// ReleaseRevision rises with every change to the pool that may let a request fit which did not fit before.
// It does not follow what the caller books in a capacity.
func (p *Pool) ReleaseRevision() int {
	return p.NodeRevision() + p.PodRevision() + p.occupants.releases
}

// KnownNodes counts the nodes that the pool remembers, listed or not.
func (p *Pool) KnownNodes() int { return p.indexes.inUse() }

func (p *Pool) cluster(name string, expectedNodes int) *cluster {
	c := p.clusters[name]
	if c == nil {
		c = &cluster{nodes: make(map[string]*Node, expectedNodes)}
		p.clusters[name] = c
	}
	return c
}

// Node returns a node, which its cluster need not list. An unlisted node is valid only
// until [Pool.ForgetUnusedNodes], unless something is booked on it.
func (p *Pool) Node(cluster, name string) *Node {
	c := p.cluster(cluster, 0)
	n := c.nodes[name]
	if n == nil {
		n = &Node{cluster: cluster, spec: model.Node{Name: name}}
		p.register(c, n)
		p.makeSpace()
	}
	p.checkLater(n)
	return n
}

// FindNode is [Pool.Node], but returns nil for a node that the pool does not know.
func (p *Pool) FindNode(cluster, name string) *Node {
	if c := p.clusters[cluster]; c != nil {
		return c.nodes[name]
	}
	return nil
}

// ChangedNodes lists the nodes that have changed since a [Pool.NodeRevision]. It returns false if any node may have.
func (p *Pool) ChangedNodes(since int) (nodes []*Node, complete bool) {
	changed, complete := p.changes.since(since)
	for _, index := range changed {
		if n := p.nodes[index]; n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes, complete
}

// findOrAdd is [Pool.Node] for a whole list. It allocates the new nodes together, which is quicker when a pool is loaded.
func (p *Pool) findOrAdd(c *cluster, clusterName string, specs []model.Node) []*Node {
	unused := make([]Node, max(0, len(specs)-len(c.nodes)))
	p.nodes = slices.Grow(p.nodes, len(unused))
	nodes := make([]*Node, len(specs))
	for i := range specs {
		nodes[i] = c.nodes[specs[i].Name]
		if nodes[i] != nil {
			continue
		}
		unused = extend(unused, 1)
		nodes[i], unused = &unused[0], unused[1:]
		nodes[i].cluster = clusterName
		nodes[i].spec.Name = specs[i].Name
		p.register(c, nodes[i])
	}
	p.makeSpace()
	return nodes
}

// register gives a new node its index. makeSpace must follow.
func (p *Pool) register(c *cluster, n *Node) {
	n.index = p.indexes.take()
	c.nodes[n.Name()] = n
	p.nodes = extend(p.nodes, p.indexes.limit)
	p.nodes[n.index] = n
}

// makeSpace extends the lists that are by node.
func (p *Pool) makeSpace() {
	for _, c := range p.capacities {
		c.extend()
	}
	p.labels.extend()
}

// SetNode adds or changes a node. A new node goes last in its cluster's order.
// The pool keeps the maps and slices of spec, so the caller must not change them.
func (p *Pool) SetNode(cluster string, spec model.Node) {
	c := p.cluster(cluster, 0)
	n := p.Node(cluster, spec.Name)
	if !n.listed {
		n.order = c.nextOrder
		c.nextOrder++
	}
	if !n.matches(&spec) {
		p.changeNode(n, &spec)
	}
}

// RemoveNode takes a node off its cluster's list.
func (p *Pool) RemoveNode(cluster, name string) {
	if n := p.Node(cluster, name); n.listed {
		p.changeNode(n, nil)
	}
}

// SetNodes replaces a cluster's list. It compares every node, and applies only the differences.
func (p *Pool) SetNodes(cluster string, specs []model.Node) {
	c := p.cluster(cluster, len(specs))
	if len(c.nodes) > 0 {
		p.removeAllBut(c, specs)
	}
	nodes := p.findOrAdd(c, cluster, specs)
	p.setOrder(c, nodes)
	for i, n := range nodes {
		if !n.matches(&specs[i]) {
			p.changeNode(n, &specs[i])
		}
	}
}

func (p *Pool) removeAllBut(c *cluster, specs []model.Node) {
	stays := make([]bool, len(p.nodes))
	for i := range specs {
		if n := c.nodes[specs[i].Name]; n != nil {
			stays[n.index] = true
		}
	}
	for _, n := range c.nodes {
		if n.listed && !stays[n.index] {
			p.changeNode(n, nil)
		}
	}
}

// setOrder numbers a cluster's nodes. The trees stay sorted unless two listed nodes have swapped places.
func (p *Pool) setOrder(c *cluster, nodes []*Node) {
	previous := -1
	swapped := false
	for i, n := range nodes {
		if n.listed {
			swapped = swapped || n.order < previous
			previous = n.order
		}
		n.order = i
	}
	c.nextOrder = len(nodes)
	if swapped {
		p.resetTopology(p.topology.hierarchy)
	}
}

// SetHierarchy changes the topology labels. Requests, capacities and bookings stay valid.
func (p *Pool) SetHierarchy(hierarchy []string) {
	if !slices.Equal(hierarchy, p.topology.hierarchy) {
		p.resetTopology(hierarchy)
	}
}

func (p *Pool) resetTopology(hierarchy []string) {
	p.topology = newTopology(p, hierarchy)
	for _, c := range p.capacities {
		clear(c.indexes)
	}
	p.changes.addAll()
}

// changeNode is the only way in which a node changes. A nil spec unlists the node.
// The node leaves every index as it was, and enters them again as it is.
func (p *Pool) changeNode(n *Node, spec *model.Node) {
	listed := spec != nil
	changesDomains := listed != n.listed || !maps.Equal(n.spec.Labels, spec.Labels)
	if n.Ready() {
		p.removeReady(n)
	}
	if changesDomains && n.listed {
		p.countPodsOn(n, -1)
		p.labels.unassign(n)
	}

	n.listed = listed
	if listed {
		n.spec = *spec
	} else {
		n.spec = model.Node{Name: n.Name()}
	}

	if changesDomains && n.listed {
		p.labels.assign(n)
		p.countPodsOn(n, 1)
	}
	if n.Ready() {
		p.addReady(n)
	}
	p.checkLater(n)
	p.changes.trim(len(p.nodes))
	p.changes.add(n.index)
}

func (p *Pool) addReady(n *Node) {
	p.readyNodes++
	if len(n.spec.Refusals) > 0 {
		p.refusing.Insert(n)
	}
	p.topology.add(n)
	p.labels.addReady(n)
	if !p.resources.incomplete { // otherwise Reindex is about to count every node
		amounts, complete := p.resources.allocatable(n)
		p.addAllocatable(n, amounts, 1)
		p.resources.incomplete = !complete
	}
	p.occupants.addToTotal(n, 1)
}

func (p *Pool) removeReady(n *Node) {
	for _, c := range p.capacities {
		c.removeFromIndexes(n)
	}
	p.occupants.addToTotal(n, -1)
	p.addAllocatable(n, slices.Clone(p.empty.freeOn(n.index)), -1)
	p.labels.removeReady(n)
	p.topology.remove(n)
	p.refusing.Delete(n)
	p.readyNodes--
}

func (p *Pool) addAllocatable(n *Node, amounts []int64, sign int) {
	p.resources.addToTotal(amounts, sign)
	p.nodeSets.addAllocatable(n, amounts, sign)
	for _, c := range p.capacities {
		c.take(n.index, amounts, -sign)
	}
}

// countPodsOn adds the Pods on a node to the counts of the node's domains, or subtracts them.
func (p *Pool) countPodsOn(n *Node, sign int) {
	for _, c := range p.capacities {
		for _, pods := range c.pods.on(n) {
			c.countInDomain(pods.rule, n, sign*pods.count)
		}
	}
	for _, pods := range p.existing.byNode.on(n) {
		p.existing.countInDomain(pods.rule, n, sign*pods.count)
	}
}

// checkLater notes a node that may have become unused.
func (p *Pool) checkLater(n *Node) {
	if !n.listed {
		p.maybeUnused.Insert(n)
	}
}

// ForgetUnusedNodes forgets the unlisted nodes that have no occupants and no bookings.
func (p *Pool) ForgetUnusedNodes() {
	if len(p.maybeUnused) == 0 {
		return
	}
	for n := range p.maybeUnused {
		isBooked := func(c *Capacity) bool { return c.freeOn(n.index)[podsResource] != 0 }
		if n.listed || n.occupancy != nil || slices.ContainsFunc(p.capacities, isBooked) {
			continue
		}
		delete(p.clusters[n.cluster].nodes, n.Name())
		p.nodes[n.index] = nil
		p.indexes.giveBack(n.index)
	}
	p.maybeUnused = sets.New[*Node]()
}

// listedNodes returns the listed nodes in order.
func (p *Pool) listedNodes() []*Node {
	nodes := slices.DeleteFunc(slices.Clone(p.nodes), func(n *Node) bool { return n == nil || !n.listed })
	slices.SortFunc(nodes, (*Node).Compare)
	return nodes
}

// NeedsReindex reports whether a resource of some ready node, or a limited one, is not among [Pool.Resources].
// The caller must then call [Pool.Reindex] before it asks where anything fits.
func (p *Pool) NeedsReindex() bool { return p.resources.incomplete }

// Reindex numbers the resources afresh, and drops the Pod rules that no occupant has.
// It visits every node. Nodes stay valid, but every request, shape, node set and capacity must be made again.
func (p *Pool) Reindex() {
	p.labels = newLabelIndexes(p)
	p.rules = newRuleSet(&p.labels)
	p.existing = existingPods{revision: p.existing.revision}
	p.catalog = newCatalog()
	p.nodeSets = nodeSets{byKey: map[string]*NodeSet{}}
	ready := slices.DeleteFunc(p.listedNodes(), func(n *Node) bool { return !n.Ready() })
	for names := []string{string(corev1.ResourcePods)}; names != nil; {
		names = p.countAllocatable(ready, names)
	}
	p.reindexOccupants()
	p.changes.addAll()
}

// countAllocatable makes the empty capacity with the given resource names, and returns nil.
// If a node has other resources, or others are limited, it stops and returns a longer list of names to try.
func (p *Pool) countAllocatable(ready []*Node, names []string) (longer []string) {
	p.resources = newResources(names)
	p.empty = newEmptyCapacity(p)
	p.capacities = []*Capacity{p.empty}
	for _, n := range ready {
		amounts, complete := p.resources.allocatable(n)
		if !complete {
			return p.resources.withNamesOf(n)
		}
		p.addAllocatable(n, amounts, 1)
	}
	if withLimited := p.resources.withNames(p.limitedResources); len(withLimited) > len(names) {
		return withLimited
	}
	return nil
}
