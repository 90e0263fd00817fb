package gateway

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, intakeStore *intake.Store, nodeStore *nodes.Store, watches *kv.Bucket) {
	index := &keeper{gangs: env.Gangs, nodes: nodeStore, turn: semaphore.NewWeighted(1)}
	g := gateway{Env: env, intake: intakeStore, nodeStore: nodeStore, watches: watches, index: index}
	env.Keep(ctx,
		answer(g, query.Get, g.get), answer(g, query.Why, g.why), answer(g, query.Logs, g.logs), answer(g, query.List, g.list),
		answer(g, query.Nodes, g.nodes), answer(g, query.Queues, g.queues), answer(g, query.Rules, g.rules),
		answer(g, query.Events, g.events), answer(g, query.Position, g.position), answer(g, query.Pools, g.pools), answer(g, query.Advise, g.advise),
		service.Every(time.Minute, g.index.tidy),
	)
}

var errBadCursor = query.Errorf(query.ErrInvalid, "after is not the next of a page; leave it out to begin again")

type gateway struct {
	*service.Env
	intake    *intake.Store
	nodeStore *nodes.Store
	// watches is the bucket that has the positions of durable watches.
	watches *kv.Bucket
	index   *keeper
}

// answer gives the handler the subject's queue, or gangs.AnyQueue.
func answer[Request, Reply any](g gateway, q query.Question[Request, Reply], handle func(context.Context, string, Request) (Reply, error)) service.Loop {
	return service.Answer(g.Env, q, "*", func(ctx context.Context, queue string, request Request) (reply Reply, err error) {
		if queue == query.AllQueues {
			queue = gangs.AnyQueue
		} else if !events.ValidName(queue) {
			return reply, fmt.Errorf("%q is not a valid queue name; %s", queue, events.NameRule)
		}
		return handle(ctx, queue, request)
	})
}

// rules tells a client what a file for the queue is checked against, and
// nothing of other queues.
func (g gateway) rules(_ context.Context, queue string, _ struct{}) (config.Rules, error) {
	rules := g.Config.Rules
	rules.Pools = slices.Clone(rules.Pools)
	for i, pool := range rules.Pools { // how Slurm is reached is no tenant's business
		if pool.Slurm != nil {
			rules.Pools[i].Slurm = &config.Slurm{KillWait: pool.Slurm.KillWait, PollInterval: pool.Slurm.PollInterval}
		}
	}
	if len(rules.Queues) == 0 {
		return rules, nil // a queue that is listed has fewer namespaces than one that is not
	}
	if settings, ok := rules.Queue(queue); ok {
		rules.Queues = []config.Queue{settings}
	} else {
		rules.Queues = []config.Queue{{Name: events.NoQueue}} // an empty list would accept any
	}
	return rules, nil
}
