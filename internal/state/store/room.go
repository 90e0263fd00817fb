package store

import (
	"context"
	"fmt"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// These say how full a stream or bucket may be for some kind of write. One that is wholly
// full cannot even record that a gang has ended, so the last part is kept for that.
const (
	forGangs = 0.75
	// forMembers is for the rest of a gang that was accepted.
	forMembers = 0.85
	forReasons = 0.9
)

// ticketBytes is about what a ticket takes, and so does a gang's line in a decision.
const ticketBytes = 250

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

// Admit reserves room for the application's gangs to wait, run and end. History gives
// way to it. If there is still no room, it returns a reason for the submitter.
func (s *Store) Admit(ctx context.Context, a Application) (refusal string, _ error) {
	mark := forMembers
	if a.begins() {
		mark = forGangs
	}
	for _, trimmer := range []*bus.Trimmer{s.trimmers.live, s.trimmers.intake, s.trimmers.timers} {
		fits, err := trimmer.Fits(ctx, mark)
		if err != nil {
			return "", err
		}
		if !fits {
			return TooFull(trimmer.Stream), nil
		}
	}
	intake, err := s.bus.Usage(ctx, s.intake.Stream())
	if err != nil {
		return "", err
	}
	if int64(a.Tickets+len(a.Pieces))*ticketBytes > intake.Limit/10 {
		return fmt.Sprintf("the file has too many gangs and clientIds for %s; split it, or have an operator raise storage", s.intake.Stream()), nil
	}
	return s.reserve(ctx, a)
}

// TooFull is the reason for a refusal by a stream or bucket that has no room for any queue.
func TooFull(stream string) string {
	return fmt.Sprintf("Muster's store is too full for this file; submit it again later, or have an operator raise storage, or the limit of the stream %s", stream)
}

// Refuse makes a verdict a rejection for want of room.
func Refuse(v *events.Verdict, reason string) {
	v.Reason, v.Errors = events.ReasonStoreFull, []events.Fault{{Message: reason}}
}

// spares reports whether an input is left out for want of room. Reasons for waiting
// can nearly double a long line's records, and the pool's owner gives them anyway when asked.
// An adopted gang's is what its Pods show, and its owner would give it again and again.
func (s *Store) spares(ctx context.Context, r *gang.Record, in gang.Input) (bool, error) {
	if _, reason := in.(gang.Wait); !reason || r.Adopted() {
		return false, nil
	}
	usage, err := s.bus.Usage(ctx, s.live.Stream())
	return usage.Fill(0) >= forReasons, err
}
