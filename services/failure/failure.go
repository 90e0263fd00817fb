package failure

import (
	"context"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, nodeStore *nodes.Store) {
	j := judge{Env: env, nodeStore: nodeStore}
	env.Keep(ctx,
		env.Consume(bus.Consumer{
			Name: env.Name, Stream: bus.Work, Key: bus.KeyToken(-1), Handle: j.handle,
			Subjects: []string{work.Reports.Subject("*"), gangs.Deadlines.Subject("*")},
		}),
		env.Consume(bus.Consumer{
			Name: env.Name, Stream: bus.Requests, Key: bus.KeyToken(-1), Handle: j.cancel,
			Subjects: []string{events.CancelSubject("*", "*")},
		}),
		j.listenToAll,
	)
}

type judge struct {
	*service.Env
	nodeStore *nodes.Store
}

func (j judge) handle(ctx context.Context, m bus.Message) error {
	if gangs.Deadlines.Carries(m) {
		return service.Apply(ctx, j.Env, gangs.Deadlines, m)
	}
	return service.Apply(ctx, j.Env, work.Reports, m)
}

func (j judge) cancel(ctx context.Context, m bus.Message) error {
	ref, err := service.Requested(m)
	if err == nil {
		_, err = j.Gangs.Apply(ctx, ref, gang.Cancel{})
	}
	return err
}
