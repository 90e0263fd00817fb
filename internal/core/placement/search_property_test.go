package placement_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

// TestGroupsAndSpreads sets the engine against a search of every assignment. It must place
// a gang just when some assignment obeys the rules, and by one that does.
func TestGroupsAndSpreads(t *testing.T) {
	placed := map[bool]int{}
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 1))
		engine := placement.New(model.PoolSettings{Hierarchy: []string{"rack"}})
		rules := rules{spreads: seed%2 == 0, occupants: map[string]int{}}
		rules.addNodes(random, engine)
		engine.SetGang(rules.newGang(random))

		decided := engine.Decide(epoch).Placed
		require.Equal(t, rules.possible(nil), len(decided) == 1, "seed %d", seed)
		if len(decided) == 0 {
			wait, _ := engine.Explain("g", epoch)
			require.NotEmpty(t, wait.Message, "seed %d", seed)
			continue
		}
		var on []int
		for _, slot := range decided[0].Slots {
			on = append(on, slices.IndexFunc(rules.nodes, func(n model.Node) bool { return n.Name == slot.Node }))
		}
		require.True(t, rules.obeyed(on), "seed %d", seed)
		placed[rules.spreads]++
	}
	require.Greater(t, min(placed[false], placed[true]), 100)
}

// rules judge an assignment, which has each member's node.
type rules struct {
	nodes   []model.Node
	members []*model.Role
	// occupants counts the Pods that the spread constraint selects, by rack.
	occupants map[string]int
	// spreads gives the gang a spread constraint, and no groups.
	spreads bool
}

var appLabels = map[string]string{"app": "x"}

func (r *rules) addNodes(random *rand.Rand, engine *placement.Engine) {
	for i := range 2 + random.IntN(4) {
		rack := random.IntN(4)
		r.nodes = append(r.nodes, model.Node{
			Name:        fmt.Sprint(i),
			Ready:       true,
			Allocatable: model.Resources{"gpu": int64(random.IntN(3))},
			Labels:      map[string]string{"zone": fmt.Sprint(rack / 2), "rack": fmt.Sprint(rack)},
		})
		count := random.IntN(2)
		r.occupants[fmt.Sprint(rack)] += count
		engine.SetOccupants("c", fmt.Sprint(i), slices.Repeat([]model.Occupant{{Namespace: "n", Labels: appLabels}}, count))
	}
	engine.SetNodes("c", r.nodes)
}

func (r *rules) newGang(random *rand.Rand) *gang.Record {
	record := &gang.Record{ID: "g", State: events.StateQueued, Attempt: 1, Arrivals: []uint64{1}}
	for range 1 + random.IntN(3) {
		count := 1 + random.IntN(2)
		role := model.Role{Count: count, Min: count, Namespace: "n", Labels: appLabels, Needs: model.Needs{Requests: model.Resources{"gpu": 1}}}
		if r.spreads {
			term := model.PodTerm{Selector: &metav1.LabelSelector{MatchLabels: appLabels}, TopologyKey: "rack"}
			role.Needs.Spread = []model.Spread{{PodTerm: term, MaxSkew: 1}}
		}
		for _, label := range []string{"zone", "rack"} {
			if !r.spreads && random.IntN(2) == 0 {
				role.Groups = append(role.Groups, model.Group{Name: fmt.Sprint(random.IntN(2)), Label: label})
			}
		}
		record.Roles = append(record.Roles, role)
		r.members = append(r.members, slices.Repeat([]*model.Role{&role}, count)...)
	}
	return record
}

func (r *rules) obeyed(on []int) bool {
	used, domains, pods := map[int]int64{}, map[model.Group]string{}, map[string]int{}
	for i, node := range on {
		labels := r.nodes[node].Labels
		used[node]++
		pods[labels["rack"]]++
		for _, group := range r.members[i].Groups {
			if domain, ok := domains[group]; ok && domain != labels[group.Label] {
				return false
			}
			domains[group] = labels[group.Label]
		}
		if used[node] > r.nodes[node].Allocatable["gpu"] {
			return false
		}
	}
	return !r.spreads || r.isEven(pods)
}

// isEven checks the skew of each rack that has been given members.
func (r *rules) isEven(members map[string]int) bool {
	for rack := range members {
		for other := range r.occupants {
			if members[rack]+r.occupants[rack]-members[other]-r.occupants[other] > 1 {
				return false
			}
		}
	}
	return true
}

// possible reports whether an assignment that has been begun can be finished.
func (r *rules) possible(on []int) bool {
	if len(on) == len(r.members) {
		return r.obeyed(on)
	}
	for node := range r.nodes {
		if r.possible(append(on, node)) {
			return true
		}
	}
	return false
}
