package faults

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/cluster/simulated"
	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

// loseNodes takes down one to three simulated nodes, and brings them back.
func (in *injection) loseNodes(ctx context.Context) error {
	in.loseNodesMu.Lock()
	defer in.loseNodesMu.Unlock()
	var losses []history.NodeLoss
	var names []string
	for _, node := range in.pickSimulatedNodes() {
		losses = append(losses, history.NodeLoss{Cluster: node.Cluster, Node: node.Name, Began: time.Now()})
		names = append(names, node.Cluster+"/"+node.Name)
	}
	// After an error, a node that was not brought back is recorded with no end.
	defer func() { in.recordNodeLosses(losses) }()

	in.begin(strings.Join(names, ", "))
	for i, loss := range losses {
		lose := func(ctx context.Context) error { return simulated.Lose(ctx, in.Env.JS, loss.Cluster, loss.Node) }
		if err := wait.For(ctx, "the loss of "+names[i], lose); err != nil {
			return err
		}
	}
	in.hold(ctx)
	for i, loss := range losses {
		regain := func(ctx context.Context) error { return simulated.Regain(ctx, in.Env.JS, loss.Cluster, loss.Node) }
		if err := wait.For(ctx, "the return of "+names[i], regain); err != nil {
			return err
		}
		losses[i].Ended = time.Now()
	}
	return nil
}

func (in *injection) pickSimulatedNodes() []history.Node {
	nodes := slices.DeleteFunc(slices.Clone(in.Nodes), func(node history.Node) bool { return node.Platform != history.Simulated })
	in.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	count := 1 + in.random.IntN(3)
	return nodes[:min(len(nodes), count)]
}
