package gateway

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// ownerStartWait is how long a question is repeated while no owner listens, since the owner may be starting.
const ownerStartWait = 500 * time.Millisecond

// Run serves until ctx ends. The positions of durable watches are kept in watchBucket.
func Run(ctx context.Context, env *service.Env, intakeStore *intake.Store, nodeStore *nodes.Store, watchBucket *kv.Bucket) {
	g := gateway{
		Env:         env,
		intakeStore: intakeStore,
		nodeStore:   nodeStore,
		watchBucket: watchBucket,
		index:       newSharedIndex(env.Gangs, nodeStore, env.Config.Clusters),
	}
	env.Keep(ctx,
		answer(env, query.Get, g.getGang),
		answer(env, query.Why, g.explainGang),
		answer(env, query.Logs, g.readLogs),
		answer(env, query.List, g.listGangs),
		answer(env, query.Nodes, g.listNodes),
		answer(env, query.Queues, g.listQueues),
		answer(env, query.Pools, g.listPools),
		answer(env, query.Rules, g.getRules),
		answer(env, query.Advise, g.getAdvice),
		answer(env, query.Events, g.readEvents),
		answer(env, query.Position, g.watchPosition),
		service.Every(time.Minute, g.index.dropExpired),
	)
}

type gateway struct {
	*service.Env
	intakeStore *intake.Store
	nodeStore   *nodes.Store
	watchBucket *kv.Bucket
	index       *sharedIndex
}

func (g gateway) conn() *nats.Conn { return g.Bus.JetStream().Conn() }

// answer returns the loop that answers one question for every queue. The handler is given the queue
// in the question's subject, or gangs.AnyQueue for a question about all queues.
func answer[Request, Reply any](
	env *service.Env,
	question query.Question[Request, Reply],
	handle func(ctx context.Context, queue string, request Request) (Reply, error),
) service.Loop {
	return service.Answer(env, question, "*", func(ctx context.Context, queue string, request Request) (Reply, error) {
		if queue == query.AllQueues {
			return handle(ctx, gangs.AnyQueue, request)
		}
		if !events.ValidName(queue) {
			var none Reply
			return none, fmt.Errorf("%q is not a valid queue name; %s", queue, events.NameRule)
		}
		return handle(ctx, queue, request)
	})
}

// queueMatches reports whether a queue is covered by a question about askedQueue, which may be gangs.AnyQueue.
func queueMatches(askedQueue, queue string) bool {
	return askedQueue == gangs.AnyQueue || askedQueue == queue
}

var errBadCursor = query.Errorf(query.ErrInvalid, "after is not the next of a page; leave it out to begin again")

// unavailable wraps an error from NATS, so that the client knows that asking again may help.
func unavailable(err error) error {
	return fmt.Errorf("%w: %w", query.ErrUnavailable, err)
}

// nilIfZero makes a time that is not set appear as null in JSON.
func nilIfZero(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
