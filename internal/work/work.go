// Package work lists what services hand to one another on the work stream.
// Everything else that they learn comes from public events and the store.
package work

import (
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/bus"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/placement"
)

const (
	// Submissions go from validate to assemble, keyed by queue.
	Submissions bus.Topic[Submission] = "assemble.submission"
	// AssemblyDeadlines come from a timer, keyed by gang.
	AssemblyDeadlines bus.Topic[Input[gang.Expire]] = "assemble.deadline"
	// NodesChanged names a cluster whose inventory is new, keyed by pool.
	NodesChanged bus.Topic[string] = "place.nodes"
	// Victims go from place to preempt, keyed by the gang that takes their room.
	Victims bus.Topic[[]placement.Victim] = "preempt.victims"
	// Reports go from observe to failure, keyed by gang.
	Reports bus.Topic[Input[gang.Report]] = "failure.report"
	// Deadlines for a start, a time limit or a backoff come from a timer, keyed by gang.
	Deadlines bus.Topic[Input[gang.Expire]] = "failure.deadline"
)

// Input is an input for one gang.
type Input[T gang.Input] struct {
	Gang  gang.Ref `json:"gang"`
	Input T        `json:"input"`
}

// Submission is a submission that has passed validation.
type Submission struct {
	ID    string `json:"id"`
	Queue string `json:"queue"`
	// Seq and Stored are those of the message that the client published.
	Seq    uint64    `json:"seq"`
	Stored time.Time `json:"stored"`
	// Source and EventID are its CloudEvent's, if it was one.
	Source   string         `json:"source,omitempty"`
	EventID  string         `json:"eventId,omitempty"`
	Warnings []events.Fault `json:"warnings,omitempty"`
	// Pieces is empty if they are parked in the store.
	Pieces []gang.Piece `json:"pieces,omitempty"`
}
