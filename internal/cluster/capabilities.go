package cluster

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/state/logs"
)

// A [Cluster] may also have any of the capabilities in this file. A service asks for each
// by a type assertion, and never for the kind of cluster.

// Remote is a cluster behind a network, which may not answer.
type Remote interface {
	// Ping returns nil if the cluster answers, and all that it holds has been
	// read. Until it first has, no other method of the cluster may be called.
	Ping(ctx context.Context) error
}

// RoomWatcher is a cluster whose room changes while Muster runs.
type RoomWatcher interface {
	// WatchRoom tells changes of whatever may have changed, until ctx ends.
	WatchRoom(ctx context.Context, changes RoomChanges) error
	// NodesNamed is [Cluster.Nodes] for some of the nodes. It leaves out any that the cluster does not have.
	NodesNamed(ctx context.Context, names []string) ([]model.Node, error)
}

// RoomChanges is told which parts of a cluster's room must be read again. It must be safe for concurrent use.
type RoomChanges interface {
	// InventoryChanged is for a change that may concern any node.
	InventoryChanged()
	// NodeChanged is also for a node that was added or removed.
	NodeChanged(node string)
	BudgetsChanged()
	OccupantsChanged(node string)
}

// Shared is a cluster on which others take room without asking Muster.
type Shared interface {
	// Occupants are by node, for the nodes that match and have any. The strays are among them.
	Occupants(match func(node string) bool, strays map[Attempt][]Handle) map[string][]model.Occupant
	// Budgets limit the preemption of the members that they select.
	Budgets() []model.Budget
}

// ClaimReader is a cluster that has volume claims and resource claims.
type ClaimReader interface {
	// ReadClaims returns a submitted gang's roles, with what their claims ask of a node now.
	ReadClaims(r *gang.Record) ([]model.Role, error)
	// WatchClaims calls changed whenever that may have changed, until ctx ends.
	WatchClaims(ctx context.Context, changed func()) error
}

// StallDetector is a cluster that can tell a slow start, such as a long image pull, from one that makes no progress.
type StallDetector interface {
	// Stalls returns those of the ranks that have made no progress for the gang's start timeout.
	Stalls(ctx context.Context, r *gang.Record, ranks []int) ([]gang.Stall, error)
}

// Recoverer is a cluster whose running members can be put back into their gang's record,
// after the store has gone back to an older copy.
type Recoverer interface {
	// FindUnrecordedAttempt finds an attempt of a submitted gang that runs, though its record has yet to start it.
	FindUnrecordedAttempt(r *gang.Record) (gang.Resume, bool)
	// MarkRecoveredPods makes the Pods that an adopted gang has recovered say that they are its own.
	MarkRecoveredPods(ctx context.Context, r *gang.Record) error
	// ReportStrays lets the owners of strays know that they are left running.
	ReportStrays(ctx context.Context, a Attempt, members []Handle) error
}

// LogKeeper is a cluster on which a member's output is lost when the member is stopped, unless it is kept first.
type LogKeeper interface {
	// KeepLogs passes on the last output of members that are about to be stopped, and again
	// as each ends, which is after it has returned. It gives up what it cannot read soon.
	KeepLogs(ctx context.Context, a Attempt, members []Handle, keep func(context.Context, logs.Tail) error) error
	// HasLogs returns the ranks whose output the cluster can still give.
	HasLogs(a Attempt) map[int]bool
}

// WorkloadHost is a cluster with workloads, which ask for a gang without a submission.
type WorkloadHost interface {
	// ReadWorkload is given the workload's newest gang, or the zero record.
	ReadWorkload(w events.Workload, last *gang.Record) workload.Reading
	// WatchWorkloads calls changed for each workload, and again whenever it may
	// have changed, until ctx ends.
	WatchWorkloads(ctx context.Context, changed func(events.Workload)) error
	// DeleteWorkload deletes the workload of a gang; see [workload.MustBeDeleted].
	DeleteWorkload(ctx context.Context, r *gang.Record) error
	// ReportStatus lets a workload's owner know how its gang stands. The record is the zero
	// one if it has none. If brief, it leaves out what Pods show for themselves. It
	// writes only so much in one call, and reports whether more is left.
	ReportStatus(ctx context.Context, w events.Workload, r *gang.Record, brief bool) (more bool, err error)
}

// Metered is a cluster that measures its own members, having no Prometheus to do it.
type Metered interface {
	// Usage is what each role has used since a time, under keys that stay the same from call to call.
	Usage(ctx context.Context, since time.Time) (map[string]advice.Usage, error)
}

// OnDisk is a cluster that needs room on a disk to start a member.
type OnDisk interface {
	DiskFull() bool
}

// DiskFull reports whether a cluster's starts wait for room on its disk.
func DiskFull(c Cluster) bool {
	disk, ok := c.(OnDisk)
	return ok && disk.DiskFull()
}
