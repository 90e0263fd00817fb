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
	h := handler{env}
	byGang := bus.KeyToken(-1)
	consumeWork := env.Consume(bus.Consumer{
		Name:     env.Name,
		Stream:   bus.Work,
		Subjects: []string{work.Reports.Subject("*"), gangs.Deadlines.Subject("*")},
		Key:      byGang,
		Handle:   h.handleWork,
	})
	consumeCancels := env.Consume(bus.Consumer{
		Name:     env.Name,
		Stream:   bus.Requests,
		Subjects: []string{events.CancelSubject("*", "*")},
		Key:      byGang,
		Handle:   h.handleCancel,
	})
	silence := silenceMonitor{Env: env, nodes: nodeStore}
	env.Keep(ctx, consumeWork, consumeCancels, silence.run)
}

// handler turns each message into an input, and gives that to its gang.
type handler struct{ *service.Env }

func (h handler) handleWork(ctx context.Context, m bus.Message) error {
	if gangs.Deadlines.Carries(m) {
		return h.handleDeadline(ctx, m)
	}
	return h.handleReport(ctx, m)
}

func (h handler) handleDeadline(ctx context.Context, m bus.Message) error {
	expire, err := gangs.Deadlines.Decode(m)
	if err != nil {
		return err
	}
	_, err = h.Gangs.Apply(ctx, expire.Gang, expire.Input)
	return err
}

func (h handler) handleReport(ctx context.Context, m bus.Message) error {
	report, err := work.Reports.Decode(m)
	if err != nil {
		return err
	}
	if end := report.Input.WorkloadEnd; end != nil {
		end.Seq = m.Seq
	}
	_, err = h.Gangs.Apply(ctx, report.Gang, report.Input)
	return err
}

func (h handler) handleCancel(ctx context.Context, m bus.Message) error {
	ref, err := service.RequestedGang(m)
	if err != nil {
		return err
	}
	_, err = h.Gangs.Apply(ctx, ref, gang.Cancel{})
	return err
}
