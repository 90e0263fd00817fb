package intake

import (
	"context"
	"fmt"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

// Admit reserves room in the store for the request's gangs to wait, run and end. It removes
// history if necessary. If there is still no room, it returns a message for the submitter.
func (s *Store) Admit(ctx context.Context, request gangs.RoomRequest) (rejection string, _ error) {
	for _, trimmer := range []*bus.Trimmer{s.gangs.Trimmers.Live, s.Trimmer, s.gangs.Trimmers.Timers} {
		fits, err := trimmer.Fits(ctx, request.MaxFill())
		if err != nil {
			return "", err
		}
		if !fits {
			return StoreFullMessage(trimmer.Stream), nil
		}
	}
	usage, err := s.bus.Usage(ctx, s.bucket.Stream())
	if err != nil {
		return "", err
	}
	intakeBytes := int64(request.Tickets+len(request.Pieces)) * gangs.TicketBytes
	if intakeBytes > usage.Limit/10 {
		return fmt.Sprintf("the file has too many gangs and clientIds for %s; "+
			"split it, or have an operator raise storage", s.bucket.Stream()), nil
	}
	return s.gangs.Reserve(ctx, request)
}

// StoreFullMessage returns the message for a rejection by a stream or bucket that has no room for any queue.
func StoreFullMessage(stream string) string {
	return "Muster's store is too full for this file; submit it again later, " +
		"or have an operator raise storage, or the limit of the stream " + stream
}

// RejectAsStoreFull turns a verdict into a rejection for lack of room, with the given message.
func RejectAsStoreFull(verdict *events.Verdict, message string) {
	verdict.Reason = events.ReasonStoreFull
	verdict.Errors = []events.Fault{{Message: message}}
}
