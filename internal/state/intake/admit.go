package intake

import (
	"context"
	"fmt"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

// Admit reserves room for the application's gangs to wait, run and end. History gives
// way to it. If there is still no room, it returns a reason for the submitter.
func (s *Store) Admit(ctx context.Context, a gangs.Application) (refusal string, _ error) {
	for _, trimmer := range []*bus.Trimmer{s.gangs.Trimmers.Live, s.Trimmer, s.gangs.Trimmers.Timers} {
		fits, err := trimmer.Fits(ctx, a.FillLimit())
		if err != nil {
			return "", err
		}
		if !fits {
			return TooFull(trimmer.Stream), nil
		}
	}
	usage, err := s.bus.Usage(ctx, s.bucket.Stream())
	if err != nil {
		return "", err
	}
	if int64(a.Tickets+len(a.Pieces))*gangs.TicketBytes > usage.Limit/10 {
		return fmt.Sprintf("the file has too many gangs and clientIds for %s; split it, or have an operator raise storage", s.bucket.Stream()), nil
	}
	return s.gangs.Reserve(ctx, a)
}

// TooFull is the reason for a refusal by a stream or bucket that has no room for any queue.
func TooFull(stream string) string {
	return fmt.Sprintf("Muster's store is too full for this file; submit it again later, or have an operator raise storage, or the limit of the stream %s", stream)
}

// Refuse makes a verdict a rejection for want of room.
func Refuse(v *events.Verdict, reason string) {
	v.Reason, v.Errors = events.ReasonStoreFull, []events.Fault{{Message: reason}}
}
