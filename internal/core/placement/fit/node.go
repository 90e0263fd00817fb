package fit

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Node is a node that its cluster lists, or one on which something is still booked.
// Bookings outlast a node's absence, so they still count if it returns.
type Node struct {
	// index is the node's place in every list that is by node.
	index int32
	// listed is false if the cluster does not list the node.
	listed bool
	// order is the node's place in its cluster's list.
	order   int
	cluster string
	// spec is the cluster's last report of the node. An unlisted node has only a name, and so no labels.
	spec model.Node
	// occupancy is nil if the node has no occupants.
	occupancy *occupancy
}

// Name is unique within the node's cluster.
func (n *Node) Name() string { return n.spec.Name }

// Index is a small number that no other node of the pool has. It is reused once the pool has forgotten the node.
func (n *Node) Index() int { return int(n.index) }

// Cluster is the name of the node's cluster.
func (n *Node) Cluster() string { return n.cluster }

// Ready reports whether the node is listed and ready. Any other node has no room.
func (n *Node) Ready() bool { return n.listed && n.spec.Ready }

// Label returns the value of a label. Every node has [model.ClusterLabel].
func (n *Node) Label(key string) (string, bool) {
	if key == model.ClusterLabel {
		return n.cluster, true
	}
	value, ok := n.spec.Labels[key]
	return value, ok
}

// HasLabel reports whether the node has a label, with any value.
func (n *Node) HasLabel(key string) bool {
	_, ok := n.Label(key)
	return ok
}

// Compare orders nodes by the name of their cluster, and then as that cluster lists them.
func (n *Node) Compare(other *Node) int {
	if n.cluster != other.cluster {
		return cmp.Compare(n.cluster, other.cluster)
	}
	return cmp.Compare(n.order, other.order)
}

func (n *Node) matches(spec *model.Node) bool {
	old := &n.spec
	sameState := n.listed && old.Ready == spec.Ready && old.Cordoned == spec.Cordoned
	return sameState && maps.Equal(old.Labels, spec.Labels) && maps.Equal(old.Allocatable, spec.Allocatable) &&
		sameElements(old.Taints, spec.Taints) && sameElements(old.Refusals, spec.Refusals) &&
		slices.Equal(old.DeclaredFeatures, spec.DeclaredFeatures)
}

func sameElements[T any](a, b []T) bool { return len(a)+len(b) == 0 || reflect.DeepEqual(a, b) }
