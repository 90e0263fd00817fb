package fit

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// podRule is a host port, a Pod term or a spread constraint that some Pod in the pool has. That Pod is the rule's owner.
// The Pods on one side of a rule are counted in each domain, and the Pods on the other side are placed by those counts.
type podRule struct {
	ruleSpec
	// id is the rule's place in ruleSet.all.
	id      int
	domains *labelIndex
	// selectors is by term.
	selectors []labels.Selector
	invalid   error
	// matches is set for an affinity.
	matches *affinityMatches
}

// ruleSpec is what tells rules apart.
type ruleSpec struct {
	Effect      effect
	TopologyKey string
	// Terms must all select a Pod.
	Terms []model.PodTerm
	Port  model.HostPort
}

type effect uint8

// Anti-affinity is symmetric, so each of a member's terms makes two rules: avoidSelected and repelSelected.
const (
	avoidPort       effect = iota // the owner avoids the Pods whose ports conflict with its own
	avoidSelected                 // the owner avoids the selected Pods
	repelSelected                 // the selected Pods avoid the owner
	requireSelected               // the owner needs a selected Pod in its domain
	spreadSelected                // the owner keeps the selected Pods even across domains
)

// ruleSet has every rule that the pool has met since it was last reindexed.
type ruleSet struct {
	labels *labelIndexes
	all    []*podRule
	bySpec map[string]*podRule
	// A rule is listed under its port, or under the values that it requires of one label, or else as unindexed.
	// So a Pod is not tested against the terms of every other job.
	byPort    map[int32][]*podRule
	byLabel   map[labelValue][]*podRule
	unindexed []*podRule
}

type labelValue struct{ key, value string }

// RuleCount is how many Pod rules the pool has met. Making a request, or setting occupants, can add rules.
//
// A new rule does not apply to the requests and occupants that were there before it. So that many new rules cost
// one pass, the caller chooses when to call [Pool.ApplyRulesToOccupants] and [Pool.NewRulesSelect].
func (p *Pool) RuleCount() int { return len(p.rules.all) }

// NewRulesSelect reports whether any rule after the first known ones selects the Pods of a role.
// If so, the request for these roles must be made again.
func (p *Pool) NewRulesSelect(known int, roles []model.Role) bool {
	for i := range roles {
		if len(p.rules.selectingRole(known, &roles[i])) > 0 {
			return true
		}
	}
	return false
}

func newRuleSet(indexes *labelIndexes) ruleSet {
	return ruleSet{
		labels:  indexes,
		bySpec:  map[string]*podRule{},
		byPort:  map[int32][]*podRule{},
		byLabel: map[labelValue][]*podRule{},
	}
}

// rule finds or adds a rule.
func (s *ruleSet) rule(spec ruleSpec) *podRule {
	key, _ := json.Marshal(spec) // its parts were decoded from JSON
	if r := s.bySpec[string(key)]; r != nil {
		return r
	}
	r := &podRule{ruleSpec: spec, id: len(s.all), domains: s.labels.index(spec.TopologyKey)}
	s.bySpec[string(key)] = r
	s.all = append(s.all, r)
	if spec.Effect == avoidPort {
		s.byPort[spec.Port.Port] = append(s.byPort[spec.Port.Port], r)
		return r
	}
	if spec.Effect == requireSelected {
		r.matches = &affinityMatches{inDomain: map[int32]int{}, inCluster: map[string]int{}}
	}
	r.selectors, r.invalid = parseSelectors(spec.Terms)
	if r.invalid == nil {
		s.indexByLabel(r)
	}
	return r
}

func parseSelectors(terms []model.PodTerm) (selectors []labels.Selector, err error) {
	for _, term := range terms {
		if term.TopologyKey == "" {
			return nil, errors.New("it has no topologyKey")
		}
		selector, err := metav1.LabelSelectorAsSelector(term.Selector)
		if err != nil {
			return nil, err
		}
		selectors = append(selectors, selector)
	}
	return selectors, nil
}

func (s *ruleSet) indexByLabel(r *podRule) {
	requirements, _ := r.selectors[0].Requirements()
	for _, required := range requirements {
		if op := required.Operator(); op != selection.Equals && op != selection.In {
			continue
		}
		for value := range required.Values() {
			label := labelValue{required.Key(), value}
			s.byLabel[label] = append(s.byLabel[label], r)
		}
		return
	}
	s.unindexed = append(s.unindexed, r)
}

func (s *ruleSet) antiAffinity(e effect, terms []model.PodTerm) (rules []*podRule) {
	for i := range terms {
		rules = append(rules, s.rule(ruleSpec{Effect: e, TopologyKey: terms[i].TopologyKey, Terms: terms[i : i+1]}))
	}
	return rules
}

// pod is what rules select by.
type pod struct {
	namespace string
	labels    labels.Set
	ports     []model.HostPort
}

func (s *ruleSet) selectingRole(firstID int, role *model.Role) []*podRule {
	return s.selecting(firstID, pod{role.Namespace, role.Labels, role.Needs.HostPorts})
}

func (s *ruleSet) selectingOccupant(firstID int, o *model.Occupant) []*podRule {
	isPod := o.Namespace != "" || len(o.Labels) > 0 || len(o.HostPorts) > 0
	if !isPod {
		return nil
	}
	return s.selecting(firstID, pod{o.Namespace, o.Labels, o.HostPorts})
}

// selecting lists, in order, the rules from firstID on that select a Pod.
func (s *ruleSet) selecting(firstID int, p pod) []*podRule {
	if firstID >= len(s.all) {
		return nil
	}
	found := appendSelecting(nil, s.unindexed, firstID, p)
	if len(s.byLabel) > 0 {
		for key, value := range p.labels {
			found = appendSelecting(found, s.byLabel[labelValue{key, value}], firstID, p)
		}
	}
	for _, port := range p.ports {
		found = appendSelecting(found, s.byPort[port.Port], firstID, p)
	}
	slices.SortFunc(found, func(a, b *podRule) int { return cmp.Compare(a.id, b.id) })
	return slices.Compact(found)
}

func appendSelecting(found, rules []*podRule, firstID int, p pod) []*podRule {
	for i := len(rules) - 1; i >= 0 && rules[i].id >= firstID; i-- {
		if rules[i].selects(p) {
			found = append(found, rules[i])
		}
	}
	return found
}

func (r *podRule) selects(p pod) bool {
	if r.Effect == avoidPort {
		return slices.ContainsFunc(p.ports, r.conflictsWith)
	}
	for i, term := range r.Terms {
		inNamespace := len(term.Namespaces) == 0 || slices.Contains(term.Namespaces, p.namespace)
		if !inNamespace || !r.selectors[i].Matches(p.labels) {
			return false
		}
	}
	return true
}

func (r *podRule) conflictsWith(port model.HostPort) bool {
	sameAddress := r.Port.IP == port.IP || r.Port.IP == "" || port.IP == ""
	return sameAddress && r.Port.Port == port.Port && r.Port.Protocol == port.Protocol
}
