package gang

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// Hold keeps a queued gang out of the line. The gang keeps its place, and takes it up again when
// the hold is lifted. The zero Hold is none.
type Hold struct {
	Kind HoldKind `json:"kind"`
	// Until is when the hold is lifted. If it is zero, some input lifts the hold.
	Until time.Time `json:"until,omitzero"`
}

// HoldKind says what a gang on hold waits for.
type HoldKind string

// The kinds of hold.
const (
	// HoldBackoff is the pause before a new attempt.
	HoldBackoff HoldKind = "backoff"
	// HoldUnreadClaims lasts until [ClaimsRead] says what the gang's claims ask of a node.
	HoldUnreadClaims HoldKind = "unreadClaims"
)

// OnHold reports whether the gang is queued, but kept out of the line.
func (r *Record) OnHold() bool { return r.Hold.Kind != "" }

// putOnHold emits nothing. If the hold has an end, the caller must attach the deadline to an event.
func (s *step) putOnHold(hold Hold, reason events.Reason, message string) {
	s.enter(events.StateQueued, reason, message)
	s.Hold = hold
	s.Deadline = hold.Until
}

// liftHold sends the gang back to the line, unless something else then holds it.
func (s *step) liftHold() { s.source().queue(s) }
