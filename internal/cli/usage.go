package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (c *cli) nodesCommand() *cobra.Command {
	return tableCommand(c, &cobra.Command{
		Use:     "nodes",
		Short:   "List nodes, and what is booked on each",
		Example: `  muster nodes`,
	}, query.Nodes, func(page query.PageRequest) query.NodesRequest { return query.NodesRequest{PageRequest: page} }, []string{"NAME", "CLUSTER", "POOL", "READY", "BOOKED", "LABELS", "TAINTS", "SLURM"}, func(n query.Node) []string {
		booked, labels := map[string]string{}, maps.Clone(n.Labels)
		for name, total := range n.Allocatable {
			booked[name] = cmp.Or(n.Allocated[name], "0") + "/" + total
		}
		delete(labels, corev1.LabelHostname)
		if n.Cordoned {
			n.Taints = append(n.Taints, "cordoned")
		}
		return []string{n.Name, n.Cluster, n.Pool, strconv.FormatBool(n.Ready), pairs(booked), pairs(labels), strings.Join(n.Taints, ", "),
			strings.TrimSuffix(n.SlurmState+": "+n.Note, ": ")}
	})
}

func (c *cli) queuesCommand() *cobra.Command {
	return tableCommand(c, &cobra.Command{
		Use:     "queues",
		Short:   "List queues, and what their gangs hold",
		Example: `  muster queues`,
	}, query.Queues, func(page query.PageRequest) query.PageRequest { return page }, []string{"NAME", "WEIGHT", "SHARE", "QUEUED", "RUNNING", "BOOKED", "LIMITS"}, func(q query.Queue) []string {
		return []string{
			q.Name, fmt.Sprint(q.Weight), fmt.Sprintf("%.0f%%", 100*q.Share), strconv.Itoa(q.Queued), strconv.Itoa(q.Running),
			pairs(q.Allocated), pairs(q.Limits),
		}
	})
}

// tableCommand makes cmd one that prints every page of a question's answer.
func tableCommand[Request, T any](
	c *cli, cmd *cobra.Command, q query.Question[Request, query.Page[T]], request func(query.PageRequest) Request, header []string, row func(T) []string,
) *cobra.Command {
	cmd.Args = cobra.NoArgs
	return c.clientCommand(cmd, func(ctx context.Context, _ []string) error {
		list, err := askAll(ctx, c, q, request)
		if err != nil {
			return err
		} else if c.json() {
			return c.stdout.json(items[T]{list})
		}
		rows := [][]string{header}
		for _, item := range list {
			rows = append(rows, row(item))
		}
		return c.stdout.table(rows)
	})
}
