package fit_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// machine has 8 CPUs and as many GPUs, of model x.
func machine(name, rack string) model.Node {
	return model.Node{
		Name: name, Ready: true, Allocatable: model.Resources{"cpu": 8000, "gpu": 8},
		Labels: map[string]string{"host": name, "rack": rack, "model": "x"},
	}
}

func machines(count int) (nodes []model.Node) {
	for i := range count {
		nodes = append(nodes, machine(fmt.Sprint(i), fmt.Sprint(i/64)))
	}
	return nodes
}

func asking(members int, requests model.Resources) model.Role {
	return model.Role{Count: members, Min: members, Needs: model.Needs{Requests: requests}}
}

func term(app, label string) model.PodTerm {
	return model.PodTerm{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, TopologyKey: label}
}

// onePerNode is two parts of a size each, on nodes of model x.
func onePerNode(size int) (roles []model.Role) {
	for i := range int64(2) {
		role := asking(size, model.Resources{"cpu": 1000 + i})
		role.Labels = map[string]string{"app": "x"}
		role.Needs.AntiAffinity = []model.PodTerm{term("x", "host")}
		role.Needs.NodeSelector = map[string]string{"model": "x"}
		roles = append(roles, role)
	}
	return roles
}

// bookOn books one member on a node, whether or not it has room.
func bookOn(pool *fit.Pool, c *fit.Capacity, node string, role model.Role) []fit.Member {
	members := []fit.Member{{Node: pool.Node("c", node), Shape: pool.Request([]model.Role{role}, model.Topology{}).ShapeOf(0)}}
	c.Book(members)
	return members
}

func cpus(milli int64) model.Role { return asking(1, model.Resources{"cpu": milli}) }

func TestAMissOutlastsWhatCannotHelp(t *testing.T) {
	other := machine("other", "0")
	other.Labels["model"] = "y"
	pool := newPool(append(machines(4), other)...)
	c, r := pool.NewCapacity(), pool.Request(onePerNode(2), model.Topology{})
	holder, small := bookOn(pool, c, "0", cpus(8000)), bookOn(pool, c, "1", cpus(3000))
	elsewhere := bookOn(pool, c, "other", cpus(8000))
	var miss fit.Miss
	assert.False(t, miss.Stands(c, r), "nothing is recorded")
	require.False(t, c.Fits(r))
	miss.Record(c, r)
	assert.False(t, miss.Stands(c.Clone(), r))
	assert.False(t, miss.Stands(c, pool.Request(onePerNode(3), model.Topology{})))

	passing := bookOn(pool, c, "2", cpus(8000))
	assert.True(t, miss.Stands(c, r), "a booking")
	c.Release(passing)
	assert.True(t, miss.Stands(c, r), "a booking that came and went")
	c.Release(small)
	assert.True(t, miss.Stands(c, r), "room on a node that takes only one member")
	c.Release(elsewhere)
	other.Labels = map[string]string{"model": "z"}
	pool.SetNode("c", other)
	assert.True(t, miss.Stands(c, r), "changes to a node that it cannot use")
	relabelled := machine("3", "0")
	relabelled.Labels["colour"] = "red"
	pool.SetNode("c", relabelled)
	assert.True(t, miss.Stands(c, r), "a label that means nothing to it")

	c.Try(func() {
		c.Release(holder)
		assert.False(t, miss.Stands(c, r))
	})
	assert.True(t, miss.Stands(c, r), "a release that was rolled back")
	c.Release(holder)
	assert.False(t, miss.Stands(c, r))
	c.Book(holder)
	assert.True(t, miss.Stands(c, r), "a release that was taken back")
}

func TestAMissFallsOnlyWhenAnotherCombinationFits(t *testing.T) {
	pool := newPool(machine("0", "a"), node("no-cpus", "a"), machine("1", "a"))
	c, r := pool.NewCapacity(), pool.Request([]model.Role{cpus(3001), cpus(4000)}, model.Topology{})
	bookOn(pool, c, "1", cpus(6000))
	first, second := bookOn(pool, c, "0", cpus(1000)), bookOn(pool, c, "0", cpus(1000))
	var miss fit.Miss
	miss.Record(c, r)
	c.Release(first)
	assert.True(t, miss.Stands(c, r))
	c.Release(second)
	assert.False(t, miss.Stands(c, r))
}

func TestFeasibilityOutlastsChangesToOtherNodes(t *testing.T) {
	pool := newPool(machines(5)...)
	r := pool.Request(onePerNode(2), model.Topology{})
	require.Empty(t, r.Infeasibility())
	pool.RemoveNode("c", "4")
	assert.Empty(t, r.Infeasibility())
	pool.RemoveNode("c", "0")
	assert.Equal(t, events.ReasonNeverFits, r.Infeasibility())
	pool.SetNode("c", machine("5", "0"))
	assert.Empty(t, r.Infeasibility())
}

// world is a small pool that changes at random, and a request of any kind.
type world struct {
	*testing.T
	random   *rand.Rand
	pool     *fit.Pool
	capacity *fit.Capacity
	nodes    map[string]model.Node
	roles    []model.Role
	rule     model.Topology
	request  *fit.Request
	held     [][]fit.Member
	miss     fit.Miss
}

const worldSize = 6

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{T: t, random: rand.New(rand.NewPCG(seed, 15)), pool: newPool(machine("0", "0")), nodes: map[string]model.Node{}}
	for i := range worldSize {
		w.setNode(fmt.Sprint(i))
	}
	w.rule = []model.Topology{{}, {}, inOneRack, {Required: "rack", Segment: 2}}[w.random.IntN(4)]
	for range 1 + w.random.IntN(3) {
		w.roles = append(w.roles, w.randomRole())
	}
	w.capacity, w.request = w.pool.NewCapacity(), w.pool.Request(w.roles, w.rule)
	return w
}

func (w *world) setNode(name string) {
	n := machine(name, fmt.Sprint(w.random.IntN(2)))
	n.Ready = w.random.IntN(8) > 0
	n.Labels["model"] = []string{"x", "x", "y"}[w.random.IntN(3)]
	n.Labels["zone"] = fmt.Sprint(w.random.IntN(3))
	n.Allocatable["gpu"] = 4 << w.random.IntN(2)
	w.nodes[name] = n
	w.pool.SetNode("c", n)
}

func (w *world) randomRequests() model.Resources {
	return model.Resources{"cpu": 1 + w.random.Int64N(4000), "gpu": w.random.Int64N(5)}
}

func (w *world) randomRole() model.Role {
	role := asking(max(w.rule.Segment, 1+w.random.IntN(2)), w.randomRequests())
	role.Labels = map[string]string{"app": "x"}
	label := []string{"host", "rack", "zone"}[w.random.IntN(3)]
	app := []string{"x", "y"}[w.random.IntN(2)]
	switch w.random.IntN(9) {
	case 0:
		role.Needs.NodeSelector = map[string]string{"model": "x"}
	case 1:
		role.Needs.AntiAffinity = []model.PodTerm{term(app, label)}
	case 2:
		role.Needs.Affinity = []model.PodTerm{term(app, label)}
	case 3:
		role.Needs.HostPorts = []model.HostPort{{Port: 80}}
	case 4:
		role.Groups = []model.Group{{Name: app, Label: label}}
	case 5:
		if len(w.roles) == 0 {
			role.Needs.Spread = []model.Spread{{PodTerm: term(app, label), MaxSkew: 1}}
		}
	}
	return role
}

func (w *world) randomHolder() []fit.Member {
	role := asking(1, w.randomRequests())
	role.Labels = map[string]string{"app": []string{"x", "y", "z", "z"}[w.random.IntN(4)]}
	if w.random.IntN(6) == 0 {
		role.Needs.HostPorts = []model.HostPort{{Port: 80}}
	}
	return bookOn(w.pool, w.capacity, fmt.Sprint(w.random.IntN(worldSize)), role)
}

func (w *world) change() {
	name := fmt.Sprint(w.random.IntN(worldSize))
	switch n := w.random.IntN(12); {
	case n == 0:
		w.setNode(name)
	case n == 1 && w.random.IntN(4) == 0:
		delete(w.nodes, name)
		w.pool.RemoveNode("c", name)
		w.pool.ForgetUnusedNodes()
	case n == 2:
		w.capacity.Try(w.hypothesis)
	case w.random.IntN(20) < len(w.held):
		i := w.random.IntN(len(w.held))
		w.capacity.Release(w.held[i])
		w.pool.RemovePods(w.held[i])
		w.held = append(w.held[:i], w.held[i+1:]...)
	default:
		members := w.randomHolder()
		w.pool.AddPods(members)
		w.held = append(w.held, members)
	}
}

func (w *world) hypothesis() {
	for _, members := range w.held {
		if w.random.IntN(4) == 0 {
			w.capacity.Release(members)
			w.checkMiss()
		}
	}
	w.capacity.Try(func() {
		w.capacity.Book(slices.Concat(w.held...))
		w.checkMiss()
	})
}

func (w *world) checkMiss() {
	stands, fits := w.miss.Stands(w.capacity, w.request), w.capacity.Fits(w.request)
	require.False(w, stands && fits && w.searchIsExact())
	if !stands && !fits {
		w.miss.Record(w.capacity, w.request)
		require.True(w, w.miss.Stands(w.capacity, w.request))
	}
}

// searchIsExact is false where a search can overlook a way to fit, and so find one in less room.
func (w *world) searchIsExact() bool {
	hasGroups := slices.ContainsFunc(w.roles, func(role model.Role) bool { return role.Groups != nil })
	repels := slices.ContainsFunc(w.roles, func(role model.Role) bool { return role.Needs.AntiAffinity != nil })
	return !w.request.IsMixed() || !w.request.HasSpread() && !hasGroups && (w.rule.Segment == 0 || !repels)
}

func (w *world) checkFeasibility() {
	fresh := newPool(machine("0", "0"))
	fresh.SetNodes("c", slices.SortedFunc(maps.Values(w.nodes), func(a, b model.Node) int {
		return w.pool.Node("c", a.Name).Compare(w.pool.Node("c", b.Name))
	}))
	if w.searchIsExact() {
		require.Equal(w, fresh.Request(w.roles, w.rule).Infeasibility(), w.request.Infeasibility())
	}
}

func TestAMissNeverHidesAFit(t *testing.T) {
	for seed := range uint64(400) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed)
			for step := range 200 {
				w.change()
				if w.random.IntN(3) > 0 {
					w.checkMiss()
				}
				if step%10 == 0 {
					w.checkFeasibility()
				}
			}
		})
	}
}

// BenchmarkWaiting is what a gang of two sizes, one to a node, costs while it waits for one more node.
func BenchmarkWaiting(b *testing.B) {
	pool := newPool(machines(2001)...)
	c, r := pool.NewCapacity(), pool.Request(onePerNode(1000), model.Topology{})
	later := c.Clone()
	bookOn(pool, c, "0", cpus(8000))
	bookOn(pool, c, "1", cpus(8000))
	small := bookOn(pool, c, "2", cpus(1))
	var miss fit.Miss
	miss.Record(c, r)
	other := model.Node{Name: "other", Ready: true}
	for name, work := range map[string]func(){
		"failed search":     func() { c.Fits(r) },
		"successful search": func() { later.Fits(r) },
		"shortfall":         func() { c.Shortfall(r) },
		"record":            func() { miss.Record(c, r) },
		"stands":            func() { c.Release(small); miss.Stands(c, r); c.Book(small) },
		"infeasibility":     func() { other.Cordoned = !other.Cordoned; pool.SetNode("c", other); r.Infeasibility() },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				work()
			}
		})
	}
}
