// Package cluster is what bind and observe need from a place that runs members.
package cluster

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// Cluster keeps its own record of what ran, outside any process of Muster's.
// Every method may be repeated, and called from several processes at once.
type Cluster interface {
	// Prepare does all that can fail before anything runs. The leader that it
	// returns matters if rank 0 is among the members.
	Prepare(ctx context.Context, a Attempt, members []Member) (gang.Leader, error)
	// Start starts each member, unless it was ever started or stopped before.
	Start(ctx context.Context, a Attempt, members []Member) error
	// Stop asks members to end, without waiting. One that has not started never will.
	// It returns the ranks of any that are gone in a way that Observe could not be
	// sure of, because only their binder knows that no start is under way.
	Stop(ctx context.Context, a Attempt, members []Handle) (gone []int, err error)
	// CleanUp drops what is left of members that have ended. A cluster that follows
	// them as they end does not return until ctx does.
	CleanUp(ctx context.Context, live Live) error

	Nodes(ctx context.Context) ([]model.Node, error)
	// Alive lists the members that have not ended.
	Alive(ctx context.Context) (map[Attempt][]Handle, error)
	// Observe gives the status, by rank, of those of the members that the cluster knows of.
	Observe(ctx context.Context, a Attempt, members []Handle) (map[int]gang.Status, error)
	// Watch calls changed whenever an attempt may have changed, until ctx ends.
	Watch(ctx context.Context, changed func(Attempt)) error
	// Logs reads what members wrote, up to about limit bytes.
	Logs(ctx context.Context, a Attempt, from query.LogCursor, limit int) ([]query.LogChunk, error)
}

// Live reads a gang's record, which is the zero record once the gang has ended.
type Live func(context.Context, gang.Ref) (gang.Record, error)

// Attempt is one attempt of one gang.
type Attempt struct {
	gang.Ref
	Number int
}

// AttemptOf is the record's present attempt.
func AttemptOf(r *gang.Record) Attempt { return Attempt{Ref: r.Ref(), Number: r.Attempt} }

// String is safe as a file's name and as part of a key.
func (a Attempt) String() string { return fmt.Sprintf("%s.%s.%d", a.Queue, a.ID, a.Number) }

// ParseAttempt reverses String. The text may be anybody's, from a Pod's annotation.
func ParseAttempt(text string) (Attempt, bool) {
	parts := strings.Split(text, ".")
	if len(parts) != 3 {
		return Attempt{}, false
	}
	number, err := strconv.Atoi(parts[2])
	id, _, _ := ids.Parse(parts[1])
	return Attempt{Ref: gang.Ref{Queue: parts[0], ID: id}, Number: number}, err == nil && id != "" && id == parts[1] && events.ValidName(parts[0])
}

// StartFailure is a member's failure to be prepared or started, which trying again cannot mend.
type StartFailure struct {
	Rank int
	Why  string
	// Race says that the member's Pod changed under the start.
	Race bool
}

// StartFailures is the error that carries them. Other members may not have been tried.
type StartFailures []StartFailure

func (r StartFailures) Error() string { return r[0].Why }

// NotReady is the error of a start that waits for the cluster, and says for what. It is to be tried again soon.
type NotReady string

func (p NotReady) Error() string { return string(p) }

// VirtualNodes are the nodes that a configuration describes.
func VirtualNodes(groups []config.NodeGroup) (nodes []model.Node) {
	for _, group := range groups {
		allocatable := model.ResourcesOf(group.Resources)
		for _, name := range group.Names() {
			labels := map[string]string{corev1.LabelHostname: name}
			maps.Copy(labels, group.Labels)
			nodes = append(nodes, model.Node{
				Name: name, Ready: true, Cordoned: group.Cordoned, Labels: labels, Taints: group.Taints, Allocatable: allocatable,
			})
		}
	}
	return nodes
}
