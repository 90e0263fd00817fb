package fit

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// constraints are what the pool's Pod rules mean for one role's members. They are nil for members that no rule touches.
// A Pod's labels matter only through them, so members that no rule tells apart share a shape.
type constraints struct {
	// A member needs a domain in which the rules in avoids count no Pod, and each rule in requires has a match.
	avoids, requires []*podRule
	// countedBy and satisfies are as in a footprint.
	countedBy, satisfies []*podRule
	spreads              []spread
	// selectsItself says that the member's affinity selects the member, which may therefore be the first match.
	selectsItself bool
	// nodeLabels are those that the member's node must have.
	nodeLabels []string
	// gangLabels are those of which the whole gang must share a value.
	gangLabels []string
	// apart are the labels in whose domains no two of these members may be together.
	apart []*labelIndex
	// unsupported says why a rule cannot be honoured, if so.
	unsupported string
}

// constraintsByRole is nil if no role has constraints.
type constraintsByRole []*constraints

func (all constraintsByRole) of(role int) *constraints {
	if all == nil {
		return nil
	}
	return all[role]
}

func (p *Pool) constraintsOf(roles []model.Role, requiredLabel string) (all constraintsByRole) {
	ensure := func(role int) *constraints {
		all = extend(all, len(roles))
		if all[role] == nil {
			all[role] = &constraints{}
		}
		return all[role]
	}
	for i := range roles {
		if needs := &roles[i].Needs; len(needs.HostPorts)+len(needs.Affinity)+len(needs.AntiAffinity)+len(needs.Spread) > 0 {
			p.addOwnRules(ensure(i), needs)
		}
	}
	for i := range roles {
		for _, rule := range p.rules.selectingRole(0, &roles[i]) {
			ensure(i).addSelectingRule(rule)
		}
	}

	gangLabels := all.resolveAffinityWithinGang(roles)
	if gangLabels == nil {
		return all
	}
	if requiredLabel != "" {
		gangLabels = append(gangLabels, requiredLabel)
	}
	slices.Sort(gangLabels)
	gangLabels = slices.Compact(gangLabels)
	for i := range roles {
		c := ensure(i)
		c.gangLabels = gangLabels
		c.nodeLabels = append(c.nodeLabels, gangLabels...)
	}
	return all
}

func (p *Pool) addOwnRules(c *constraints, needs *model.Needs) {
	c.avoids = p.rules.antiAffinity(avoidSelected, needs.AntiAffinity)
	c.countedBy = p.rules.antiAffinity(repelSelected, needs.AntiAffinity)
	for _, port := range needs.HostPorts {
		c.avoids = append(c.avoids, p.rules.rule(ruleSpec{Effect: avoidPort, Port: port}))
	}
	for _, term := range needs.Affinity {
		// As in kube-scheduler, one Pod must match all the terms.
		c.requires = append(c.requires, p.rules.rule(ruleSpec{Effect: requireSelected, TopologyKey: term.TopologyKey, Terms: needs.Affinity}))
		c.nodeLabels = append(c.nodeLabels, term.TopologyKey)
	}
	rules := slices.Concat(c.avoids, c.requires)
	c.spreads = p.spreadsOf(needs)
	for _, s := range c.spreads {
		c.nodeLabels = append(c.nodeLabels, s.domains.label)
		rules = append(rules, s.rule)
	}
	for _, rule := range rules {
		if rule.invalid != nil {
			c.unsupported = "Muster cannot read a term of its Pod affinity, anti-affinity or spread constraints: " + rule.invalid.Error()
		}
	}
}

func (c *constraints) addSelectingRule(rule *podRule) {
	switch rule.Effect {
	case repelSelected:
		c.avoids = append(c.avoids, rule)
	case requireSelected:
		c.satisfies = append(c.satisfies, rule)
		c.selectsItself = c.selectsItself || slices.Contains(c.requires, rule)
	default:
		c.countedBy = append(c.countedBy, rule)
	}
}

// resolveAffinityWithinGang finds the affinities that the gang's own members satisfy, and returns their labels.
// Keeping the whole gang in one domain of each label honours them.
func (all constraintsByRole) resolveAffinityWithinGang(roles []model.Role) (gangLabels []string) {
	for i, c := range all {
		if c == nil || c.requires == nil || roles[i].Count == 0 {
			continue
		}
		needed, members := all.countSatisfying(c.requires[0], roles)
		switch {
		case c.selectsItself && members > 1:
			gangLabels = append(gangLabels, c.nodeLabels...)
		case !c.selectsItself && needed > 0:
			gangLabels = append(gangLabels, c.nodeLabels...)
			c.requires = nil
		}
	}
	return gangLabels
}

// countSatisfying counts the needed members, and all the members, that an affinity selects.
func (all constraintsByRole) countSatisfying(affinity *podRule, roles []model.Role) (needed, members int) {
	for i, c := range all {
		if c != nil && slices.Contains(c.satisfies, affinity) {
			needed += roles[i].Min
			members += roles[i].Count
		}
	}
	return needed, members
}

func (c *constraints) appendKey(key []byte) []byte {
	if c == nil {
		return key
	}
	for _, rules := range [][]*podRule{c.avoids, c.countedBy, c.requires, c.satisfies} {
		key = append(key, '|')
		for _, rule := range rules {
			key = strconv.AppendInt(key, int64(rule.id), 10)
			key = append(key, ',')
		}
	}
	return append(key, strings.Join(c.nodeLabels, ",")+"|"+strings.Join(c.gangLabels, ",")...)
}

// findApart works out by which labels members with these constraints repel one another.
func (c *constraints) findApart() {
	for _, rule := range c.avoids {
		if slices.Contains(c.countedBy, rule) && !slices.Contains(c.apart, rule.domains) {
			c.apart = append(c.apart, rule.domains)
		}
	}
}

// isAloneOn reports whether a node can take only one of these members.
func (c *constraints) isAloneOn(node int32) bool {
	return slices.ContainsFunc(c.apart, func(domains *labelIndex) bool { return domains.of[node] != noDomain })
}

// affinityRevision rises whenever the set of domains that satisfy the affinities changes.
func (c *constraints) affinityRevision() (revision int) {
	if c == nil {
		return 0
	}
	for _, rule := range c.requires {
		revision += rule.matches.revision
	}
	return revision
}

// ruleAgainst returns a rule that keeps members with these constraints off a node, or nil.
func (c *Capacity) ruleAgainst(member *constraints, node int32) *podRule {
	for _, rule := range member.avoids {
		if c.pods.around(rule, node) > 0 {
			return rule
		}
	}
	return c.unmetAffinity(member, node)
}

// VolumeInUse names a volume that a request needs, and that another Pod has to itself in the whole cluster. It is "" if there is none.
func (c *Capacity) VolumeInUse(r *Request) string {
	r.refresh()
	for part, shape := range r.shapes {
		if shape.constraints == nil || r.min[part] == 0 {
			continue
		}
		for _, rule := range shape.constraints.avoids {
			if rule.TopologyKey == model.ClusterLabel && rule.Terms[0].Volume != "" && c.isCountedOnFirstNodeOf(shape, rule) {
				return rule.Terms[0].Volume
			}
		}
	}
	return ""
}

func (c *Capacity) isCountedOnFirstNodeOf(shape *Shape, rule *podRule) bool {
	for node := range int32(len(c.pool.nodes)) {
		if shape.allows(node) {
			return c.pods.around(rule, node) > 0
		}
	}
	return false
}

// unmetAffinity returns an affinity that a node does not satisfy, or nil.
func (c *Capacity) unmetAffinity(member *constraints, node int32) *podRule {
	if member == nil || len(member.requires) == 0 || c.isEmptyPool() {
		return nil
	}
	hasMatch := func(rule *podRule) bool { return rule.matches.inCluster[c.pool.nodes[node].cluster] > 0 }
	if member.selectsItself && !slices.ContainsFunc(member.requires, hasMatch) {
		return nil // the member will be the first match in its cluster
	}
	for _, rule := range member.requires {
		if rule.matches.inDomain[rule.domains.of[node]] == 0 {
			return rule
		}
	}
	return nil
}

// rulesTreatAlike reports whether a member's constraints make no difference between two nodes.
func (c *Capacity) rulesTreatAlike(member *constraints, a, b int32) bool {
	if member == nil {
		return true
	}
	tellsApart := func(rule *podRule) bool {
		domainA, domainB := rule.domains.of[a], rule.domains.of[b]
		if domainA == domainB {
			return false
		}
		return rule.domains.isWide() || domainA == noDomain || domainB == noDomain || c.pods.around(rule, a) != c.pods.around(rule, b)
	}
	return c.unmetAffinity(member, a) == c.unmetAffinity(member, b) && !slices.ContainsFunc(member.avoids, tellsApart)
}
