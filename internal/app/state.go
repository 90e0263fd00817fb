package app

import (
	"context"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/lease"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// State is every store that the services use. Each service is given only those that it needs.
type State struct {
	Buckets kv.Buckets
	Gangs   *gangs.Store
	Intake  *intake.Store
	Nodes   *nodes.Store
	Leases  *lease.Store
}

// OpenState creates whichever buckets are missing.
func OpenState(ctx context.Context, b *bus.Bus) (*State, error) {
	buckets, err := kv.OpenBuckets(ctx, b)
	if err != nil {
		return nil, err
	}
	records := gangs.New(b, buckets)
	return &State{
		Buckets: buckets,
		Gangs:   records,
		Intake:  intake.New(b, buckets.Intake, records),
		Nodes:   nodes.New(b, buckets.Control),
		Leases:  lease.New(buckets.Control),
	}, nil
}

// Trimmers are those of every store.
func (s *State) Trimmers() []*bus.Trimmer {
	return []*bus.Trimmer{s.Gangs.Trimmers.Live, s.Gangs.Trimmers.Finished, s.Intake.Trimmer, s.Gangs.Trimmers.Timers}
}
