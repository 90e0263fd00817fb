package plan_test

import (
	"maps"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/services/slurm/plan"
)

// This file stands for package slurm: it runs the loop that the comment of package plan describes.

func (s *scenario) startOwner() {
	s.planner = plan.New(s.settings, maps.Clone(s.notes))
	s.waits = map[string]gang.Wait{}
	s.sendNodes()
	for _, g := range s.gangs {
		s.sendGang(g)
	}
}

func (s *scenario) sendNodes() {
	s.planner.SetNodes("c", s.nodes)
	for node, occupants := range s.occupants {
		s.planner.SetOccupants(plan.NodeID{Cluster: "c", Name: node}, occupants)
	}
}

func (s *scenario) sendGang(g *testGang) {
	if s.planner == nil || g.forgotten {
		return
	}
	s.planner.SetGang(g.ID, &g.Record, s.now)
	if !plan.Waits(&g.Record) {
		delete(s.waits, g.ID)
	}
}

func (s *scenario) setLagging(lagging bool) {
	s.lagging = lagging
	if lagging {
		return
	}
	for _, g := range s.gangs {
		s.sendGang(g)
	}
}

func (s *scenario) poll() {
	if s.planner == nil {
		return
	}
	s.carryOut(s.planner.Poll(s.now))
	s.carryOut(s.planner.Decide(s.now))
	if s.planner != nil { // the owner may have crashed in that pass
		s.carryOut(s.planner.Refresh(s.now))
	}
	s.passUntilIdle()
}

func (s *scenario) passUntilIdle() {
	for passes := 0; s.planner != nil; passes++ {
		require.Less(s.t, passes, 20, "the planner wants pass after pass")
		actions := s.planner.Decide(s.now)
		if s.trace && passes > 0 && len(actions) > 0 {
			s.printf("  (another pass)")
		}
		s.carryOut(actions)
		if s.planner != nil && !s.planner.WantsPass() {
			return
		}
	}
}

func (s *scenario) shutDown() {
	s.carryOut(s.planner.FinalPass(s.now))
	s.carryOut(s.planner.LogLeftovers(s.now))
	s.planner = nil
}

func (s *scenario) carryOut(actions []plan.Action) {
	for _, action := range actions {
		if s.planner == nil || s.planner.Obsolete(action) {
			continue
		}
		outcome := s.perform(action)
		if s.planner != nil {
			s.carryOut(s.planner.Report(action, outcome, s.now))
		}
	}
}
