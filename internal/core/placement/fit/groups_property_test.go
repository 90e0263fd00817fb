package fit_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// groupedProblem has roles of one member each, some of which must share a rack or a zone.
type groupedProblem struct {
	nodes []model.Node
	roles []model.Role
}

func newGroupedProblem(random *rand.Rand) (p groupedProblem) {
	for i := range 2 + random.IntN(3) {
		rack := random.IntN(3)
		labels := map[string]string{"rack": fmt.Sprint(rack), "zone": fmt.Sprint(rack / 2), "model": fmt.Sprint(random.IntN(2))}
		p.nodes = append(p.nodes, model.Node{Name: fmt.Sprint(i), Ready: true, Labels: labels, Allocatable: model.Resources{"cpu": 1 + random.Int64N(4)}})
	}
	groups := [][]model.Group{nil, {{Name: "a", Label: "rack"}}, {{Name: "b", Label: "zone"}}, {{Name: "b", Label: "zone"}, {Name: "c", Label: "rack"}}}
	for range 2 + random.IntN(4) {
		role := model.Role{Count: 1, Min: 1, Groups: groups[random.IntN(len(groups))]}
		role.Needs.Requests = model.Resources{"cpu": 1 + random.Int64N(2)}
		if random.IntN(4) == 0 {
			role.Needs.NodeSelector = map[string]string{"model": "1"}
		}
		p.roles = append(p.roles, role)
	}
	return p
}

// allows checks the nodes of the first roles.
func (p *groupedProblem) allows(nodes []int) bool {
	used, domains := map[int]int64{}, map[model.Group]string{}
	for i, index := range nodes {
		role, node := &p.roles[i], &p.nodes[index]
		used[index] += role.Needs.Requests["cpu"]
		if used[index] > node.Allocatable["cpu"] || (role.Needs.NodeSelector != nil && node.Labels["model"] != "1") {
			return false
		}
		for _, group := range role.Groups {
			if domain, chosen := domains[group]; chosen && domain != node.Labels[group.Label] {
				return false
			}
			domains[group] = node.Labels[group.Label]
		}
	}
	return true
}

func (p *groupedProblem) canBeCompleted(nodes []int) bool {
	if !p.allows(nodes) || len(nodes) == len(p.roles) {
		return p.allows(nodes)
	}
	for next := range p.nodes {
		if p.canBeCompleted(append(nodes, next)) {
			return true
		}
	}
	return false
}

func TestASmallGangWithGroupsIsPlacedIfItCanBe(t *testing.T) {
	for seed := range uint64(2000) {
		p := newGroupedProblem(rand.New(rand.NewPCG(seed, 16)))
		pool := fit.NewPool(nil)
		pool.SetNodes("c", p.nodes)
		pool.Reindex()
		members := place(pool.NewCapacity(), pool, p.roles, model.Topology{})
		require.Equal(t, p.canBeCompleted(nil), members != nil, "seed %d: %+v", seed, p)
		var nodes []int
		for _, m := range members {
			nodes = append(nodes, int(m.Node.Name()[0]-'0'))
		}
		require.True(t, p.allows(nodes), "seed %d", seed)
	}
}
