package wire

import "encoding/json"

// A tenant has no access to JetStream, so it reads events by asking the gateway.
// A question's subject is Prefix, the queue, a dot and the question's name.
const (
	Prefix = "muster.query."
	// Events takes a [Request] and is answered with a [Page].
	Events = "events"
	// Position takes a [PositionRequest] and is answered with a stream sequence.
	Position = "position"
)

// MaxSubjects is the largest number of subjects in a [Request].
const MaxSubjects = 100

// Reply is the gateway's answer to any question.
type Reply[T any] struct {
	Error string `json:"error,omitempty"`
	// Unavailable means that asking again may succeed.
	Unavailable bool `json:"unavailable,omitempty"`
	// NotFound means that there is no such gang.
	NotFound bool `json:"notFound,omitempty"`
	// Invalid means that the question is at fault.
	Invalid bool `json:"invalid,omitempty"`
	Data    T    `json:"data,omitzero"`
}

// Request asks for the events on some of a queue's subjects.
type Request struct {
	Subjects []string `json:"subjects"`
	// After is the stream sequence after which to read.
	After uint64 `json:"after"`
}

// Page holds the next events, in order.
type Page struct {
	Items []Item `json:"items"`
	// Next is the value for [Request.After] in the next request.
	Next uint64 `json:"next"`
}

// Item is an event and its sequence in the stream.
type Item struct {
	Seq   uint64          `json:"seq"`
	Event json.RawMessage `json:"event"`
}

// PositionRequest asks for the stream sequence after which a watch continues.
type PositionRequest struct {
	// Durable names a position that the gateway stores.
	Durable string `json:"durable,omitempty"`
	// Filter is a digest of the watch's filter.
	Filter string `json:"filter,omitempty"`
	// Replay makes a new watch begin at the oldest event, and not after the newest.
	Replay bool `json:"replay,omitempty"`
	// Handled moves a durable position forward to this sequence.
	Handled uint64 `json:"handled,omitempty"`
}
