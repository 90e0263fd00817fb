package victims_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/victims"
)

// problem has nodes of 8 GPUs.
type problem struct {
	victims.Problem
	pool *fit.Pool
}

// newProblem has nodes 0 and 1 in one rack, and 2 and 3 in another.
func newProblem() *problem { return newProblemOf(4, 2) }

func newProblemOf(nodes, perRack int) *problem {
	pool := fit.NewPool([]string{"rack"})
	for i := range nodes {
		labels := map[string]string{"rack": fmt.Sprint(i / perRack)}
		pool.SetNode("c", model.Node{Name: fmt.Sprint(i), Ready: true, Labels: labels, Allocatable: model.Resources{"gpu": 8}})
	}
	pool.Reindex()
	return &problem{Problem: victims.Problem{Capacity: pool.NewCapacity()}, pool: pool}
}

func (p *problem) request(members int, gpus int64) *fit.Request {
	role := model.Role{Count: members, Min: members, Needs: model.Needs{Requests: model.Resources{"gpu": gpus}}}
	return p.pool.Request([]model.Role{role}, model.Topology{Required: "rack"})
}

// run books a gang of one member on a node, and makes it a candidate.
func (p *problem) run(node int, gpus int64, tier victims.Tier) *victims.Candidate {
	members := p.Capacity.PlaceOn(p.request(1, gpus), p.pool.Node("c", fmt.Sprint(node)))
	p.Capacity.Book(members)
	c := &victims.Candidate{Gang: len(p.Candidates), Rank: victims.WholeGang, Members: members, Tier: tier, Size: members[0].Shape.Size()}
	p.Candidates = append(p.Candidates, c)
	return c
}

// fill runs a gang of a high class on each of the nodes.
func (p *problem) fill(nodes ...int) {
	for _, node := range nodes {
		p.run(node, 8, 100)
	}
}

// choose looks for whole nodes in one rack.
func (p *problem) choose(nodes int) []*victims.Candidate {
	p.Request = p.request(nodes, 8)
	return victims.Choose(p.Problem)
}

func TestVictimsComeFromOneDomain(t *testing.T) {
	p := newProblem()
	p.run(0, 8, 0)
	p.fill(1)
	a, b := p.run(2, 8, 1), p.run(3, 8, 1)
	revision := p.Capacity.Revision()
	assert.ElementsMatch(t, []*victims.Candidate{a, b}, p.choose(2))
	assert.Equal(t, revision, p.Capacity.Revision())
	assert.Nil(t, p.choose(3), "no rack has three nodes")
}

func TestNoVictimIsNeedless(t *testing.T) {
	p := newProblem()
	p.run(0, 1, victims.Extra) // it is the least loss, but does not clear its node
	p.run(0, 7, 100)
	enough := p.run(1, 8, 1)
	p.fill(2, 3)
	assert.Equal(t, []*victims.Candidate{enough}, p.choose(1))
}

func TestNobodyIsPreemptedIfWaitingIsEnough(t *testing.T) {
	p := newProblem()
	p.run(0, 8, victims.Leaving)
	p.fill(1, 2, 3)
	assert.Nil(t, p.choose(1))
}

func TestABudgetIsBrokenOnlyIfNoOtherSetIsFound(t *testing.T) {
	var budgets victims.Budgets
	budgets.Set("c", []model.Budget{{Namespace: "n", Selector: &metav1.LabelSelector{}, Allowed: 1}})
	covering := budgets.Covering("c", &model.Role{Namespace: "n"})
	require.Len(t, covering, 1)

	p := newProblem()
	covered, other := p.run(0, 8, 0), p.run(1, 8, 1)
	covered.Pods = []victims.Pod{{Budgets: covering}}
	p.fill(2, 3)
	p.Candidates = p.Candidates[:2]
	require.Equal(t, []*victims.Candidate{covered}, p.choose(1))

	p.Earlier = victims.DisruptionsOf([]*victims.Candidate{covered})
	assert.Equal(t, []*victims.Candidate{other}, p.choose(1))
	assert.Len(t, p.choose(2), 2)
}

func TestALimitBoundsTheSet(t *testing.T) {
	p := newProblem()
	p.Limit = &atMost{allowed: 1}
	p.fill(0, 1, 2, 3)
	for _, c := range p.Candidates {
		c.Limited = true
	}
	assert.Len(t, p.choose(1), 1)
	assert.Nil(t, p.choose(2))
}
