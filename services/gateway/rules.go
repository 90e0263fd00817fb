package gateway

import (
	"context"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// getRules returns the rules that a job file for the queue is checked against.
// The reply says nothing about other queues, or about how Slurm is reached.
func (g gateway) getRules(_ context.Context, queue string, _ struct{}) (config.Rules, error) {
	rules := g.Config.Rules
	rules.Pools = withoutSlurmAccess(rules.Pools)
	if len(rules.Queues) == 0 {
		// The list must stay empty, because a queue that is listed may use fewer namespaces than one that is not.
		return rules, nil
	}
	settings, known := rules.Queue(queue)
	if !known {
		// An empty list would accept any queue, so the list holds a name that no queue can have.
		settings = config.Queue{Name: events.NoQueue}
	}
	rules.Queues = []config.Queue{settings}
	return rules, nil
}

// withoutSlurmAccess returns a copy of the pools in which only the timings are left of Slurm's settings.
func withoutSlurmAccess(pools []config.Pool) []config.Pool {
	pools = slices.Clone(pools)
	for i, pool := range pools {
		if pool.Slurm != nil {
			pools[i].Slurm = &config.Slurm{KillWait: pool.Slurm.KillWait, PollInterval: pool.Slurm.PollInterval}
		}
	}
	return pools
}
