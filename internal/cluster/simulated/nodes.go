package simulated

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// keepAfterNodeLoss takes the place of the cluster's keepFinished in [Lose], which has no configuration.
const keepAfterNodeLoss = time.Hour

// lostNodesKey is the key that holds the names of a cluster's lost nodes.
func lostNodesKey(cluster string) string { return "down." + cluster }

// Nodes returns the nodes in the configuration. A node that is lost is not ready.
func (c *Cluster) Nodes(ctx context.Context) ([]model.Node, error) {
	return c.markLost(ctx, slices.Clone(c.nodes))
}

// NodesNamed is [Cluster.Nodes] for some of the nodes.
func (c *Cluster) NodesNamed(ctx context.Context, names []string) ([]model.Node, error) {
	var nodes []model.Node
	for _, name := range names {
		if i, exists := c.nodeIndexes[name]; exists {
			nodes = append(nodes, c.nodes[i])
		}
	}
	return c.markLost(ctx, nodes)
}

func (c *Cluster) markLost(ctx context.Context, nodes []model.Node) ([]model.Node, error) {
	lost, _, err := kv.Find[[]string](ctx, c.bucket, lostNodesKey(c.name))
	if err != nil {
		return nil, err
	}
	for i := range nodes {
		nodes[i].Ready = !slices.Contains(lost, nodes[i].Name)
	}
	return nodes, nil
}

// WatchRoom reports each node that is lost or regained. A simulated cluster has no budgets or occupants.
func (c *Cluster) WatchRoom(ctx context.Context, changes cluster.RoomChanges) error {
	var lostBefore []string
	first := true
	return kv.Watch(ctx, c.bucket, lostNodesKey(c.name), func(_ string, lost []string) error {
		if first {
			changes.InventoryChanged() // any node may have been regained before the watch began
		}
		for _, node := range slices.Concat(lostBefore, lost) {
			changes.NodeChanged(node)
		}
		lostBefore, first = lost, false
		return nil
	})
}

// Lose takes a node down until [Regain]. The members on the node fail at once.
func Lose(ctx context.Context, js jetstream.JetStream, cluster, node string) error {
	bucket, err := kv.Attach(ctx, js, bucketName)
	if err != nil {
		return err
	}
	_, err = kv.Update(ctx, bucket, lostNodesKey(cluster), 0, func(lost *[]string) bool {
		*lost = append(without(*lost, node), node)
		return true
	})
	if err != nil {
		return err
	}
	failMembers := func(stored attempt, now time.Time) bool { return stored.failMembersOn(node, now) }
	return kv.Scan(ctx, bucket, attemptPrefix(cluster)+">", func(key string, scanned attempt) error {
		// Trying the change on the scanned copy saves reading the attempts that have no member on the node.
		affected := failMembers(scanned, time.Now())
		if !affected {
			return nil
		}
		return updateAttempt(ctx, bucket, key, keepAfterNodeLoss, failMembers)
	})
}

// Regain brings a lost node back.
func Regain(ctx context.Context, js jetstream.JetStream, cluster, node string) error {
	bucket, err := kv.Attach(ctx, js, bucketName)
	if err != nil {
		return err
	}
	_, err = kv.Update(ctx, bucket, lostNodesKey(cluster), 0, func(lost *[]string) bool {
		*lost = without(*lost, node)
		return true
	})
	return err
}

func without(nodes []string, node string) []string {
	return slices.DeleteFunc(nodes, func(name string) bool { return name == node })
}
