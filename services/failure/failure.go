package failure

import (
	"context"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env) {
	j := judge{env}
	env.Keep(ctx,
		env.Consume(bus.Consumer{
			Name: env.Name, Stream: bus.Work, Key: bus.KeyToken(-1), Handle: j.handle,
			Subjects: []string{work.Reports.Subject("*"), work.Deadlines.Subject("*")},
		}),
		env.Consume(bus.Consumer{
			Name: env.Name, Stream: bus.Requests, Key: bus.KeyToken(-1), Handle: j.cancel,
			Subjects: []string{events.CancelSubject("*", "*")},
		}),
		j.listenToAll,
	)
}

type judge struct{ *service.Env }

func (j judge) handle(ctx context.Context, m bus.Message) error {
	if work.Deadlines.Carries(m) {
		return service.Apply(ctx, j.Env, work.Deadlines, m)
	}
	return service.Apply(ctx, j.Env, work.Reports, m)
}

func (j judge) cancel(ctx context.Context, m bus.Message) error {
	ref, err := service.Requested(m)
	if err == nil {
		_, err = j.Store.Apply(ctx, ref, gang.Cancel{})
	}
	return err
}
