// Package submissions has the submissions that are on their way from validate to assemble,
// and says how old the oldest unhandled one is.
package submissions

import (
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// Topic carries them, keyed by queue, on a stream of their own.
const Topic bus.Topic[Checked] = "checked"

// Checked is a submission that has passed validation.
type Checked struct {
	ID    string `json:"id"`
	Queue string `json:"queue"`
	// Seq and Stored are those of the message that the client published.
	Seq    uint64    `json:"seq"`
	Stored time.Time `json:"stored"`
	// Source and EventID are its CloudEvent's, if it was one.
	Source      string         `json:"source,omitempty"`
	EventID     string         `json:"eventId,omitempty"`
	Traceparent string         `json:"traceparent,omitempty"`
	Warnings    []events.Fault `json:"warnings,omitempty"`
	// Pieces is empty if they are parked in the store.
	Pieces []model.Piece `json:"pieces,omitempty"`
}
