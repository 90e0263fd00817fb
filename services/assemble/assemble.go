package assemble

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/submissions"
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, intakeStore *intake.Store) {
	a := assembler{Env: env, intake: intakeStore, patience: time.Minute}
	loops := []service.Loop{
		env.ConsumeFairly(bus.Consumer{Name: env.Name, Stream: bus.Checked, Key: bus.KeyToken(-1), Handle: a.handle}),
		// Deadlines wait for submissions, so they must not fill the hands that those need.
		env.Consume(bus.Consumer{
			Name: env.Name + "-deadlines", Stream: bus.Work, Subjects: []string{gangs.AssemblyDeadlines.Subject("*")}, Key: bus.KeyToken(-1), Handle: a.expire,
		}),
		env.Consume(bus.Consumer{
			Name: env.Name + "-rosters", Stream: bus.Work, Subjects: []string{work.Rosters.Subject("*")}, Key: bus.KeyToken(-1), Handle: a.adopt,
		}),
		service.Every(6*time.Hour, intakeStore.ForgetNames),
		service.Every(6*time.Hour, intakeStore.ForgetAdoptions),
		service.Every(time.Hour, env.Gangs.CountRoom),
	}
	trimmers := env.Gangs.Trimmers
	for _, trimmer := range []*bus.Trimmer{trimmers.Live, trimmers.Finished, trimmers.Timers, intakeStore.Trimmer} {
		loops = append(loops, trimmer.Keep)
	}
	env.Keep(ctx, loops...)
}

type assembler struct {
	*service.Env
	intake *intake.Store
	// patience is how long after it was stored a late piece may wait for its gang to fail. Without
	// a bound, late pieces could fill every hand while the deadline waits for a submission behind them.
	patience time.Duration
}

func (a assembler) handle(ctx context.Context, m bus.Message) error {
	s, err := submissions.Topic.Decode(m)
	if err != nil {
		return err
	}
	if len(s.Pieces) > 0 {
		return a.assemble(ctx, s)
	}
	return a.withParked(ctx, s.ID, &s.Pieces, func() error { return a.assemble(ctx, s) })
}

// withParked fetches what was too large for its message, and drops it once it is handled.
func (a assembler) withParked(ctx context.Context, id string, into any, handle func() error) error {
	if err := a.intake.Parked(ctx, id, into); errors.Is(err, kv.ErrNotFound) {
		return nil // an earlier delivery finished, and unparked it
	} else if err != nil {
		return err
	}
	if err := handle(); err != nil {
		return err
	}
	return a.intake.Unpark(ctx, id)
}

func (a assembler) assemble(ctx context.Context, s submissions.Checked) error {
	decision, err := a.decide(ctx, s)
	if err != nil {
		return err
	}
	// The records come first, so that get works as soon as the verdict is out,
	// and their events last, so that the story begins with the verdict.
	var announcements []func(context.Context) error
	for i, d := range decision.Pieces {
		if d.Gang == "" {
			continue
		}
		piece := s.Pieces[i]
		join := gang.AddPiece{ID: d.Gang, Arrival: s.Seq, Spec: piece.Spec, Roles: piece.Without(d.Duplicates), Traceparent: s.Traceparent}
		join.Spec.Name = nameOf(piece, d.Gang)
		announce, err := a.stage(ctx, join, d.Gang == ids.Gang(s.ID, i))
		if err == nil && piece.Spec.Name != "" {
			err = a.intake.SettleName(ctx, s.ID, join)
		}
		if err != nil {
			return err
		}
		announcements = append(announcements, announce)
	}
	if err := a.intake.AnnounceVerdict(ctx, s.ID, decision); err != nil {
		return err
	}
	for _, announce := range announcements {
		if err := announce(ctx); err != nil {
			return err
		}
	}
	return nil
}

// stage lets only a gang's first piece create it. A later one that is delivered again may find nothing left of its gang.
func (a assembler) stage(ctx context.Context, join gang.AddPiece, first bool) (announce func(context.Context) error, _ error) {
	if !first {
		r, err := a.Gangs.Live(ctx, gang.Ref{Queue: join.Spec.Queue, ID: join.ID})
		if err != nil || r.State == "" {
			return func(context.Context) error { return nil }, err
		}
	}
	return a.Gangs.Stage(ctx, join)
}

// nameOf names a gang that has no name after its first job, which needs no index to find.
func nameOf(piece model.Piece, id string) string {
	return cmp.Or(piece.Spec.Name, ids.Job(id, 0))
}
