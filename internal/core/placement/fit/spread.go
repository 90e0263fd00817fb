package fit

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// spread is a topology spread constraint. Its rule counts the selected Pods on each node.
type spread struct {
	rule                *podRule
	domains             *labelIndex
	maxSkew, minDomains int
	// eligible allows the nodes whose Pods count. Only their domains are compared.
	eligible *nodeFilter
}

func (p *Pool) spreadsOf(needs *model.Needs) (spreads []spread) {
	var topologyKeys []string
	for _, s := range needs.Spread {
		topologyKeys = append(topologyKeys, s.TopologyKey)
	}
	for _, s := range needs.Spread {
		eligible := model.Needs{Cluster: needs.Cluster, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}
		if !s.IgnoreAffinity {
			eligible.NodeSelector = needs.NodeSelector
			eligible.NodeAffinity = needs.NodeAffinity
		}
		if s.HonourTaints {
			eligible.Tolerations = needs.Tolerations
		}
		if s.Selector != nil && len(s.Selector.MatchLabels)+len(s.Selector.MatchExpressions) == 0 {
			s.Selector = nil // as in kube-scheduler, an empty selector counts no Pod
		}
		spreads = append(spreads, spread{
			rule:       p.rules.rule(ruleSpec{Effect: spreadSelected, Terms: []model.PodTerm{s.PodTerm}}),
			domains:    p.labels.index(s.TopologyKey),
			maxSkew:    s.MaxSkew,
			minDomains: s.MinDomains,
			eligible:   p.catalog.filter(eligible, topologyKeys),
		})
	}
	return spreads
}

// spreadCounts is how many Pods a spread constraint counts in each domain, while members are being assigned.
type spreadCounts struct {
	spread
	// pods is by domain. It is ineligible for a domain with no eligible node.
	pods []int
	// fewest is the lowest count, and withFewest is how many domains have it.
	fewest, withFewest int
}

const ineligible = -1

func (c *Capacity) spreadCounts(s spread) *spreadCounts {
	counts := &spreadCounts{spread: s, pods: slices.Repeat([]int{ineligible}, s.domains.numbers.limit)}
	for node, domain := range s.domains.of {
		if domain != noDomain && s.eligible.allows(int32(node)) {
			counts.pods[domain] = max(counts.pods[domain], 0) + c.pods.around(s.rule, int32(node))
		}
	}
	counts.findFewest()
	return counts
}

func (c *spreadCounts) findFewest() {
	domains := 0
	c.fewest, c.withFewest = math.MaxInt, 0
	for _, pods := range c.pods {
		if pods == ineligible {
			continue
		}
		domains++
		if pods < c.fewest {
			c.fewest, c.withFewest = pods, 0
		}
		if pods == c.fewest {
			c.withFewest++
		}
	}
	if domains < max(c.minDomains, 1) { // the missing domains count as empty, and stay so
		c.fewest, c.withFewest = 0, math.MaxInt
	}
}

func (c *spreadCounts) selects(s *Shape) bool { return slices.Contains(s.countedBy, c.rule) }

func (c *spreadCounts) add(s *Shape, node int32) {
	domain := c.domains.of[node]
	if domain == noDomain || !c.eligible.allows(node) || !c.selects(s) {
		return
	}
	c.pods[domain]++
	if c.pods[domain] == c.fewest+1 {
		c.withFewest--
	}
	if c.withFewest == 0 {
		c.findFewest()
	}
}

// placeEvenly is a placeFunc that assigns members one at a time, each where its constraints count the fewest Pods,
// and checks each as kube-scheduler would. The parts take turns, since one part's members may make way for another's.
func (s *Search) placeEvenly(counts Counts, d Domain) bool {
	even := evenPlacement{Search: s, nodes: s.layout.nodesIn(d), left: slices.Clone(counts), byPart: make([][]*spreadCounts, len(counts))}
	for part, shape := range s.request.shapes {
		if !shape.hasSpread() || counts[part] == 0 {
			continue
		}
		for _, constraint := range shape.constraints.spreads {
			even.byPart[part] = append(even.byPart[part], s.capacity.spreadCounts(constraint))
		}
	}
	even.all = slices.Concat(even.byPart...)
	return s.allOrNothing(func() bool {
		for assigned := true; assigned; {
			assigned = even.assignOneOfEach()
		}
		return slices.Max(even.left) == 0
	})
}

// evenPlacement is the state of placeEvenly.
type evenPlacement struct {
	*Search
	nodes []int32
	left  Counts
	// byPart has the counts of each part's own constraints, and all has those of every part.
	byPart [][]*spreadCounts
	all    []*spreadCounts
}

// assignOneOfEach assigns one member of each part that has any left, and reports whether it assigned any.
func (e *evenPlacement) assignOneOfEach() (assigned bool) {
	for part := range e.left {
		if e.left[part] == 0 {
			continue
		}
		node, found := e.bestNode(part)
		if !found {
			continue
		}
		e.assign(part, node, 1)
		for _, counts := range e.all {
			counts.add(e.request.shapes[part], node)
		}
		e.left[part]--
		assigned = true
	}
	return assigned
}

// bestNode is the node for a part's next member. Of two whose domains have equally few Pods, it takes the fuller.
// While the search is sparing scarce resources, less waste comes before both.
func (e *evenPlacement) bestNode(part int) (best int32, found bool) {
	roomOn := e.indexes[part].sync().byNode
	fewest, least := math.MaxInt, waste{onGPUs: math.MaxInt}
	for _, node := range e.nodes {
		if roomOn[node] == 0 {
			continue
		}
		pods, withinSkew := e.podsAround(part, node)
		if !withinSkew {
			continue
		}
		here := e.wasteOn(part, node)
		isBetter := pods < fewest || pods == fewest && roomOn[node] < roomOn[best]
		if here != least {
			isBetter = here.compare(least) < 0
		}
		if isBetter {
			best, found = node, true
			fewest, least = pods, here
		}
	}
	return best, found
}

// podsAround adds up what a part's constraints count in a node's domains, and reports whether one more member is within every maxSkew.
func (e *evenPlacement) podsAround(part int, node int32) (pods int, withinSkew bool) {
	for _, counts := range e.byPart[part] {
		here := counts.pods[counts.domains.of[node]]
		pods += here
		if counts.selects(e.request.shapes[part]) {
			here++
		}
		if here-counts.fewest > counts.maxSkew {
			return pods, false
		}
	}
	return pods, true
}
