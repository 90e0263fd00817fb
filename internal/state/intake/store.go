// Package intake stores what gives submissions and workloads their identity: the decision on each
// submission, the tickets on ids and names that must be unique, and each workload's newest gang.
// It also parks values that are too large for a message.
//
// The first decision that is stored for a submission stands, so no submission gets two verdicts.
package intake

import (
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// These are the first tokens of the keys that this package writes.
const (
	decisionKind     = "decision"
	eventTicketKind  = "event"
	clientTicketKind = "client"
	nameTicketKind   = "name"
	adoptionKind     = "adoption"
	parkedKind       = "parked"
)

// Store is safe for concurrent use, by any number of processes.
type Store struct {
	// OnDecision is called for each decision that this process stores, unless the process dies first.
	// Set it before the store is used.
	OnDecision func(submission string, d Decision)
	// Trimmer should be kept running by some process, so that a writer seldom has to make room itself.
	Trimmer *bus.Trimmer

	bus    *bus.Bus
	bucket *kv.Bucket
	gangs  *gangs.Store
}

// New returns a store that uses the intake bucket.
func New(b *bus.Bus, bucket *kv.Bucket, records *gangs.Store) *Store {
	s := &Store{OnDecision: func(string, Decision) {}, bus: b, bucket: bucket, gangs: records}
	s.Trimmer = &bus.Trimmer{Bus: b, Stream: bucket.Stream(), High: 0.7, Low: 0.6, Trim: s.trim}
	return s
}
