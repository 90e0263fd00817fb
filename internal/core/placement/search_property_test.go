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
		random, engine := rand.New(rand.NewPCG(seed, 1)), placement.New(model.PoolSettings{Hierarchy: []string{"rack"}})
		nodes, lodgers := make([]model.Node, 2+random.IntN(4)), map[string]int{}
		app := map[string]string{"app": "x"}
		for i := range nodes {
			rack := random.IntN(4)
			nodes[i] = model.Node{Name: fmt.Sprint(i), Ready: true, Allocatable: model.Resources{"gpu": int64(random.IntN(3))},
				Labels: map[string]string{"zone": fmt.Sprint(rack / 2), "rack": fmt.Sprint(rack)}}
			count := random.IntN(2)
			lodgers[fmt.Sprint(rack)] += count
			engine.SetOccupants("c", nodes[i].Name, slices.Repeat([]model.Occupant{{Namespace: "n", Labels: app}}, count))
		}
		engine.SetNodes("c", nodes)

		spreads, r := seed%2 == 0, &gang.Record{ID: "g", State: events.StateQueued, Attempt: 1, Arrivals: []uint64{1}}
		var members []*model.Role
		for range 1 + random.IntN(3) {
			count := 1 + random.IntN(2)
			role := model.Role{Count: count, Min: count, Namespace: "n", Labels: app, Needs: model.Needs{Requests: model.Resources{"gpu": 1}}}
			if spreads {
				role.Needs.Spread = []model.Spread{{PodTerm: model.PodTerm{Selector: &metav1.LabelSelector{MatchLabels: app}, TopologyKey: "rack"}, MaxSkew: 1}}
			}
			for _, label := range []string{"zone", "rack"} {
				if !spreads && random.IntN(2) == 0 {
					role.Groups = append(role.Groups, model.Group{Name: fmt.Sprint(random.IntN(2)), Label: label})
				}
			}
			r.Roles, members = append(r.Roles, role), append(members, slices.Repeat([]*model.Role{&role}, count)...)
		}

		rules := rules{nodes, members, lodgers, spreads}
		engine.SetGang(r)
		decided := engine.Decide(epoch).Placed
		require.Equal(t, rules.possible(nil), len(decided) == 1, "seed %d", seed)
		if len(decided) == 0 {
			wait, _ := engine.Explain("g", epoch)
			require.NotEmpty(t, wait.Message, "seed %d", seed)
			continue
		}
		var on []int
		for _, slot := range decided[0].Slots {
			on = append(on, slices.IndexFunc(nodes, func(n model.Node) bool { return n.Name == slot.Node }))
		}
		require.True(t, rules.obeyed(on), "seed %d", seed)
		placed[spreads]++
	}
	require.Greater(t, min(placed[false], placed[true]), 100)
}

// rules judge an assignment, which has each member's node.
type rules struct {
	nodes   []model.Node
	members []*model.Role
	lodgers map[string]int // by rack
	spreads bool
}

func (r rules) obeyed(on []int) bool {
	used, homes, pods := map[int]int64{}, map[model.Group]string{}, map[string]int{}
	for i, node := range on {
		labels := r.nodes[node].Labels
		used[node]++
		pods[labels["rack"]]++
		for _, group := range r.members[i].Groups {
			if home, ok := homes[group]; ok && home != labels[group.Label] {
				return false
			}
			homes[group] = labels[group.Label]
		}
		if used[node] > r.nodes[node].Allocatable["gpu"] {
			return false
		}
	}
	for rack := range pods {
		for other := range r.lodgers {
			if r.spreads && pods[rack]+r.lodgers[rack]-pods[other]-r.lodgers[other] > 1 {
				return false
			}
		}
	}
	return true
}

// possible reports whether an assignment that has been begun can be finished.
func (r rules) possible(on []int) bool {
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
