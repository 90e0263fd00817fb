package placement

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// skew is a topology spread constraint. Its rule marks the nodes of the Pods that it counts.
type skew struct {
	rule             *rule
	domains          *partition
	most, minDomains int
	// counted says which nodes' Pods count, and with them which domains there are.
	counted filter
}

func (c *catalogue) skews(needs *model.Needs) (skews []skew) {
	var labels []string
	for _, s := range needs.Spread {
		labels = append(labels, s.TopologyKey)
	}
	for _, s := range needs.Spread {
		counted := model.Needs{Cluster: needs.Cluster, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}
		if !s.IgnoreAffinity {
			counted.NodeSelector, counted.NodeAffinity = needs.NodeSelector, needs.NodeAffinity
		}
		if s.HonourTaints {
			counted.Tolerations = needs.Tolerations
		}
		if s.Selector != nil && len(s.Selector.MatchLabels)+len(s.Selector.MatchExpressions) == 0 {
			s.Selector = nil // as in kube-scheduler, where it counts no Pod
		}
		skews = append(skews, skew{
			rule: c.rule(ruleSpec{Sense: tallies, Terms: []model.PodTerm{s.PodTerm}}), domains: c.partition(s.TopologyKey),
			most: s.MaxSkew, minDomains: s.MinDomains, counted: c.filter(counted, labels),
		})
	}
	return skews
}

// balance is how many Pods a constraint counts in each domain, as members are put.
type balance struct {
	skew
	pods []int // by domain; -1 for one that does not count
	// least is the lowest count, and atLeast how many domains have it.
	least, atLeast int
}

func (p *plane) balance(s skew) *balance {
	b := &balance{skew: s, pods: slices.Repeat([]int{-1}, len(s.domains.nodes))}
	for node, d := range s.domains.of {
		if d >= 0 && s.counted.allows(node) {
			b.pods[d] = max(b.pods[d], 0) + p.marks.at(s.rule, node)
		}
	}
	b.findLeast()
	return b
}

func (b *balance) findLeast() {
	domains := 0
	b.least, b.atLeast = math.MaxInt, 0
	for _, pods := range b.pods {
		if pods < 0 {
			continue
		}
		domains++
		if pods < b.least {
			b.least, b.atLeast = pods, 0
		}
		if pods == b.least {
			b.atLeast++
		}
	}
	if domains < max(b.minDomains, 1) {
		b.least, b.atLeast = 0, math.MaxInt
	}
}

func (b *balance) add(s *shape, node int) {
	d := b.domains.of[node]
	if d < 0 || !b.counted.allows(node) || !slices.Contains(s.marks(), b.rule) {
		return
	}
	b.pods[d]++
	if b.pods[d] == b.least+1 {
		b.atLeast--
		if b.atLeast == 0 {
			b.findLeast()
		}
	}
}

// evenly puts members one at a time, each where its constraints count the fewest
// Pods, and checks each as kube-scheduler would. The parts take turns, since one's
// members may make way for another's.
func (t *trial) evenly(counts []int, d domain) bool {
	balances, left, keep := make([][]*balance, len(counts)), slices.Clone(counts), len(t.picks)
	for part, s := range t.form.shapes {
		for i := 0; s.skewed() && counts[part] > 0 && i < len(s.ties.skews); i++ {
			balances[part] = append(balances[part], t.balance(s.ties.skews[i]))
		}
	}
	all := slices.Concat(balances...)
	for progress := true; progress; {
		progress = false
		for part := range left {
			if left[part] == 0 {
				continue
			}
			if node := t.evenest(part, d, balances[part]); node >= 0 {
				t.put(part, node, 1)
				for _, b := range all {
					b.add(t.form.shapes[part], node)
				}
				left[part], progress = left[part]-1, true
			}
		}
	}
	if slices.Max(left) > 0 {
		t.undo(keep)
		return false
	}
	return true
}

// evenest is the node for a part's next member, or -1. Of two as good, it takes the fuller.
func (t *trial) evenest(part int, d domain, balances []*balance) int {
	v, best, fewest, tightest := t.views[part].sync(), -1, math.MaxInt, int32(0)
	itself := make([]int, len(balances))
	for i, b := range balances {
		if slices.Contains(v.marks(), b.rule) {
			itself[i] = 1
		}
	}
	for position, end := t.layout.span(d); position < end; position++ {
		node, room, pods := t.layout.nodes[position], v.byNode[position], 0
		for i := 0; i < len(balances) && room > 0; i++ {
			b := balances[i]
			here := b.pods[b.domains.of[node]]
			pods += here
			if here+itself[i]-b.least > b.most {
				room = 0
			}
		}
		if room > 0 && (pods < fewest || pods == fewest && room < tightest) {
			best, fewest, tightest = node, pods, room
		}
	}
	return best
}

func (s *shape) skewed() bool { return s.ties != nil && s.ties.skews != nil }

// tallied reports whether some constraint counts a seat's Pod, which may then make way for a gang that waits.
func (s seat) tallied() bool {
	return slices.ContainsFunc(s.shape.marks(), func(r *rule) bool { return r.Sense == tallies })
}
