// Package work lists what services hand to one another.
// Everything else that they learn comes from public events and the store.
package work

import (
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

const (
	// Rosters go from observe to assemble, keyed by workload.
	Rosters bus.Topic[RosterNews] = "work.assemble.roster"
	// Victims go from place to preempt, keyed by the gang that takes their room.
	Victims bus.Topic[[]gang.Victim] = "work.preempt.victims"
	// Reports go from observe to failure, keyed by gang.
	Reports bus.Topic[gang.Command[gang.Report]] = "work.failure.report"
)

// RosterNews is news of a workload.
type RosterNews struct {
	// After is the id of the workload's last gang, as the sender knew it. A roster
	// that was sent before that gang ended must not begin another.
	After  string      `json:"after,omitempty"`
	Roster gang.Roster `json:"roster,omitzero"`
	// Parked is where the store has the roster, if it is too large to travel.
	Parked string `json:"parked,omitempty"`
}
