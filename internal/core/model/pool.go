package model

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// PoolSettings are what the configuration says of a pool that Muster allocates itself.
type PoolSettings struct {
	// Hierarchy lists topology labels from the widest to the narrowest.
	Hierarchy []string
	// BackfillInOrder backfills in the order of the line, not the shortest first.
	BackfillInOrder bool
	// Responsive orders the line by wait over predicted run time, not by arrival.
	Responsive bool
	Queues     map[string]QueueSettings
}

// QueueSettings are what the configuration says of a queue. The weight is 1 if it is not set.
type QueueSettings struct {
	Weight float64
	Limits Resources
}

// PoolStatus is how a pool is shared out, and whom its room is kept for.
type PoolStatus struct {
	Shares       map[string]QueueShare `json:"shares"`
	Reservations []Reservation         `json:"reservations"`
}

// QueueShare is a queue's dominant share of the pool: what it holds, and what it is owed.
type QueueShare struct {
	Held float64 `json:"held"`
	Fair float64 `json:"fair"`
}

// Reservation is room that is kept for a waiting gang. If Nominated, it is a preemptor's nomination. Otherwise
// it is where a head would start if every running gang ran to its time limit.
type Reservation struct {
	Gang      events.GangRef `json:"gang"`
	Nominated bool           `json:"claim,omitempty"`
	// Nodes are by cluster.
	Nodes map[string][]string `json:"nodes"`
	// Due is when the gang should start. It is zero if that is not known.
	Due time.Time `json:"due,omitzero"`
}
