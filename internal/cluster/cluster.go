// Package cluster is what bind and observe need from a place that runs members.
package cluster

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/config"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/placement"
	"github.com/muster-scheduler/muster/internal/query"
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
	Stop(ctx context.Context, a Attempt, ranks []int) error
	// Tidy drops what is left of members that ended long ago.
	Tidy(ctx context.Context) error

	Nodes(ctx context.Context) ([]placement.Node, error)
	// Active lists at least every attempt with a member that has not ended.
	Active(ctx context.Context) ([]Attempt, error)
	// Observe gives the members of an attempt that the cluster knows of, by rank.
	Observe(ctx context.Context, a Attempt) (map[int]Observed, error)
	// Watch calls changed whenever an attempt may have changed, until ctx ends.
	Watch(ctx context.Context, changed func(Attempt)) error
	// Logs reads what members wrote, up to about limit bytes.
	Logs(ctx context.Context, a Attempt, from query.LogCursor, limit int) ([]query.LogChunk, error)
}

// Attempt is one attempt of one gang.
type Attempt struct {
	gang.Ref
	Number int
}

// AttemptOf is the record's present attempt.
func AttemptOf(r *gang.Record) Attempt { return Attempt{Ref: r.Ref(), Number: r.Attempt} }

// String is safe as a file's name and as part of a key.
func (a Attempt) String() string { return fmt.Sprintf("%s.%s.%d", a.Queue, a.ID, a.Number) }

// ParseAttempt reverses String.
func ParseAttempt(text string) (Attempt, bool) {
	parts := strings.Split(text, ".")
	if len(parts) != 3 {
		return Attempt{}, false
	}
	number, err := strconv.Atoi(parts[2])
	return Attempt{Ref: gang.Ref{Queue: parts[0], ID: parts[1]}, Number: number}, err == nil
}

// Observed is a member as its cluster sees it.
type Observed struct {
	Node string
	gang.Status
}

// Refusal is an error from Prepare or Start that trying again cannot mend.
type Refusal struct {
	Rank int
	Why  string
}

func (r Refusal) Error() string { return r.Why }

// VirtualNodes are the nodes that a configuration describes.
func VirtualNodes(groups []config.NodeGroup) (nodes []placement.Node) {
	for _, group := range groups {
		allocatable := gang.ResourcesOf(group.Resources)
		for _, name := range group.Names() {
			labels := map[string]string{corev1.LabelHostname: name}
			maps.Copy(labels, group.Labels)
			nodes = append(nodes, placement.Node{
				Name: name, Ready: true, Cordoned: group.Cordoned, Labels: labels, Taints: group.Taints, Allocatable: allocatable,
			})
		}
	}
	return nodes
}
