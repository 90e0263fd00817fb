// Package cluster is what the services bind and observe need from a place that runs members.
// Every cluster implements [Cluster], and may have further capabilities; see capabilities.go.
// Its subpackages are the three kinds: local, simulated and kube.
package cluster

import (
	"context"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// Cluster keeps its own account of what has run, outside any process of Muster's.
// Every method may be repeated, and called from several processes at once.
type Cluster interface {
	// Prepare does all that can fail before anything runs. The leader that it
	// returns matters only if rank 0 is among the members.
	Prepare(ctx context.Context, a Attempt, members []Member) (gang.Leader, error)
	// Start starts each member, unless the member has ever been started or stopped before.
	Start(ctx context.Context, a Attempt, members []Member) error
	// Stop asks members to end, without waiting. A member that has not started never will.
	// It returns the ranks of the members that are gone in a way that Observe could not be
	// sure of, because only bind knows that no start is under way.
	Stop(ctx context.Context, a Attempt, members []Handle) (gone []int, err error)
	// CleanUp removes what is left of members that have ended. A cluster that does so
	// as each member ends does not return until ctx ends.
	CleanUp(ctx context.Context, live Live) error

	// Nodes lists the cluster's nodes.
	Nodes(ctx context.Context) ([]model.Node, error)
	// Alive lists the members that have not ended.
	Alive(ctx context.Context) (map[Attempt][]Handle, error)
	// Observe gives the members' statuses by rank. It leaves out any member that the cluster does not know.
	Observe(ctx context.Context, a Attempt, members []Handle) (map[int]gang.Status, error)
	// Watch calls changed whenever an attempt's members may have changed, until ctx ends.
	Watch(ctx context.Context, changed func(Attempt)) error
	// Logs reads what members wrote, up to about limit bytes.
	Logs(ctx context.Context, a Attempt, from query.LogCursor, limit int) ([]query.LogChunk, error)
}

// Live reads a gang's record, which is the zero record once the gang has ended.
type Live func(context.Context, gang.Ref) (gang.Record, error)

// StartFailure is a member's failure to be prepared or started, which trying again cannot mend.
type StartFailure struct {
	Rank int
	Why  string
	// Race says that the cluster has changed since the placement, so a new placement may succeed. It spends no restart.
	Race bool
}

// StartFailures is the error of a Prepare or Start that had some. Other members may not have been tried.
type StartFailures []StartFailure

func (f StartFailures) Error() string { return f[0].Why }

// NeedsChanged is the error of a Prepare that found its Pods to need more than their templates said, and more than their nodes have.
type NeedsChanged struct {
	Rank int
	Why  string
	// Admitted is by the index of the role.
	Admitted map[int]*model.Admitted
}

func (c NeedsChanged) Error() string { return c.Why }

// NotReady is the error of a start that must wait for the cluster, and says for what. The start is tried again soon.
type NotReady string

func (n NotReady) Error() string { return string(n) }
