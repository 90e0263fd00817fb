package placement

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-scheduler/muster/internal/gang"
)

// shape is what one member asks of its node. Members that ask the same share one.
type shape struct {
	needs  gang.Needs
	filter filter
	ties   *ties
	// asks is by resource, and lacking says that it also asks for one that no node has.
	asks    []int64
	lacking bool
	size    float64 // as a dominant share
}

// exclusion is why a member may not run on a node.
type exclusion uint8

const (
	allowed exclusion = iota
	elsewhere
	unmatched
	unlabelled
	cordoned
	tainted
)

// filter is a shape's verdict on each node. It is nil if all are allowed.
type filter []exclusion

func (f filter) allows(node int) bool { return f == nil || f[node] == allowed }

func newFilter(needs gang.Needs, labels []string, nodes []*node) (f filter) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: needs.NodeSelector}}
	if needs.NodeAffinity != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: needs.NodeAffinity}}
	}
	affinity, candidate := nodeaffinity.GetRequiredNodeAffinity(pod), new(corev1.Node)
	cordon := []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	for i, n := range nodes {
		candidate.ObjectMeta = metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}
		var why exclusion
		// A selector that does not parse matches nothing; validation refuses those.
		switch match, _ := affinity.Match(candidate); {
		case needs.Cluster != "" && needs.Cluster != n.cluster:
			why = elsewhere
		case !match:
			why = unmatched
		case slices.ContainsFunc(labels, func(label string) bool { return !n.has(label) }):
			why = unlabelled
		case n.Cordoned && repels(cordon, needs.Tolerations):
			why = cordoned
		case repels(n.Taints, needs.Tolerations):
			why = tainted
		default:
			continue
		}
		if f == nil {
			f = make(filter, len(nodes))
		}
		f[i] = why
	}
	return f
}

func repels(taints []corev1.Taint, tolerations []corev1.Toleration) bool {
	if len(taints) == 0 {
		return false
	}
	_, found := schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), taints, tolerations,
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, true)
	return found
}

// form is what a gang asks of the pool. Gangs that ask the same share one, and
// so share the finding that they do not fit.
type form struct {
	topology gang.Topology
	layout   *layout
	roles    []formRole
	// A part is the members of one shape, whatever their roles.
	shapes     []*shape // by part
	least, all []int    // members, by part
	needed     int
	asks       []float64 // the minimum's, by resource
	// unsupported names a constraint that keeps it from ever being placed. overTied
	// says that its topology rule, which stands for its affinity, asks more than that does.
	unsupported string
	overTied    bool

	judged    bool
	lasting   gang.Wait // why it can never fit, once judged
	blockedAt int       // the Engine.freed at which it did not fit
	refusedIn int       // the round in which the head could not spare its room
	spared    memo[bool]
	shortfall memo[shortfall]
}

type formRole struct{ part, min, count int }

// memo is something worked out at one Engine.version.
type memo[T any] struct {
	version int
	value   T
}

func (m *memo[T]) at(version int, work func() T) T {
	if m.version != version {
		m.version, m.value = version, work()
	}
	return m.value
}

// catalogue shares shapes, filters and forms out, for one inventory.
type catalogue struct {
	*inventory
	rulebook
	filters map[string]*filter
	shapes  map[string]*shape
	forms   map[string]*form
	key     []byte
}

// maxCatalogue bounds each table. Forgetting costs only some sharing.
const maxCatalogue = 1 << 14

func newCatalogue(inv *inventory) *catalogue {
	return &catalogue{inventory: inv, rulebook: newRulebook(), filters: map[string]*filter{}, shapes: map[string]*shape{}, forms: map[string]*form{}}
}

func intern[T any](table map[string]*T, key []byte, limit int, create func() *T) *T {
	item := table[string(key)]
	if item == nil {
		if len(table) >= limit {
			clear(table)
		}
		item = create()
		table[string(key)] = item
	}
	return item
}

func (c *catalogue) form(roles []gang.Role, topology gang.Topology) *form {
	byRole := c.tiesOf(roles, topology.Required)
	tiesOf := func(role int) *ties {
		if byRole == nil {
			return nil
		}
		return byRole[role]
	}
	c.key = append(append(append(append(c.key[:0], topology.Required...), ' '), topology.Preferred...), ' ')
	c.key = strconv.AppendInt(c.key, int64(topology.Segment), 10)
	for i := range roles {
		c.key = strconv.AppendInt(append(c.key, '\n'), int64(roles[i].Min), 10)
		c.key = strconv.AppendInt(append(c.key, ' '), int64(roles[i].Count), 10)
		c.key = tiesOf(i).appendKey(appendNeeds(c.key, &roles[i].Needs))
	}
	return intern(c.forms, c.key, maxCatalogue, func() *form {
		f, parts := &form{topology: topology, layout: c.layout(topology), asks: make([]float64, len(c.resources))}, map[*shape]int{}
		for i := range roles {
			s, role := c.shape(roles[i].Needs, tiesOf(i)), &roles[i]
			if role.Count > 0 {
				f.unsupported = cmp.Or(f.unsupported, role.Needs.Unsupported)
			}
			part, known := parts[s]
			if !known {
				part, parts[s] = len(f.shapes), len(f.shapes)
				f.shapes, f.least, f.all = append(f.shapes, s), append(f.least, 0), append(f.all, 0)
			}
			f.roles, f.needed = append(f.roles, formRole{part, role.Min, role.Count}), f.needed+role.Min
			f.least[part], f.all[part] = f.least[part]+role.Min, f.all[part]+role.Count
			for r, amount := range s.asks {
				f.asks[r] += float64(amount) * float64(role.Min)
			}
		}
		c.tie(f)
		return f
	})
}

func (c *catalogue) shape(needs gang.Needs, t *ties) *shape {
	return intern(c.shapes, t.appendKey(appendNeeds(nil, &needs)), maxCatalogue, func() *shape {
		s := &shape{needs: needs, ties: t, asks: make([]int64, len(c.resources))}
		for name, amount := range needs.Requests {
			if r := slices.Index(c.resources, name); r >= 0 {
				s.asks[r] = amount
			} else {
				s.lacking = true
			}
		}
		s.asks[pods]++
		s.size = dominant(c.inventory, s.asks)
		var labels []string
		if t != nil {
			t.keepApart()
			labels = t.labels
		}
		if key := append(appendConstraints(nil, &needs), strings.Join(labels, ",")...); key != nil || c.restricted {
			s.filter = *intern(c.filters, key, maxCatalogue/16, func() *filter { return new(newFilter(needs, labels, c.nodes)) })
		}
		return s
	})
}

func appendNeeds(key []byte, needs *gang.Needs) []byte {
	names := make([]string, 0, 8)
	for name := range needs.Requests {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		key = strconv.AppendInt(append(append(append(key, ' '), name...), '='), needs.Requests[name], 10)
	}
	return appendConstraints(key, needs)
}

// appendConstraints leaves out those between Pods, which count as ties.
func appendConstraints(key []byte, needs *gang.Needs) []byte {
	if len(needs.NodeSelector)+len(needs.Tolerations)+len(needs.Cluster)+len(needs.Unsupported) == 0 && needs.NodeAffinity == nil {
		return key
	}
	encoded, _ := json.Marshal(gang.Needs{ // it was decoded from JSON
		NodeSelector: needs.NodeSelector, NodeAffinity: needs.NodeAffinity, Tolerations: needs.Tolerations,
		Cluster: needs.Cluster, Unsupported: needs.Unsupported,
	})
	return append(key, encoded...)
}
