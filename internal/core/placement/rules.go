package placement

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

// rule is a host port, a Pod term or a spread constraint that some Pod in the pool has. Pods of one
// side mark their domains, and Pods of the other look at the marks.
type rule struct {
	ruleSpec
	*partition
	id        int
	selectors []labels.Selector // by term
	invalid   error

	// These are for affinity, which counts the Pods that exist now, on every plane.
	// The version counts the domains that have opened or closed.
	inDomain  map[int32]int
	inCluster map[string]int
	version   int
}

// ruleSpec is what tells rules apart.
type ruleSpec struct {
	Sense sense
	Key   string
	// Terms must all select a Pod.
	Terms []model.PodTerm
	Port  model.HostPort
}

type sense uint8

// Anti-affinity is symmetric, so each of a member's terms makes two rules.
const (
	binds   sense = iota // its owner avoids the Pods whose ports conflict
	shuns                // its owner avoids the Pods that it selects
	guards               // the Pods that it selects avoid its owner
	seeks                // its owner needs a Pod that it selects
	tallies              // its owner counts the Pods that it selects, to keep them even
)

// rulebook has every rule met since the last rebuild, in order.
type rulebook struct {
	rules  []*rule
	bySpec map[string]*rule
	// A rule is listed under its port, or under the values that it requires of one
	// label, or else as broad. So a Pod is not tried against every job's own terms.
	byPort  map[int32][]*rule
	byLabel map[[2]string][]*rule
	broad   []*rule
}

func newRulebook() rulebook {
	return rulebook{bySpec: map[string]*rule{}, byPort: map[int32][]*rule{}, byLabel: map[[2]string][]*rule{}}
}

func (c *catalogue) rule(spec ruleSpec) *rule {
	key, _ := json.Marshal(spec) // it was decoded from JSON
	r := c.bySpec[string(key)]
	if r != nil {
		return r
	}
	r = &rule{ruleSpec: spec, partition: c.partition(spec.Key), id: len(c.rules)}
	c.bySpec[string(key)], c.rules = r, append(c.rules, r)
	switch spec.Sense {
	case binds:
		c.byPort[spec.Port.Port] = append(c.byPort[spec.Port.Port], r)
		return r
	case seeks:
		r.inDomain, r.inCluster = map[int32]int{}, map[string]int{}
	}
	for _, term := range spec.Terms {
		selector, err := metav1.LabelSelectorAsSelector(term.Selector)
		if term.TopologyKey == "" {
			err = errors.New("it has no topologyKey")
		}
		r.selectors, r.invalid = append(r.selectors, selector), err
		if err != nil {
			return r
		}
	}
	c.index(r)
	return r
}

func (b *rulebook) index(r *rule) {
	requirements, _ := r.selectors[0].Requirements()
	for _, required := range requirements {
		if op := required.Operator(); op == selection.Equals || op == selection.In {
			for value := range required.Values() {
				label := [2]string{required.Key(), value}
				b.byLabel[label] = append(b.byLabel[label], r)
			}
			return
		}
	}
	b.broad = append(b.broad, r)
}

func (r *rule) selects(namespace string, set labels.Set) bool {
	for i, term := range r.Terms {
		if len(term.Namespaces) > 0 && !slices.Contains(term.Namespaces, namespace) || !r.selectors[i].Matches(set) {
			return false
		}
	}
	return true
}

// selecting lists the rules that select a Pod, from the one with the id first.
func (b *rulebook) selecting(first int, namespace string, set labels.Set, ports []model.HostPort) (found []*rule) {
	try := func(rules []*rule) {
		for i := len(rules) - 1; i >= 0 && rules[i].id >= first; i-- {
			if rules[i].selects(namespace, set) {
				found = append(found, rules[i])
			}
		}
	}
	try(b.broad)
	if len(b.byLabel) > 0 {
		for key, value := range set {
			try(b.byLabel[[2]string{key, value}])
		}
	}
	for _, port := range ports {
		for _, r := range b.byPort[port.Port] {
			if r.id >= first && r.Port.Protocol == port.Protocol && (r.Port.IP == port.IP || r.Port.IP == "" || port.IP == "") {
				found = append(found, r)
			}
		}
	}
	slices.SortFunc(found, func(a, b *rule) int { return cmp.Compare(a.id, b.id) })
	return slices.Compact(found)
}

func (c *catalogue) antiAffinity(s sense, terms []model.PodTerm) (rules []*rule) {
	for i := range terms {
		rules = append(rules, c.rule(ruleSpec{Sense: s, Key: terms[i].TopologyKey, Terms: terms[i : i+1]}))
	}
	return rules
}

// spareRules is how many rules may pile up, beyond twice those last in use, before
// a rebuild drops the ones whose owners are gone.
const spareRules = 256

// applyRules gives new rules to the gangs and occupants that were there before
// them. It waits for a round, so that many new rules cost one pass.
func (e *Engine) applyRules() {
	first := e.applied
	e.applied = len(e.rules)
	if first == e.applied {
		return
	}
	if slices.ContainsFunc(e.rules[first:], func(r *rule) bool { return r.Sense != guards }) {
		e.occupyAll(first)
	}
	var selected []*entry
	for g := range e.entries {
		if slices.ContainsFunc(g.roles, func(role model.Role) bool {
			return e.selecting(max(first, g.rules), role.Namespace, role.Labels, role.Needs.HostPorts) != nil
		}) {
			selected = append(selected, g)
		}
	}
	slices.SortFunc(selected, inTurn)
	head := e.head
	e.head = nil // or leaving the line would cost it what has been gathered
	for _, g := range selected {
		if g.holds() {
			e.release(g)
			e.reform(g)
			e.hold(g)
		} else {
			e.dequeue(g)
			e.reform(g)
			e.enqueue(g)
		}
	}
	e.head = head
}
