package fit

import (
	"maps"
	"slices"
)

type ruleCount struct {
	rule  *podRule
	count int
}

// countsByNode counts Pods by node and rule, so that the counts can follow a node into another domain.
type countsByNode [][]ruleCount

func (c countsByNode) on(n *Node) []ruleCount {
	if int(n.index) >= len(c) {
		return nil
	}
	return c[n.index]
}

func (c *countsByNode) add(n *Node, rule *podRule, count int) {
	*c = extend(*c, int(n.index)+1)
	counts := &(*c)[n.index]
	i := slices.IndexFunc(*counts, func(other ruleCount) bool { return other.rule == rule })
	switch {
	case i < 0:
		*counts = append(*counts, ruleCount{rule, count})
	case (*counts)[i].count+count == 0:
		*counts = slices.Delete(*counts, i, i+1)
	default:
		(*counts)[i].count += count
	}
}

// podCounts counts the Pods booked in a capacity, for the rules that keep Pods apart or spread them.
type podCounts struct {
	countsByNode
	// byDomain is by the rule's id, and then by domain.
	byDomain []map[int32]int
}

func (c *podCounts) clone() (clone podCounts) {
	for _, counts := range c.countsByNode {
		clone.countsByNode = append(clone.countsByNode, slices.Clone(counts))
	}
	for _, counts := range c.byDomain {
		clone.byDomain = append(clone.byDomain, maps.Clone(counts))
	}
	return clone
}

// addInDomain reports whether the count rose from zero or fell to zero.
func (c *podCounts) addInDomain(rule *podRule, domain int32, count int) bool {
	c.byDomain = extend(c.byDomain, rule.id+1)
	if c.byDomain[rule.id] == nil {
		c.byDomain[rule.id] = map[int32]int{}
	}
	return addCount(c.byDomain[rule.id], domain, count)
}

// around is how many Pods a rule counts in a node's domain.
func (c *podCounts) around(rule *podRule, node int32) int {
	if rule.id >= len(c.byDomain) {
		return 0
	}
	return c.byDomain[rule.id][rule.domains.of[node]]
}

// existingPods counts the Pods that affinities select. The counts are the same for every capacity,
// so that room which is only booked cannot stand in for a Pod.
type existingPods struct {
	byNode   countsByNode
	revision int
}

// affinityMatches counts the existing Pods that one affinity selects.
type affinityMatches struct {
	inDomain  map[int32]int
	inCluster map[string]int
	// revision rises when a domain gains its first match or loses its last.
	revision int
	// changes has the nodes that may then have come to meet the affinity, or ceased to.
	changes changeLog
}

// AddPods says that the members' Pods exist, so that they satisfy the affinities which select them.
// A gap has no Pod, and is skipped.
func (p *Pool) AddPods(members []Member) { p.countPods(members, 1) }

// RemovePods undoes [Pool.AddPods].
func (p *Pool) RemovePods(members []Member) { p.countPods(members, -1) }

func (p *Pool) countPods(members []Member, sign int) {
	if p.RuleCount() == 0 {
		return
	}
	for _, m := range members {
		if m.SatisfiesAffinity() {
			p.existing.add(m.Node, m.Shape.satisfies, sign)
		}
	}
}

func (e *existingPods) add(n *Node, affinities []*podRule, count int) {
	for _, rule := range affinities {
		e.byNode.add(n, rule, count)
		e.countInDomain(rule, n, count)
	}
}

// countInDomain is the only place where the counts of a domain change.
func (e *existingPods) countInDomain(rule *podRule, n *Node, count int) {
	domain := rule.domains.of[n.index]
	if domain == noDomain {
		return
	}
	matches := rule.matches
	firstOrLastInCluster := addCount(matches.inCluster, n.cluster, count)
	firstOrLast := addCount(matches.inDomain, domain, count)
	if !firstOrLast {
		return
	}
	matches.revision++
	e.revision++
	if firstOrLastInCluster { // a member that selects itself may start anywhere while nothing matches
		matches.changes.addAll()
		return
	}
	for _, node := range rule.domains.ready[domain] {
		matches.changes.trim(len(rule.domains.of))
		matches.changes.add(node)
	}
}
