package fit_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// mixedPool is a pool of CPU nodes and GPU nodes in two clusters, with its own account of what is taken on each.
type mixedPool struct {
	random   *rand.Rand
	nodes    []model.Node
	taken    []model.Resources
	pool     *fit.Pool
	capacity *fit.Capacity
	// hasNICs gives some nodes another scarce resource, which must cost no GPU.
	hasNICs bool
}

func clusterOf(node int) string { return fmt.Sprint("c", node%2) }

func newMixedPool(seed uint64) *mixedPool {
	m := &mixedPool{random: rand.New(rand.NewPCG(seed, 15)), hasNICs: seed%2 == 1}
	size := 3 + m.random.IntN(10)
	m.nodes, m.taken = make([]model.Node, size), make([]model.Resources, size)
	for i := range size {
		m.redraw(i)
	}
	m.pool = m.load(true)
	m.capacity = m.pool.NewCapacity()
	return m
}

func (m *mixedPool) oneOf(values ...int64) int64 { return values[m.random.IntN(len(values))] }

func (m *mixedPool) redraw(i int) {
	has := model.Resources{"cpu": m.oneOf(16, 24, 32), "memory": m.oneOf(32, 64), "gpu": m.oneOf(0, 0, 2, 4, 8), "kvm": 100}
	if m.hasNICs {
		has["nic"] = m.oneOf(0, 0, 1, 50)
	}
	labels := map[string]string{"rack": fmt.Sprint(clusterOf(i), m.random.IntN(2)), "host": fmt.Sprint(i)}
	m.nodes[i] = model.Node{Name: fmt.Sprint(i), Ready: true, Allocatable: has, Labels: labels}
	m.redrawTaken(i)
}

func (m *mixedPool) redrawTaken(i int) {
	m.taken[i] = model.Resources{}
	for _, name := range []string{"cpu", "memory", "gpu"} {
		m.taken[i][name] = m.nodes[i].Allocatable[name] * m.oneOf(0, 0, 1, 2, 3, 4) / 4
	}
}

func (m *mixedPool) set(pool *fit.Pool, i int, node model.Node) {
	pool.SetNode(clusterOf(i), node)
	pool.SetOccupants(clusterOf(i), node.Name, []model.Occupant{{Requests: m.taken[i]}})
}

// load makes a new pool. Without GPUs, it places CPU work as if there were nothing to spare.
func (m *mixedPool) load(withGPUs bool) *fit.Pool {
	pool := fit.NewPool([]string{"rack"})
	for i, node := range m.nodes {
		if !withGPUs {
			node.Allocatable = maps.Clone(node.Allocatable)
			delete(node.Allocatable, "gpu")
			delete(node.Allocatable, "nic")
		}
		m.set(pool, i, node)
	}
	pool.Reindex()
	return pool
}

func (m *mixedPool) changeOneNode() {
	i := m.random.IntN(len(m.nodes))
	if m.random.IntN(2) == 0 {
		m.redraw(i)
	} else {
		m.redrawTaken(i)
	}
	m.set(m.pool, i, m.nodes[i])
}

func (m *mixedPool) cpuRole(members int) model.Role {
	return model.Role{Count: members, Min: members, Needs: model.Needs{Requests: model.Resources{"cpu": m.oneOf(1, 3, 6, 10), "memory": m.oneOf(1, 4, 12)}}}
}

func place(capacity *fit.Capacity, pool *fit.Pool, roles []model.Role, rule model.Topology) []fit.Member {
	request := pool.Request(roles, rule)
	return capacity.Place(request, request.Max())
}

// loss counts a thousand for each member on a GPU node, and one for each GPU that the members strand.
type loss = int64

const (
	perMemberOnGPUNode loss = 1000
	impossible         loss = math.MaxInt32
)

func (m *mixedPool) lossOn(i int, each model.Resources, members int) loss {
	has := m.nodes[i].Allocatable
	before, after := has["gpu"]-m.taken[i]["gpu"], has["gpu"]-m.taken[i]["gpu"] // the GPUs that are idle and usable
	for name, amount := range each {
		free := has[name] - m.taken[i][name]
		left := free - amount*int64(members)
		if left < 0 {
			return impossible
		}
		before, after = min(before, free*has["gpu"]/has[name]), min(after, left*has["gpu"]/has[name])
	}
	return min(has["gpu"], 1)*int64(members)*perMemberOnGPUNode + before - after
}

func (m *mixedPool) lossOf(members []fit.Member, each model.Resources) (sum loss) {
	names := nodesOf(members)
	for i, node := range m.nodes {
		sum += m.lossOn(i, each, len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name != node.Name })))
	}
	return sum
}

// leastLoss tries every number of members on every node, in each domain.
func (m *mixedPool) leastLoss(each model.Resources, members int, domainOf func(node int) string) loss {
	byDomain := map[string][]loss{}
	for i := range m.nodes {
		before := byDomain[domainOf(i)]
		if before == nil {
			before = append([]loss{0}, slices.Repeat([]loss{impossible}, members)...)
		}
		after := slices.Clone(before)
		for total := range after {
			for here := range total + 1 {
				after[total] = min(after[total], before[total-here]+m.lossOn(i, each, here))
			}
		}
		byDomain[domainOf(i)] = after
	}
	least := impossible
	for _, losses := range byDomain {
		least = min(least, losses[members])
	}
	return least
}

func (m *mixedPool) leastLossUnder(rule model.Topology, role model.Role) loss {
	if rule.Required != "" {
		return m.leastLoss(role.Needs.Requests, role.Min, func(i int) string { return m.nodes[i].Labels["rack"] })
	}
	if inOneCluster := m.leastLoss(role.Needs.Requests, role.Min, clusterOf); inOneCluster < impossible {
		return inOneCluster
	}
	return m.leastLoss(role.Needs.Requests, role.Min, func(int) string { return "" })
}

// As few members as possible go to GPU nodes. A lone member strands the fewest GPUs, and gangs nearly so.
func TestCPUWorkStrandsTheFewestGPUs(t *testing.T) {
	var stranded, fewest loss
	for seed := range uint64(600) {
		m := newMixedPool(seed)
		for range 10 {
			m.changeOneNode()
			role := m.cpuRole(int(m.oneOf(1, 1, 2, 3, 5, 9)))
			rule := []model.Topology{{}, {Preferred: "rack"}, {Required: "rack"}}[m.random.IntN(3)]
			members, want := place(m.capacity, m.pool, []model.Role{role}, rule), m.leastLossUnder(rule, role)
			require.Equal(t, want < impossible, members != nil, "seed %d", seed)
			if members == nil {
				continue
			}
			got := m.lossOf(members, role.Needs.Requests)
			require.Equal(t, want/perMemberOnGPUNode, got/perMemberOnGPUNode, "seed %d", seed)
			require.True(t, got == want || got > want && role.Min > 1, "seed %d: %d, not %d", seed, got, want)
			stranded, fewest = stranded+got%perMemberOnGPUNode, fewest+want%perMemberOnGPUNode
		}
	}
	t.Logf("%d GPUs were stranded, and the fewest possible is %d", stranded, fewest)
	require.Greater(t, fewest, loss(1000))
	require.InEpsilon(t, fewest, stranded, 0.03)
}

// anyCPUGang has one or two roles, and perhaps extras, segments, groups, a spread constraint or anti-affinity.
func (m *mixedPool) anyCPUGang() (roles []model.Role, rule model.Topology) {
	for range m.oneOf(1, 1, 2) {
		roles = append(roles, m.cpuRole(int(m.oneOf(2, 4))))
	}
	last := &roles[len(roles)-1]
	last.Count += int(m.oneOf(0, 2, 20))
	last.Namespace, last.Labels = "n", map[string]string{"app": fmt.Sprint(m.random.Uint64())}
	term := model.PodTerm{Selector: &metav1.LabelSelector{MatchLabels: last.Labels}, TopologyKey: []string{"rack", "host"}[m.random.IntN(2)]}
	switch m.random.IntN(7) {
	case 0:
		rule = model.Topology{Required: "rack"}
	case 1:
		rule = model.Topology{Required: "rack", Segment: 2}
	case 2:
		rule = model.Topology{Preferred: "rack", Segment: 2}
	case 3:
		last.Groups = []model.Group{{Name: "g", Label: "rack"}}
	case 4:
		last.Needs.Spread = []model.Spread{{PodTerm: term, MaxSkew: 2}}
	case 5:
		last.Needs.AntiAffinity = []model.PodTerm{term}
	}
	return roles, rule
}

func (m *mixedPool) onGPUNodes(members []fit.Member) (count int) {
	for _, member := range members {
		i := slices.IndexFunc(m.nodes, func(n model.Node) bool { return n.Name == member.Node.Name() })
		count += int(min(m.nodes[i].Allocatable["gpu"], 1))
	}
	return count
}

func requireRacksKept(t *testing.T, members []fit.Member, rule model.Topology) {
	if rule.Required == "" {
		return
	}
	for i, member := range members {
		first := 0
		if rule.Segment > 0 {
			first = i - i%rule.Segment
		}
		want, _ := members[first].Node.Label("rack")
		got, _ := member.Node.Label("rack")
		require.Equal(t, want, got)
	}
}

// Sparing GPUs changes where members go, and never how many start. Nor does it depend on what was asked before.
func TestSparingChangesOnlyWhere(t *testing.T) {
	var seed uint64
	t.Cleanup(func() { t.Logf("the last seed was %d", seed) })
	moved := 0
	for seed = range uint64(400) {
		m := newMixedPool(seed)
		for range 10 {
			m.changeOneNode()
			roles, rule := m.anyCPUGang()
			fresh, withoutGPUs := m.load(true), m.load(false)
			members, unspared := place(m.capacity, m.pool, roles, rule), place(withoutGPUs.NewCapacity(), withoutGPUs, roles, rule)
			require.Len(t, members, len(unspared))
			require.Equal(t, nodesOf(place(fresh.NewCapacity(), fresh, roles, rule)), nodesOf(members))
			requireRacksKept(t, members, rule)
			require.LessOrEqual(t, m.onGPUNodes(members), m.onGPUNodes(unspared))
			moved += m.onGPUNodes(unspared) - m.onGPUNodes(members)
		}
	}
	require.Greater(t, moved, 1000)
}
