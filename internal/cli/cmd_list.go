package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (c *cli) listCommand() *cobra.Command {
	var jobSet string
	var stateNames []string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List gangs, oldest first",
		Example: `  muster list
  muster list --queue ml --state queued,running`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringVar(&jobSet, "job-set", "", "only gangs in this job set")
	cmd.Flags().StringSliceVar(&stateNames, "state", nil, "only gangs in these states")
	setFlagChoices(cmd, "state", events.States()...)
	return c.clientCommand(cmd, func(ctx context.Context, _ []string) error {
		states, err := parseChoices("state", stateNames, events.States())
		if err != nil {
			return err
		}
		gangs, err := c.listGangs(ctx, query.ListRequest{JobSet: jobSet, States: states})
		if err != nil {
			return err
		}
		if c.wantsJSON() {
			return c.stdout.JSON(render.NewList(gangs))
		}
		return c.stdout.Gangs(gangs)
	})
}
