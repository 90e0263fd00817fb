package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (c *cli) whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "why GANG",
		Short:             "Say what a gang is waiting for",
		Example:           `  muster why ml/llama`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.completeGangArg,
	}
	return c.clientCommand(cmd, func(ctx context.Context, args []string) error {
		queue, request, err := c.parseGangArg(args[0])
		if err != nil {
			return err
		}
		explanation, err := ask(ctx, c, query.Why, queue, request)
		if err != nil {
			return err
		}
		if c.wantsJSON() {
			return c.stdout.JSON(explanation)
		}
		return c.stdout.Explanation(explanation)
	})
}
