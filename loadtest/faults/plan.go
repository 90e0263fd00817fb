// Package faults does seeded harm to a rig, and undoes it.
package faults

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
)

// Kind is a way to do harm.
type Kind struct {
	Name string
	// weight is its part of a long run. Those that stall everything for seconds are rare.
	weight int
	// It lasts between these.
	shortest, longest time.Duration
	inject            func(*Injector, context.Context, *blow) error
}

// A lease lasts 3 s, and a service gives a silent server up after 6 to 8.
var kinds = []Kind{
	{"kill-replica", 34, 0, 2 * time.Second, (*Injector).killReplica},
	{"kill-owner", 8, 0, 5 * time.Second, (*Injector).killOwner},
	{"pause-owner", 6, 4 * time.Second, 7 * time.Second, (*Injector).pauseOwner},
	{"kill-nats-leader", 4, 0, 6 * time.Second, (*Injector).killLeader},
	{"kill-all-nats", 1, 0, 4 * time.Second, (*Injector).killNATS},
	{"reset-connections", 22, 0, 0, (*Injector).reset},
	{"black-hole", 6, time.Second, 10 * time.Second, (*Injector).blackHole},
	{history.FillStore, 2, 2 * time.Second, 4 * time.Second, (*Injector).fillStore},
	{history.LoseNodes, 16, time.Second, 5 * time.Second, (*Injector).loseNodes},
	{"rolling-restart", 1, 0, 0, (*Injector).restartAll},
}

// Kinds names them all.
func Kinds() (names []string) {
	for _, kind := range kinds {
		names = append(names, kind.Name)
	}
	return names
}

// Step is one fault of a plan.
type Step struct {
	Kind *Kind
	// Lasts is how long the harm is left in place.
	Lasts time.Duration
	// Joins is set if the fault begins together with the one before.
	Joins bool
	// seed picks its target.
	seed uint64
}

// Plan is n faults of the named kinds, and depends on nothing but its arguments. Each
// kind comes once before any comes twice, and a longer plan begins with the shorter.
func Plan(seed uint64, n int, names []string) []Step {
	random := rand.New(rand.NewPCG(seed, 0))
	var once, weighted []*Kind
	for _, i := range random.Perm(len(kinds)) {
		if kind := &kinds[i]; slices.Contains(names, kind.Name) {
			once, weighted = append(once, kind), append(weighted, slices.Repeat([]*Kind{kind}, kind.weight)...)
		}
	}
	plan := make([]Step, n)
	for i := range plan {
		kind := pick(random, weighted)
		if i < len(once) {
			kind = once[i]
		}
		lasts := kind.shortest + time.Duration(random.Int64N(int64(kind.longest-kind.shortest)+1))
		plan[i] = Step{Kind: kind, Lasts: lasts, Joins: i > 0 && random.IntN(4) == 0, seed: random.Uint64()}
	}
	return plan
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
