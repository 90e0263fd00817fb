package plan_test

import (
	"errors"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/services/slurm/plan"
)

func (s *scenario) changeCluster(c command) {
	switch c.verb {
	case "node":
		i := slices.IndexFunc(s.nodes, func(n model.Node) bool { return n.Name == c.subject })
		require.NotEqual(s.t, -1, i, "the cluster has no node %s", c.subject)
		s.parse(c.rest, &s.nodes[i])
		s.send(func(p *plan.Planner) { p.SetNode("c", s.nodes[i]) })
	case "remove":
		removed := strings.Fields(c.arguments())
		s.nodes = slices.DeleteFunc(s.nodes, func(n model.Node) bool { return slices.Contains(removed, n.Name) })
		for _, name := range removed {
			s.send(func(p *plan.Planner) { p.RemoveNode("c", name) })
		}
	case "occupy":
		var occupants []model.Occupant
		s.parse(c.rest, &occupants)
		s.occupants[c.subject] = occupants
		s.send(func(p *plan.Planner) { p.SetOccupants(plan.NodeID{Cluster: "c", Name: c.subject}, occupants) })
	case "observe":
		s.observeDown = c.subject == "down"
	}
}

// send gives a change to the planner, unless the pool has no owner.
func (s *scenario) send(change func(*plan.Planner)) {
	if s.planner != nil {
		change(s.planner)
	}
}

// listMembers includes the members of gangs that the store has forgotten.
func (s *scenario) listMembers(nodes []string) plan.Outcome {
	if s.observeDown {
		return plan.Outcome{Err: errors.New("no responders")}
	}
	var outcome plan.Outcome
	for _, g := range s.gangs {
		i := slices.IndexFunc(g.Members, func(m gang.Member) bool { return !m.State.Ended() && slices.Contains(nodes, m.Node) })
		if i >= 0 {
			outcome.Members = append(outcome.Members, plan.Member{Gang: g.Ref(), Attempt: g.Attempt, Node: g.Members[i].Node})
		}
	}
	return outcome
}
