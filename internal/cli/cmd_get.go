package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (c *cli) getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get GANG",
		Short: "Show a gang and its members",
		Example: `  muster get ml/llama
  muster get ml/llama -o json | jq -r '.members[].node'`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.completeGangArg,
	}
	return c.clientCommand(cmd, func(ctx context.Context, args []string) error {
		gang, err := c.findGangWithMembers(ctx, args[0])
		if err != nil {
			return err
		}
		if c.wantsJSON() {
			return c.stdout.JSON(gang)
		}
		return c.stdout.Gang(gang)
	})
}
