package assemble

import (
	"context"
	"errors"
	"time"

	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// cleanUpInterval is how often expired and orphaned values are removed from the store.
const cleanUpInterval = 6 * time.Hour

type assembler struct {
	*service.Env
	intake *intake.Store
}

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, intakeStore *intake.Store) {
	a := assembler{Env: env, intake: intakeStore}
	byLastToken := bus.KeyToken(-1)
	env.Keep(ctx,
		env.ConsumeFairly(bus.Consumer{
			Name:   env.Name,
			Stream: bus.Checked,
			Key:    byLastToken,
			Handle: a.handleSubmission,
		}),
		// A deadline is busy while its queue has a backlog, and must not block other queues' deadlines meanwhile.
		env.ConsumeFairly(bus.Consumer{
			Name:     env.Name + "-deadlines",
			Stream:   bus.Work,
			Subjects: []string{gangs.AssemblyDeadlines.Subject("*")},
			Key:      byLastToken,
			Handle:   a.handleDeadline,
		}),
		env.Consume(bus.Consumer{
			Name:     env.Name + "-rosters",
			Stream:   bus.Work,
			Subjects: []string{work.Rosters.Subject("*")},
			Key:      byLastToken,
			Handle:   a.handleRoster,
		}),

		service.Every(cleanUpInterval, intakeStore.DeleteExpiredNames),
		service.Every(cleanUpInterval, intakeStore.DeleteExpiredAdoptions),
		service.Every(cleanUpInterval, func(ctx context.Context) error { return a.collectOrphans(ctx, time.Now().Add(-kv.OrphanAge)) }),
		service.Every(time.Hour, env.Gangs.RefreshLedger),
		env.Gangs.Trimmers.Live.Run,
		env.Gangs.Trimmers.Finished.Run,
		env.Gangs.Trimmers.Timers.Run,
		intakeStore.Trimmer.Run,
	)
}

// withParked decodes a value that was too large for its message, calls handle, and then removes the value.
func (a assembler) withParked(ctx context.Context, id string, value any, handle func() error) error {
	err := a.intake.Parked(ctx, id, value)
	if errors.Is(err, kv.ErrNotFound) {
		return nil // An earlier delivery has handled the value and removed it.
	}
	if err != nil {
		return err
	}
	if err := handle(); err != nil {
		return err
	}
	return a.intake.Unpark(ctx, id)
}
