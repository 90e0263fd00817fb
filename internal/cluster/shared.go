package cluster

import (
	"context"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/protocol/query"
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
	// Ping returns nil if the cluster answers, and all that it holds has been
	// read. Until it first has, no other method may be called.
	Ping(ctx context.Context) error

	// Occupants are by node, for the nodes that match and have any. The strays are among them.
	Occupants(match func(node string) bool, strays map[Attempt][]Handle) map[string][]model.Occupant
	Budgets() []model.Budget

	// ReadClaims is a submitted gang's roles, with what their volume claims and resource claims ask now.
	ReadClaims(r *gang.Record) ([]model.Role, error)
	// WatchClaims calls changed whenever that may have changed, until ctx ends.
	WatchClaims(ctx context.Context, changed func()) error

	// Stalls are those of a started attempt's members, of the given ranks, that have
	// made no progress for the start timeout and are not at work.
	Stalls(ctx context.Context, r *gang.Record, ranks []int) ([]gang.Stall, error)

	// FindUnrecordedAttempt finds an attempt of a submitted gang that runs, though its record has yet to start it.
	FindUnrecordedAttempt(r *gang.Record) (gang.Resume, bool)
	// MarkRecoveredPods makes the Pods that an adopted gang has taken in say that they are its own.
	MarkRecoveredPods(ctx context.Context, r *gang.Record) error
	// ReportStrays lets the owners of strays know that they are left running.
	ReportStrays(ctx context.Context, a Attempt, members []Handle) error

	// KeepLogs passes on the last output of members that are about to be stopped, and again
	// as each ends, which is after it has returned. It gives up what it cannot read soon.
	KeepLogs(ctx context.Context, a Attempt, members []Handle, keep func(context.Context, query.LogTail) error) error
	// HasLogs has the ranks whose output the cluster can still give.
	HasLogs(a Attempt) map[int]bool

	// ReadWorkload is given the workload's newest gang, or the zero record.
	ReadWorkload(w events.Workload, last *gang.Record) workload.Reading
	// WatchWorkloads calls changed for each workload, and again whenever it may
	// have changed, until ctx ends.
	WatchWorkloads(ctx context.Context, changed func(events.Workload)) error
	// DeleteWorkload deletes the workload of a gang that is [gang.Record.MustDeleteWorkload].
	DeleteWorkload(ctx context.Context, r *gang.Record) error
	// ReportStatus lets a workload's owner know how its gang stands. The record is the zero
	// one if it has none. If brief, it leaves out what Pods show for themselves. It
	// says only so much in one call, and reports whether more is left.
	ReportStatus(ctx context.Context, w events.Workload, r *gang.Record, brief bool) (more bool, err error)
}
