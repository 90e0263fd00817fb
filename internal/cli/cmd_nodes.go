package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (c *cli) nodesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "nodes",
		Short:   "List nodes, and what is booked on each",
		Example: `  muster nodes`,
		Args:    cobra.NoArgs,
	}
	return c.clientCommand(cmd, func(ctx context.Context, _ []string) error {
		nodes, err := askAllPages(ctx, c, query.Nodes, c.queue, func(page query.PageRequest) query.NodesRequest {
			return query.NodesRequest{PageRequest: page}
		})
		if err != nil {
			return err
		}
		if c.wantsJSON() {
			return c.stdout.JSON(render.NewList(nodes))
		}
		return c.stdout.Nodes(nodes)
	})
}
