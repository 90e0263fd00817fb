package fit_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

func gpus(count int64) model.Role { return asking(1, model.Resources{"cpu": 100, "gpu": count}) }

func TestOnlyWhatIsLackingIsHeld(t *testing.T) {
	otherModel, tooSmall := machine("other", "0"), machine("small", "0")
	otherModel.Labels["model"] = "y"
	tooSmall.Allocatable["gpu"] = 4
	pool := newPool(append(machines(3), otherModel, tooSmall)...)
	c, role := pool.NewCapacity(), asking(1, model.Resources{"cpu": 1000, "gpu": 8})
	role.Needs.NodeSelector = map[string]string{"model": "x"}
	eight, two, spareCPUs := bookOn(pool, c, "0", gpus(8)), bookOn(pool, c, "1", gpus(2)), bookOn(pool, c, "0", cpus(6000))
	lackingCPUs := bookOn(pool, c, "2", cpus(1500))
	bookOn(pool, c, "2", cpus(6000))
	unusable := slices.Concat(bookOn(pool, c, "other", gpus(8)), bookOn(pool, c, "small", gpus(4)))
	pool.SetOccupants("c", "1", []model.Occupant{{Requests: model.Resources{"cpu": 2000}}})

	shortfall := c.Shortfall(pool.Request([]model.Role{role}, model.Topology{}))
	assert.Equal(t, "needs 1 member with 1 cpu, 8 gpu; the pool has room for 0 now, leaving out nodes (1 not matching model=x)", shortfall.Text)
	assert.Greater(t, shortfall.Held(eight), shortfall.Held(two))
	assert.Greater(t, shortfall.Held(two), shortfall.Held(lackingCPUs))
	assert.Positive(t, shortfall.Held(lackingCPUs))
	assert.Zero(t, shortfall.Held(spareCPUs))
	assert.Zero(t, shortfall.Held(unusable))
	assert.False(t, shortfall.IsCausedByOccupants())
}

func TestOnlyThePartsThatAreShortBlame(t *testing.T) {
	cpuNode := machine("cpu", "0")
	cpuNode.Allocatable["gpu"] = 0
	pool := newPool(machine("0", "0"), cpuNode)
	c := pool.NewCapacity()
	onGPUs, onCPUs := bookOn(pool, c, "0", gpus(2)), bookOn(pool, c, "cpu", cpus(8000))

	shortfall := c.Shortfall(pool.Request([]model.Role{cpus(1000), gpus(8)}, model.Topology{}))
	assert.Positive(t, shortfall.Held(onGPUs))
	assert.Zero(t, shortfall.Held(onCPUs))

	shortfall = c.Shortfall(pool.Request([]model.Role{gpus(4), gpus(3)}, model.Topology{}))
	assert.Positive(t, shortfall.Held(onGPUs), "each fits alone, but not both")
	assert.Zero(t, shortfall.Held(onCPUs))
}

func TestAPodIsInTheWayOnlyOfNodesThatCouldBeUsed(t *testing.T) {
	tooSmall := machine("small", "b")
	tooSmall.Allocatable["gpu"] = 1
	beside := machine("beside", "a")
	beside.Allocatable["gpu"] = 0
	pool := newPool(machine("0", "a"), beside, tooSmall)
	c, role, pod := pool.NewCapacity(), gpus(8), cpus(1)
	role.Needs.AntiAffinity = []model.PodTerm{term("y", "rack")}
	r := pool.Request([]model.Role{role}, model.Topology{})
	pod.Labels = map[string]string{"app": "y"}
	inRack, elsewhere, harmless := bookOn(pool, c, "beside", pod), bookOn(pool, c, "small", pod), bookOn(pool, c, "0", cpus(1))

	shortfall := c.Shortfall(r)
	assert.Positive(t, shortfall.Held(inRack))
	assert.Zero(t, shortfall.Held(elsewhere))
	assert.Zero(t, shortfall.Held(harmless))
}

func TestTheClosestDomainCouldBeUsed(t *testing.T) {
	pool := newPool(machine("a1", "a"), machine("b1", "b"), machine("b2", "b"))
	c := pool.NewCapacity()
	holder := slices.Concat(bookOn(pool, c, "b1", gpus(8)), bookOn(pool, c, "b2", gpus(8)))
	shortfall := c.Shortfall(pool.Request([]model.Role{gpus(8), gpus(7)}, inOneRack))
	assert.Contains(t, shortfall.Text, "rack=b", "rack a has room for each part, but never for both")
	assert.Positive(t, shortfall.Held(holder))

	role, pod := gpus(8), cpus(1)
	role.Needs.Affinity = []model.PodTerm{term("y", "rack")}
	r := pool.Request([]model.Role{role}, inOneRack)
	pod.Labels = map[string]string{"app": "y"}
	pool.AddPods(bookOn(pool, c, "b1", pod))
	assert.Contains(t, c.Shortfall(r).Text, "rack=b", "rack a has no Pod that it needs")
}

func TestReleasingTheHoldersIsEnough(t *testing.T) {
	for seed := range uint64(3000) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed)
			for range 30 {
				w.change()
			}
			if !w.request.IsMixed() && !w.request.HasSpread() && !w.request.HasAffinity() && w.request.Infeasibility() == "" {
				w.checkHolders()
			}
		})
	}
}

func (w *world) checkHolders() {
	if w.capacity.Fits(w.request) {
		return
	}
	shortfall := w.capacity.Shortfall(w.request)
	named := slices.DeleteFunc(slices.Concat(w.held...), func(m fit.Member) bool { return shortfall.Held([]fit.Member{m}) == 0 })
	require.NotEmpty(w, named)
	w.capacity.Release(named)
	require.True(w, w.capacity.Fits(w.request))
}
