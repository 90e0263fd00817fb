package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// Plural writes a count with its noun: "1 node", "2 nodes".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// describeShortfall says what is missing, in numbers. when is "now" or "when empty".
func (s *Search) describeShortfall(closest domainShortage, when string) string {
	r := s.request
	rule, where := s.describeRule(closest.Domain)
	members := Plural(r.minMembers, "member")
	switch {
	case closest.missing > 0:
		shape := r.shapes[closest.part]
		return fmt.Sprintf("needs %s%s; %s has room for %d %s%s",
			shape.describe(r.min[closest.part]), rule, where, closest.room, when, s.capacity.describeNodesLeftOut(shape))
	case r.groupLabels != nil:
		s.fitsIn(closest.Domain) // this sets mostGroups
		return fmt.Sprintf("needs %s%s, in %s that must each keep to one %s; %s has room for %d of the groups %s",
			members, rule, Plural(len(r.groupLabels), "group"), strings.Join(r.distinctGroupLabels(), " or "), where, s.mostGroups, when)
	case r.hasSpread && !s.capacity.isEmptyPool():
		return fmt.Sprintf("needs %s%s; %s has room %s, but not within its topology spread constraint (%s)",
			members, rule, where, when, s.describeSkew())
	}
	sizes, proviso := r.describeSizes()
	return fmt.Sprintf("needs %s%s; %s has room for each size %s, but not for all together%s", sizes, rule, where, when, proviso)
}

// describeRule words the required topology rule, and names the domain that comes closest.
func (s *Search) describeRule(closest Domain) (rule, where string) {
	label := s.request.rule.Required
	if s.segmentSize > 0 {
		return fmt.Sprintf(" in segments of %d, each in one %s", s.segmentSize, label), "the pool"
	}
	if label == "" {
		return "", "the pool"
	}
	value, _ := s.layout.domain(closest).first.Label(label)
	return " in one " + label, fmt.Sprintf("the best, %s=%s,", label, value)
}

// describeSizes lists the first few parts. The proviso is set if the parts repel one another.
func (r *Request) describeSizes() (sizes, proviso string) {
	const maxListed = 3
	var list []string
	for part, shape := range r.shapes {
		if r.min[part] == 0 {
			continue
		}
		list = append(list, shape.describe(r.min[part]))
		if r.avoidsAny(shape.countedBy) {
			proviso = ", given their Pod anti-affinity or host ports"
		}
	}
	if len(list) > maxListed {
		list = append(list[:maxListed], Plural(len(list)-maxListed, "more size"))
	}
	return strings.Join(list, " and "), proviso
}

// describeSkew gives the counts of the request's first spread constraint.
func (s *Search) describeSkew() string {
	shape := s.request.shapes[slices.IndexFunc(s.request.shapes, (*Shape).hasSpread)]
	c := s.capacity.spreadCounts(shape.constraints.spreads[0])
	pods := slices.DeleteFunc(c.pods, func(pods int) bool { return pods == ineligible })
	values := Plural(len(pods), "value")
	if len(pods) < max(c.minDomains, 1) {
		return fmt.Sprintf("maxSkew is %d, and %s has %s where minDomains is %d", c.maxSkew, c.domains.label, values, c.minDomains)
	}
	return fmt.Sprintf("maxSkew is %d, and the %s of %s have at least %s each, and at most %d",
		c.maxSkew, values, c.domains.label, Plural(c.fewest, "Pod"), slices.Max(pods))
}

// describeNodesLeftOut counts the nodes that a shape may not use, by cause.
func (c *Capacity) describeNodesLeftOut(s *Shape) string {
	var causes []string
	if exclusions := s.describeExclusions(); exclusions != "" {
		causes = append(causes, exclusions)
	}
	counts := c.countNodesByRuleAgainst(s)
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		causes = append(causes, fmt.Sprint(counts[cause], " ", cause))
	}
	if causes == nil {
		return ""
	}
	return ", leaving out nodes (" + strings.Join(causes, ", ") + ")"
}

func (c *Capacity) countNodesByRuleAgainst(s *Shape) map[string]int {
	if s.constraints == nil {
		return nil
	}
	counts := map[string]int{}
	for node := range int32(len(c.pool.nodes)) {
		if !s.allows(node) {
			continue
		}
		if rule := c.ruleAgainst(s.constraints, node); rule != nil {
			counts[rule.describe()]++
		}
	}
	return counts
}

func (r *podRule) describe() string {
	switch r.Effect {
	case avoidPort:
		return fmt.Sprintf("with host port %d in use", r.Port.Port)
	case requireSelected:
		return "with no Pod that its affinity asks for in their " + r.TopologyKey
	}
	if volume := r.Terms[0].Volume; volume != "" {
		return "for another Pod's use of " + volume
	}
	return "for Pod anti-affinity on " + r.TopologyKey
}

// describeExclusions counts the ready nodes that the shape's filter excludes, by cause.
func (s *Shape) describeExclusions() string {
	var causes []string
	for why := otherCluster; why < exclusionCount; why++ {
		if nodes := s.filter.counts[why]; nodes > 0 {
			causes = append(causes, fmt.Sprint(nodes, " ", s.describeExclusion(why)))
		}
	}
	return strings.Join(causes, ", ")
}

func (s *Shape) describeExclusion(why exclusion) string {
	switch why {
	case otherCluster:
		return "outside cluster " + s.needs.Cluster
	case selectorMismatch:
		return "not matching " + s.describeSelectors()
	case volumeOutOfReach:
		return "out of reach of its volumes or devices"
	case noVolumeRoom:
		return s.describeVolumeRoom()
	case featureMissing:
		return "whose kubelet does not declare the feature " + strings.Join(s.needs.DeclaredFeatures, " or ")
	case labelMissing:
		return "without a label that its Pod affinity or spread constraint needs"
	case cordoned:
		return "cordoned"
	default:
		return "with a taint such as " + s.exampleTaint()
	}
}

func (s *Shape) describeVolumeRoom() string {
	var causes []string
	for _, room := range s.needs.VolumeRoom {
		causes = append(causes, room.Others)
	}
	return strings.Join(causes, " or ")
}

// exampleTaint is an untolerated taint of the first node that has any.
func (s *Shape) exampleTaint() (example string) {
	var first *Node
	for node, why := range s.filter.byNode {
		if n := s.pool.nodes[node]; why == tainted && (first == nil || n.Compare(first) < 0) {
			first = n
		}
	}
	taints := first.spec.Taints
	for i := range taints {
		if !tolerates(s.needs.Tolerations, taints[i:i+1]) {
			example = taints[i].ToString()
		}
	}
	return example
}

func (s *Shape) describeSelectors() string {
	var selectors []string
	if len(s.needs.NodeSelector) > 0 {
		selectors = append(selectors, labels.Set(s.needs.NodeSelector).String())
	}
	if s.needs.NodeAffinity != nil {
		selectors = append(selectors, "the required node affinity")
	}
	return strings.Join(selectors, " and ")
}

func (s *Shape) describe(members int) string {
	phrases := append([]string{cmp.Or(s.needs.Requests.String(), "no requests")}, s.needs.Requests.DescribeClaims()...)
	text := Plural(members, "member") + " with " + strings.Join(phrases, " and ")
	if s.constraints == nil || len(s.constraints.apart) == 0 || members == 1 {
		return text
	}
	if label := cmp.Or(s.onePer, s.constraints.apart[0]).label; label != "" {
		return text + " (one per " + label + ", for " + s.describeAntiAffinity(label) + ")"
	}
	return text + fmt.Sprintf(" (one per node, for host port %d)", s.needs.HostPorts[0].Port)
}

// describeAntiAffinity names what keeps the shape's members in different domains of a label.
func (s *Shape) describeAntiAffinity(label string) string {
	for _, term := range s.needs.AntiAffinity {
		if term.TopologyKey == label && term.Volume != "" {
			return term.Volume
		}
	}
	return "Pod anti-affinity"
}
