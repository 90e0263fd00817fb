package placement_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// puzzle is a small pool and a gang of mixed roles that nearly fills it.
type puzzle struct {
	nodes  []model.Node
	record *gang.Record
	ranks  []int // each member's role
}

func newPuzzle(random *rand.Rand, segments bool) puzzle {
	p := puzzle{record: inLine(0, 0, nil)}
	for i := range 2 + random.IntN(5) {
		p.nodes = append(p.nodes, model.Node{
			Name: fmt.Sprint(i), Ready: true, Allocatable: model.Resources{"a": 2 + random.Int64N(9), "b": 2 + random.Int64N(9)},
			Labels: map[string]string{"rack": fmt.Sprint(random.IntN(2)), "disk": fmt.Sprint(random.IntN(2))},
		})
	}
	p.record.Roles = nil
	for i := range 2 + random.IntN(3) {
		n := 1 + random.IntN(3)
		role := model.Role{Count: n, Min: n, Needs: model.Needs{Requests: model.Resources{"a": 1 + random.Int64N(5), "b": 1 + random.Int64N(4)}}}
		if random.IntN(5) == 0 {
			role.Needs.NodeSelector = map[string]string{"disk": "0"}
		}
		p.record.Roles = append(p.record.Roles, role)
		p.ranks = append(p.ranks, slices.Repeat([]int{i}, n)...)
	}
	if segments && len(p.ranks)%2 == 0 {
		p.record.Topology = model.Topology{Required: "rack", Segment: 2}
	} else if random.IntN(3) == 0 {
		p.record.Topology.Required = "rack"
	}
	return p
}

// allows checks the last member of an assignment of ranks to nodes.
func (p puzzle) allows(assigned []int) bool {
	rank := len(assigned) - 1
	node, needs := p.nodes[assigned[rank]], p.record.Roles[p.ranks[rank]].Needs
	if disk, hasSelector := needs.NodeSelector["disk"]; hasSelector && node.Labels["disk"] != disk {
		return false
	}
	first := 0
	if segment := p.record.Topology.Segment; segment > 0 {
		first = rank - rank%segment
	}
	if p.record.Topology.Required != "" && p.nodes[assigned[first]].Labels["rack"] != node.Labels["rack"] {
		return false
	}
	for name, free := range node.Allocatable {
		for other, at := range assigned {
			if at == assigned[rank] {
				free -= p.record.Roles[p.ranks[other]].Needs.Requests[name]
			}
		}
		if free < 0 {
			return false
		}
	}
	return true
}

// solvable tries every assignment, except those that only swap a role's members.
func (p puzzle) solvable(assigned []int) bool {
	rank, from := len(assigned), 0
	if rank == len(p.ranks) {
		return true
	}
	if rank > 0 && p.ranks[rank] == p.ranks[rank-1] && p.record.Topology.Segment == 0 {
		from = assigned[rank-1]
	}
	assigned = append(assigned, 0)
	for node := from; node < len(p.nodes); node++ {
		assigned[rank] = node
		if p.allows(assigned) && p.solvable(assigned) {
			return true
		}
	}
	return false
}

// isSolvedByEngine also checks the engine's placement, if there is one.
func (p puzzle) isSolvedByEngine(t *testing.T, seed uint64) bool {
	e := newEngine(p.nodes)
	e.SetGang(p.record)
	placed := e.Decide(epoch).Placed
	if len(placed) == 0 {
		return false
	}
	require.Len(t, placed[0].Slots, len(p.ranks), "seed %d", seed)
	var assigned []int
	for _, slot := range placed[0].Slots {
		assigned = append(assigned, slices.IndexFunc(p.nodes, func(n model.Node) bool { return n.Name == slot.Node }))
		require.True(t, p.allows(assigned), "seed %d", seed)
	}
	return true
}

func TestMixedRolesAgainstAnExhaustiveSearch(t *testing.T) {
	t.Run("whole gangs", func(t *testing.T) { checkPuzzles(t, puzzleSet{seeds: 20_000}) })
	t.Run("segments", func(t *testing.T) { checkPuzzles(t, puzzleSet{seeds: 4000, segments: true}) })
}

type puzzleSet struct {
	seeds    uint64
	segments bool
}

func checkPuzzles(t *testing.T, set puzzleSet) {
	solvable, missed := 0, 0
	for seed := range set.seeds {
		p := newPuzzle(rand.New(rand.NewPCG(seed, 1)), set.segments)
		if set.segments && p.record.Topology.Segment == 0 {
			continue
		}
		switch {
		case p.isSolvedByEngine(t, seed):
			solvable++
		case p.solvable(nil):
			solvable++
			missed++
		}
	}
	t.Logf("missed %d of %d that fit", missed, solvable)
	require.Greater(t, solvable, 500)
	require.Zero(t, missed)
}
