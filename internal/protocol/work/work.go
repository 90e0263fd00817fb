// Package work lists the messages that one service sends to another. The stores have a few more topics of their own:
// checked submissions, deadlines and node changes. All else that a service learns comes from public events and the stores.
package work

import (
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

const (
	// Rosters go from observe to assemble, keyed by workload.
	Rosters bus.Topic[RosterMessage] = "work.assemble.roster"
	// Victims go from place to preempt, keyed by the gang that takes their room.
	Victims bus.Topic[[]gang.Victim] = "work.preempt.victims"
	// Reports go from observe to failure, keyed by gang.
	Reports bus.Topic[gang.Command[gang.Report]] = "work.failure.report"
)

// RosterMessage carries a workload's roster.
type RosterMessage struct {
	// After is the id of the workload's last gang, as the sender knew it. A roster
	// that was sent before that gang ended must not begin another.
	After  string      `json:"after,omitempty"`
	Roster gang.Roster `json:"roster,omitzero"`
	// Parked is the id under which the intake store has the roster, if it is too large for a message.
	Parked string `json:"parked,omitempty"`
}
