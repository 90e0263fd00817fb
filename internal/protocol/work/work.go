// Package work lists what services hand to one another.
// Everything else that they learn comes from public events and the store.
package work

import (
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

const (
	// Submissions go from validate to assemble, keyed by queue, on a stream of their own.
	Submissions bus.Topic[Submission] = "checked"
	// AssemblyDeadlines come from a timer, keyed by gang.
	AssemblyDeadlines bus.Topic[gang.Command[gang.Expire]] = "work.assemble.deadline"
	// Rosters go from observe to assemble, keyed by workload.
	Rosters bus.Topic[RosterNews] = "work.assemble.roster"
	// NodesChanged is keyed by pool.
	NodesChanged bus.Topic[NodeChange] = "work.place.nodes"
	// Victims go from place to preempt, keyed by the gang that takes their room.
	Victims bus.Topic[[]gang.Victim] = "work.preempt.victims"
	// Reports go from observe to failure, keyed by gang.
	Reports bus.Topic[gang.Command[gang.Report]] = "work.failure.report"
	// Deadlines for a start, a time limit or a backoff come from a timer, keyed by gang.
	Deadlines bus.Topic[gang.Command[gang.Expire]] = "work.failure.deadline"
)

// NodeChange says what is new of a cluster: its inventory, or else some shards of its occupants.
type NodeChange struct {
	Cluster string `json:"cluster"`
	Shards  []int  `json:"shards,omitempty"`
}

// RosterNews is news of a workload.
type RosterNews struct {
	// After is the id of the workload's last gang, as the sender knew it. A roster
	// that was sent before that gang ended must not begin another.
	After  string      `json:"after,omitempty"`
	Roster gang.Roster `json:"roster,omitzero"`
	// Parked is where the store has the roster, if it is too large to travel.
	Parked string `json:"parked,omitempty"`
}

// Submission is a submission that has passed validation.
type Submission struct {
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
