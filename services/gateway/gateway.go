package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/config"
	"github.com/muster-scheduler/muster/internal/query"
	"github.com/muster-scheduler/muster/internal/service"
	"github.com/muster-scheduler/muster/internal/store"
)

// pageBytes leaves room in a 1 MiB reply for the item that passes it, and for base64.
const pageBytes = 512 << 10

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env) {
	g := gateway{env}
	env.Keep(ctx,
		answer(g, query.Get, g.get), answer(g, query.Why, g.why), answer(g, query.Logs, g.logs), answer(g, query.List, g.list),
		answer(g, query.Nodes, g.nodes), answer(g, query.Queues, g.queues), answer(g, query.Rules, g.rules),
		answer(g, query.Events, g.events), answer(g, query.Position, g.position),
	)
}

type gateway struct{ *service.Env }

// answer gives the handler the subject's queue, or store.AnyQueue.
func answer[Request, Reply any](g gateway, q query.Question[Request, Reply], handle func(context.Context, string, Request) (Reply, error)) service.Loop {
	return service.Answer(g.Env, q, "*", func(ctx context.Context, queue string, request Request) (reply Reply, err error) {
		if queue == query.AllQueues {
			queue = store.AnyQueue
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
	if settings, ok := rules.Queue(queue); ok {
		rules.Queues = []config.Queue{settings}
	} else {
		rules.Queues = []config.Queue{{Name: events.NoQueue}} // an empty list would accept any
	}
	return rules, nil
}

// page returns the items whose keys follow after, in order, until it is full.
func page[T any](items map[string]T, after string) query.Page[T] {
	p, fill := query.Page[T]{Items: []T{}}, filler{}
	for _, key := range slices.Sorted(maps.Keys(items)) {
		if key <= after {
			continue
		}
		if p.Items = append(p.Items, items[key]); fill.full(items[key]) {
			p.Next = key
			break
		}
	}
	return p
}

// filler counts the bytes of a page.
type filler struct{ bytes int }

func (f *filler) full(item any) bool {
	encoded, _ := json.Marshal(item) // the reply's own encoding reports any error
	f.bytes += len(encoded)
	return f.bytes > pageBytes
}
