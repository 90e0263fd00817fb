package faults

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/cluster/simulated"
	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/rig"
)

// loseNodes takes down up to three simulated nodes, and brings them back.
func (in *Injector) loseNodes(ctx context.Context, b *blow) error {
	in.losing.Lock()
	defer in.losing.Unlock()
	nodes := slices.DeleteFunc(slices.Clone(in.Nodes), func(n history.Node) bool { return n.Local })
	b.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	var losses []history.Loss
	var names []string
	for _, node := range nodes[:min(len(nodes), 1+b.random.IntN(3))] {
		losses = append(losses, history.Loss{Cluster: node.Cluster, Node: node.Name, Began: time.Now()})
		names = append(names, node.Cluster+"/"+node.Name)
	}
	defer func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.Losses = append(in.Losses, losses...)
	}()

	b.strike(strings.Join(names, ", "))
	for i, loss := range losses {
		lose := func(ctx context.Context) error { return simulated.Lose(ctx, in.Rig.JS, loss.Cluster, loss.Node) }
		if err := rig.Await(ctx, "the loss of "+names[i], lose); err != nil {
			return err
		}
	}
	b.wait(ctx)
	for i, loss := range losses {
		regain := func(ctx context.Context) error { return simulated.Regain(ctx, in.Rig.JS, loss.Cluster, loss.Node) }
		if err := rig.Await(ctx, "the return of "+names[i], regain); err != nil {
			return err
		}
		losses[i].Ended = time.Now()
	}
	return nil
}
