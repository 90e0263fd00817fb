package cluster

import (
	"context"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/placement"
	"github.com/muster-scheduler/muster/internal/workload"
)

// Changing is a cluster whose room changes while Muster runs.
type Changing interface {
	// WatchRoom calls inventory when nodes or budgets change, and occupants when a
	// node's do, until ctx ends.
	WatchRoom(ctx context.Context, inventory func(), occupants func(node string)) error
}

// Shared is a cluster that others use too. It has Pods that take room without
// asking Muster, and workloads that ask Muster without a submission.
type Shared interface {
	Cluster
	Changing
	// Reach returns nil if the cluster answers, and all that it holds has been
	// read. Until it first has, no other method may be called.
	Reach(ctx context.Context) error

	// Occupants are by node, for the nodes that match and have any.
	Occupants(match func(node string) bool) map[string][]placement.Occupant
	Budgets() []placement.Budget

	// ReadClaims is a submitted gang's roles, with what their volume claims and resource claims ask now.
	ReadClaims(r *gang.Record) ([]gang.Role, error)
	// WatchClaims calls changed whenever that may have changed, until ctx ends.
	WatchClaims(ctx context.Context, changed func()) error

	Read(w events.Workload) workload.Reading
	// WatchWorkloads calls changed for each workload, and again whenever it may
	// have changed, until ctx ends.
	WatchWorkloads(ctx context.Context, changed func(events.Workload)) error
	// DeleteJob deletes the workload of a gang that is [gang.Record.Doomed].
	DeleteJob(ctx context.Context, r *gang.Record) error
	// Tell lets a workload's owner know how its gang stands. The record is the zero
	// one if it has none. If brief, it leaves out what Pods show for themselves. It
	// says only so much in one call, and reports whether more is left.
	Tell(ctx context.Context, w events.Workload, r *gang.Record, brief bool) (more bool, err error)
}
