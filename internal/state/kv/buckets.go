package kv

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

// Retention is how long a finished gang can be asked about, and how long a clientId or a
// CloudEvent's id is remembered, unless the store needs the room sooner.
const Retention = 7 * 24 * time.Hour

// Buckets are those that the services share.
type Buckets struct {
	// Gangs has the records of live gangs, and the tombstones of ended ones.
	Gangs *Bucket
	// Finished has the records of ended gangs.
	Finished *Bucket
	// Intake has decisions, tickets, adoptions, parked values, and tenants' durable watches.
	Intake *Bucket
	// Control has leases, plans, nodes, open advice, and the installation's ids.
	Control *Bucket
}

// OpenBuckets creates whichever are missing.
func OpenBuckets(ctx context.Context, b *bus.Bus) (Buckets, error) {
	var buckets Buckets
	for _, bucket := range []struct {
		into   **Bucket
		name   string
		share  bus.Share
		maxAge time.Duration
	}{
		{&buckets.Gangs, "MUSTER_GANGS", 13, 0},
		{&buckets.Finished, "MUSTER_FINISHED", 20, Retention},
		{&buckets.Intake, "MUSTER_INTAKE", 13, 0},
		{&buckets.Control, "MUSTER_CONTROL", 2, 0},
	} {
		opened, err := Open(ctx, b, bucket.name, bucket.share, bucket.maxAge)
		if err != nil {
			return Buckets{}, err
		}
		*bucket.into = opened
	}
	return buckets, nil
}
