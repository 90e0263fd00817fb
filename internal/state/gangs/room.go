package gangs

import (
	"context"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// These say how full a stream or bucket may be for some kind of write. One that is wholly
// full cannot even record that a gang has ended, so the last part is kept for that.
const (
	fillForGangs = 0.75
	// FillForMembers is for the rest of a gang that was accepted.
	FillForMembers = 0.85
	fillForReasons = 0.9
)

// Application asks for room for a submission, or for a workload's new gang.
type Application struct {
	Queue   string
	Pieces  []AppliedPiece
	Tickets int
}

// AppliedPiece is what an application adds to one gang.
type AppliedPiece struct {
	Gang  string
	Spec  model.Spec
	Roles []model.Role
	// Pods is how many an adopted gang has.
	Pods int
	// Begins is false for a later piece of a gang that was accepted.
	Begins bool
}

func (a Application) begins() bool {
	for _, piece := range a.Pieces {
		if piece.Begins {
			return true
		}
	}
	return false
}

// spares reports whether an input is left out for want of room. Reasons for waiting
// can nearly double a long line's records, and the pool's owner gives them anyway when asked.
// An adopted gang's is what its Pods show, and its owner would give it again and again.
func (s *Store) spares(ctx context.Context, r *gang.Record, in gang.Input) (bool, error) {
	if _, reason := in.(gang.Wait); !reason || r.Adopted() {
		return false, nil
	}
	usage, err := s.bus.Usage(ctx, s.live.Stream())
	return usage.Fill(0) >= fillForReasons, err
}

// FillLimit is how full a stream or bucket may be for the application to be admitted.
func (a Application) FillLimit() float64 {
	if a.begins() {
		return fillForGangs
	}
	return FillForMembers
}

// TicketBytes is about what a ticket takes, and so does a gang's line in a decision.
const TicketBytes = 250
