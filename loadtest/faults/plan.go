// Package faults injects faults into a test environment, and undoes each after a while.
//
// A seed fixes the kinds of the faults, their order, their durations and their targets. It cannot fix
// their timing, or which process owns a pool or leads a stream when a fault begins.
package faults

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
)

// Kind is a kind of fault.
type Kind struct {
	Name string
	// only lists the platforms that can have the fault. It is empty if all can.
	only []history.Platform
	// weight is in proportion to the kind's part of a long plan. The kinds that stall the whole installation for seconds are rare.
	weight int
	// A fault's duration is drawn from shortest to longest.
	shortest, longest time.Duration
	inject            func(*injection, context.Context) error
}

// The durations straddle two timeouts: a lease lasts 3 s, and a service gives up on a silent NATS server after 6 to 8 s.
// Those of slurmctld straddle the 10 s for which Slurm's programs try to reach it.
var kinds = []Kind{
	{Name: "kill-replica", weight: 34, longest: 2 * time.Second, inject: (*injection).killReplica},
	{Name: "kill-owner", weight: 8, longest: 5 * time.Second, inject: (*injection).killOwner},
	{Name: "pause-owner", weight: 6, shortest: 4 * time.Second, longest: 7 * time.Second, inject: (*injection).pauseOwner},
	{Name: "kill-nats-leader", weight: 4, longest: 6 * time.Second, inject: (*injection).killNATSLeader},
	{Name: "kill-all-nats", weight: 1, longest: 4 * time.Second, inject: (*injection).killAllNATS},
	{Name: "reset-connections", weight: 22, inject: (*injection).resetConnections},
	{Name: "black-hole", weight: 6, shortest: time.Second, longest: 10 * time.Second, inject: (*injection).blackHole},
	{Name: history.FillStore, weight: 2, shortest: 2 * time.Second, longest: 4 * time.Second, inject: (*injection).fillStore},
	{
		Name: history.LoseNodes, only: []history.Platform{history.Simulated},
		weight: 16, shortest: time.Second, longest: 5 * time.Second, inject: (*injection).loseNodes,
	},
	{Name: "rolling-restart", weight: 1, inject: (*injection).rollingRestart},
	{
		Name: history.KillAPIServer, only: []history.Platform{history.Kubernetes, history.Slurm},
		weight: 16, longest: 5 * time.Second, inject: (*injection).killAPIServer,
	},
	{
		Name: history.KillSlurmctld, only: []history.Platform{history.Slurm},
		weight: 16, longest: 15 * time.Second, inject: (*injection).killSlurmctld,
	},
}

// Kinds returns the names of all the kinds of fault that a run on the platform can have.
func Kinds(platform history.Platform) []string {
	var names []string
	for _, kind := range kinds {
		if len(kind.only) == 0 || slices.Contains(kind.only, platform) {
			names = append(names, kind.Name)
		}
	}
	return names
}

// Step is one fault of a plan.
type Step struct {
	Kind *Kind
	// Duration is how long the fault is left in place.
	Duration time.Duration
	// WithPrevious is set if the fault begins together with the previous step's.
	WithPrevious bool
	// targetSeed picks the fault's target.
	targetSeed uint64
}

// Plan returns count faults of the named kinds. The result depends only on the arguments. Each kind comes
// once before any comes twice, and a longer plan begins with the steps of a shorter one.
func Plan(seed uint64, count int, kindNames []string) []Step {
	random := rand.New(rand.NewPCG(seed, 0))
	var named, shuffled, weighted []*Kind
	for i := range kinds {
		if slices.Contains(kindNames, kinds[i].Name) {
			named = append(named, &kinds[i])
		}
	}
	for _, i := range random.Perm(len(named)) {
		kind := named[i]
		shuffled = append(shuffled, kind)
		weighted = append(weighted, slices.Repeat([]*Kind{kind}, kind.weight)...)
	}

	plan := make([]Step, count)
	for i := range plan {
		step := &plan[i]
		step.Kind = pick(random, weighted)
		if i < len(shuffled) {
			step.Kind = shuffled[i]
		}
		spread := step.Kind.longest - step.Kind.shortest
		step.Duration = step.Kind.shortest + time.Duration(random.Int64N(int64(spread)+1))
		if i > 0 {
			step.WithPrevious = random.IntN(4) == 0
		}
		step.targetSeed = random.Uint64()
	}
	return plan
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }
