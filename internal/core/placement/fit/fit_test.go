package fit_test

import (
	"fmt"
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

// node has 8 GPUs.
func node(name, rack string) model.Node {
	return model.Node{Name: name, Ready: true, Labels: map[string]string{"rack": rack}, Allocatable: model.Resources{"gpu": 8}}
}

func newPool(nodes ...model.Node) *fit.Pool {
	pool := fit.NewPool([]string{"rack"})
	pool.SetNodes("c", nodes)
	pool.Reindex() // "gpu" is a new resource name
	return pool
}

// twoRacks has three nodes in rack a, and two in rack b.
func twoRacks() *fit.Pool {
	return newPool(node("a1", "a"), node("a2", "a"), node("a3", "a"), node("b1", "b"), node("b2", "b"))
}

func role(members int, gpus int64) []model.Role {
	return []model.Role{{Count: members, Min: members, Needs: model.Needs{Requests: model.Resources{"gpu": gpus}}}}
}

var inOneRack = model.Topology{Required: "rack"}

func nodesOf(members []fit.Member) (names []string) {
	for _, m := range members {
		names = append(names, m.Node.Name())
	}
	return names
}

func TestPlaceTakesTheTightestDomainAndBooksNothing(t *testing.T) {
	pool := twoRacks()
	capacity, request := pool.NewCapacity(), pool.Request(role(2, 8), inOneRack)

	members := capacity.Place(request, request.Min())
	assert.Equal(t, []string{"b1", "b2"}, nodesOf(members))
	assert.Equal(t, members, capacity.Place(request, request.Min()))

	capacity.Book(members)
	assert.Equal(t, []string{"a1", "a2"}, nodesOf(capacity.Place(request, request.Min())))
}

func TestExtrasStopAtTheRoomOrAtGivenAmounts(t *testing.T) {
	pool := twoRacks()
	roles := role(1, 8)
	roles[0].Count = 10
	capacity, request := pool.NewCapacity(), pool.Request(roles, inOneRack)
	assert.Equal(t, []string{"a1", "a2", "a3"}, nodesOf(capacity.Place(request, request.Max())))

	require.Equal(t, []string{"pods", "gpu"}, pool.Resources())
	members := capacity.Place(request, request.MaxWithin([]int64{100, 20}))
	require.Len(t, members, 2)
	assert.True(t, members[1].Extra)
}

func TestPlaceAvoidingGivesUpTheFirstNodesFirst(t *testing.T) {
	pool := newPool(node("1", "a"), node("2", "a"))
	request := pool.Request(role(1, 8), model.Topology{})
	avoid := []*fit.Node{pool.Node("c", "2"), pool.Node("c", "1")}
	assert.Equal(t, []string{"2"}, nodesOf(pool.NewCapacity().PlaceAvoiding(request, request.Min(), avoid)))
}

func TestTryAlwaysRollsBack(t *testing.T) {
	pool := twoRacks()
	capacity, request := pool.NewCapacity(), pool.Request(role(3, 8), inOneRack)
	members, revision := capacity.Place(request, request.Min()), capacity.Revision()

	capacity.Try(func() {
		capacity.Book(members)
		capacity.Try(func() {
			capacity.Release(members)
			assert.True(t, capacity.Fits(request))
		})
		assert.False(t, capacity.Search(request).Fits())
	})
	assert.Panics(t, func() {
		capacity.Try(func() {
			capacity.Book(members)
			panic("the hypothesis fails")
		})
	})
	assert.True(t, capacity.Fits(request))
	assert.Equal(t, revision, capacity.Revision())

	capacity.Book(members)
	assert.Greater(t, capacity.Revision(), revision)
}

func TestARequestFollowsTheNodes(t *testing.T) {
	pool := twoRacks()
	capacity, request := pool.NewCapacity(), pool.Request(role(4, 8), inOneRack)
	assert.Equal(t, events.ReasonNeverFits, request.Infeasibility())
	assert.Equal(t, "can never fit: needs 4 members with 8 gpu in one rack; the best, rack=a, has room for 3 when empty", request.DescribeInfeasibility())

	pool.SetNode("c", node("b1", "a"))
	assert.Empty(t, request.Infeasibility())
	assert.Equal(t, []string{"a1", "a2", "a3", "b1"}, nodesOf(capacity.Place(request, request.Min())))

	pool.SetOccupants("c", "a2", []model.Occupant{{Requests: model.Resources{"gpu": 1}}})
	assert.False(t, capacity.Fits(request))
	shortfall := capacity.Shortfall(request)
	assert.Equal(t, "needs 4 members with 8 gpu in one rack; the best, rack=a, has room for 3 now", shortfall.Text)
	assert.True(t, shortfall.IsCausedByOccupants())
}

func TestAntiAffinityMovesWithItsNode(t *testing.T) {
	pool := newPool(node("1", "a"), node("2", "a"))
	roles := role(1, 1)
	roles[0].Labels = map[string]string{"app": "x"}
	roles[0].Needs.AntiAffinity = []model.PodTerm{{Selector: &metav1.LabelSelector{MatchLabels: roles[0].Labels}, TopologyKey: "rack"}}
	capacity, request := pool.NewCapacity(), pool.Request(roles, model.Topology{})
	capacity.Book(capacity.Place(request, request.Min()))
	require.False(t, capacity.Fits(request))

	pool.SetNode("c", node("1", "b"))
	assert.Equal(t, []string{"2"}, nodesOf(capacity.Place(request, request.Min())))
}

// The racks here have several leaves each, which the engine's own property tests are too small for.
func TestLargeDomainsStayCountedAsNodesComeAndGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pool := newPool(node("0", "a"))
	capacity, rackOf := pool.NewCapacity(), map[string]string{"0": "a"}
	roles := role(1, 8)
	roles[0].Count = 1000
	request := pool.Request(roles, inOneRack)
	for step := range 5000 {
		name := fmt.Sprint(1 + random.IntN(500))
		if random.IntN(3) == 0 {
			delete(rackOf, name)
			pool.RemoveNode("c", name)
			pool.ForgetUnusedNodes()
		} else {
			rackOf[name] = []string{"a", "a", "b"}[random.IntN(3)]
			pool.SetNode("c", node(name, rackOf[name]))
		}
		if random.IntN(10) > 0 {
			continue
		}
		byRack := map[string][]string{}
		for name, rack := range rackOf {
			byRack[rack] = append(byRack[rack], name)
		}
		placed := nodesOf(capacity.Place(request, request.Max()))
		require.Len(t, placed, max(len(byRack["a"]), len(byRack["b"])), "step %d", step)
		require.Equal(t, slices.Sorted(slices.Values(byRack[rackOf[placed[0]]])), slices.Sorted(slices.Values(placed)), "step %d", step)
		require.Equal(t, len(rackOf), pool.KnownNodes())
	}
}

func TestFeasibleNodesIgnoresRoom(t *testing.T) {
	cordoned := node("3", "a")
	cordoned.Cordoned = true
	needs := []model.Needs{{NodeSelector: map[string]string{"rack": "a"}, Requests: model.Resources{"gpu": 100}}}
	assert.Equal(t, []bool{true, false, false}, fit.FeasibleNodes(needs, "c", []model.Node{node("1", "a"), node("2", "b"), cordoned}))
}
