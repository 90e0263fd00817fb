// Package wire is what package client and the gateway service share: the questions
// by which a tenant, who has no access to JetStream, reads its queue's events.
// Programs in Go need only package client.
package wire

import "encoding/json"

// The questions' subjects are Prefix, the queue, a dot and the name.
const (
	Prefix   = "muster.query."
	Events   = "events"
	Position = "position"
)

// MaxSubjects is the most that a Request may have.
const MaxSubjects = 100

// Reply is the gateway's answer to any question.
type Reply[T any] struct {
	Error string `json:"error,omitempty"`
	// Unavailable says that asking again may help.
	Unavailable bool `json:"unavailable,omitempty"`
	// NotFound says that there is no such gang, and Invalid that the question is at fault.
	NotFound bool `json:"notFound,omitempty"`
	Invalid  bool `json:"invalid,omitempty"`
	Data     T    `json:"data,omitzero"`
}

// Request asks for the events on some of the queue's subjects that follow a
// sequence of the stream.
type Request struct {
	Subjects []string `json:"subjects"`
	After    uint64   `json:"after"`
}

// Page is the next events, in order. Next is the After of the next Request.
type Page struct {
	Items []Item `json:"items"`
	Next  uint64 `json:"next"`
}

// Item is an event and its sequence in the stream.
type Item struct {
	Seq   uint64          `json:"seq"`
	Event json.RawMessage `json:"event"`
}

// PositionRequest asks for the sequence after which a watch goes on.
type PositionRequest struct {
	// Durable names a position that is kept, and Filter is a digest of what it watches.
	Durable string `json:"durable,omitempty"`
	Filter  string `json:"filter,omitempty"`
	// Replay begins a new watch at the oldest event, not after the newest.
	Replay bool `json:"replay,omitempty"`
	// Handled moves a durable position forward.
	Handled uint64 `json:"handled,omitempty"`
}
