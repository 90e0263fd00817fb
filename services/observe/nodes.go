package observe

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/placement"
)

// reportNodes keeps the inventory current. A node with a stray on it stays
// closed until that is gone, because no record books the stray's room.
func (o *observer) reportNodes(ctx context.Context) error {
	for first := true; ; first = false {
		strays, err := cluster.Strays(ctx, o.cluster, o.Store.Live)
		if err != nil {
			return err
		}
		nodes, err := o.cluster.Nodes(ctx)
		if err != nil {
			return err
		}
		nodes, again := slices.Clone(nodes), time.Minute
		for _, stray := range strays {
			if i := slices.IndexFunc(nodes, func(n placement.Node) bool { return n.Name == stray.Node }); i >= 0 {
				nodes[i].Ready, again = false, time.Second/4
			}
		}
		stored, err := o.Store.Inventory(ctx, o.settings.Name)
		// The first is always written: an earlier owner may have died before telling place.
		if err == nil && (first || !reflect.DeepEqual(stored.Nodes, nodes)) {
			err = o.Store.SetNodes(ctx, o.settings.Pool, o.settings.Name, nodes)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(again):
		}
	}
}
