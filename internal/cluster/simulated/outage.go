package simulated

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// downKey holds the names of a cluster's lost nodes.
func downKey(cluster string) string { return "down." + cluster }

// Lose takes a node down until [Regain]. The members on it end at once.
func Lose(ctx context.Context, js jetstream.JetStream, cluster, node string) error {
	ran, err := setDown(ctx, js, cluster, node, true)
	if err != nil {
		return err
	}
	lose := func(a attempt, now time.Time) (changed bool) {
		for rank, m := range a {
			if m.Node == node && m.End.EndedAt.After(now) {
				m.End = gang.Status{State: events.MemberFailed, Started: true, Reason: events.ReasonMemberLost, Message: "its node was lost", EndedAt: now}
				a[rank], changed = m, true
			}
		}
		return changed
	}
	return kv.Scan(ctx, ran, prefix(cluster)+">", func(key string, a attempt) error {
		if !lose(a, time.Now()) {
			return nil
		}
		return update(ctx, ran, key, time.Hour, false, lose)
	})
}

// Regain brings a lost node back.
func Regain(ctx context.Context, js jetstream.JetStream, cluster, node string) error {
	_, err := setDown(ctx, js, cluster, node, false)
	return err
}

func setDown(ctx context.Context, js jetstream.JetStream, cluster, node string, down bool) (*kv.Bucket, error) {
	ran, err := kv.Attach(ctx, js, bucket)
	if err != nil {
		return nil, err
	}
	_, err = kv.Update(ctx, ran, downKey(cluster), 0, func(nodes *[]string) bool {
		*nodes = slices.DeleteFunc(*nodes, func(n string) bool { return n == node })
		if down {
			*nodes = append(*nodes, node)
		}
		return true
	})
	return ran, err
}

// Nodes are those in the configuration. A lost one is not ready.
func (c *Cluster) Nodes(ctx context.Context) ([]model.Node, error) {
	down, _, err := kv.Find[[]string](ctx, c.ran, downKey(c.name))
	nodes := slices.Clone(c.nodes)
	for i := range nodes {
		nodes[i].Ready = !slices.Contains(down, nodes[i].Name)
	}
	return nodes, err
}

// WatchRoom calls inventory when a node is lost or regained. There are no occupants.
func (c *Cluster) WatchRoom(ctx context.Context, inventory func(), _ func(string)) error {
	return kv.Watch(ctx, c.ran, downKey(c.name), func(string, []string) error { inventory(); return nil })
}
