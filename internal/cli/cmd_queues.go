package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (c *cli) queuesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "queues",
		Short:   "List queues, and what their gangs hold",
		Example: `  muster queues`,
		Args:    cobra.NoArgs,
	}
	return c.clientCommand(cmd, func(ctx context.Context, _ []string) error {
		queues, err := askAllPages(ctx, c, query.Queues, c.queue, func(page query.PageRequest) query.PageRequest { return page })
		if err != nil {
			return err
		}
		if c.wantsJSON() {
			return c.stdout.JSON(render.NewList(queues))
		}
		return c.stdout.Queues(queues)
	})
}
