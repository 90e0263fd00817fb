package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (c *cli) preemptCommand() *cobra.Command {
	var request events.Preemption
	cmd := &cobra.Command{
		Use:   "preempt GANG",
		Short: "Take a gang's room back",
		Long: `Take a gang's room back, whatever its priority class.

Every member stops, on every cluster. The gang then fails, or is requeued if that is its
policy. With --rank and only extras, those stop and the gang goes on.

A PodGroup or CompositePodGroup whose disruptionMode is all stops whole, whichever gang or rank is named.`,
		Example: `  muster preempt ml/llama --message "rack maintenance"
  muster preempt ml/elastic --rank 6,7`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.completeGangArg,
	}
	cmd.Flags().IntSliceVar(&request.Ranks, "rank", nil, "only these members")
	cmd.Flags().StringVar(&request.Message, "message", "", "why, for the gang's events")
	return c.clientCommand(cmd, func(ctx context.Context, args []string) error { return c.preempt(ctx, args[0], request) })
}

func (c *cli) preempt(ctx context.Context, arg string, request events.Preemption) error {
	gang, err := c.findGangWithMembers(ctx, arg)
	if err != nil {
		return err
	}
	if !slices.Contains([]events.State{events.StatePlaced, events.StateBinding, events.StateRunning}, gang.State) {
		return fmt.Errorf("%s/%s is %s, so there is nothing to preempt", gang.Queue, gang.Name, gang.State)
	}
	for _, rank := range request.Ranks {
		if rank < 0 || rank >= len(gang.Members) {
			return fmt.Errorf("the gang has no rank %d; its ranks are 0 to %d", rank, len(gang.Members)-1)
		}
	}
	request.Attempt = gang.Attempt
	if err := c.client.Preempt(ctx, gang.Queue, gang.ID, request); err != nil {
		return err
	}
	if c.wantsJSON() {
		gang.Members = nil
		return c.stdout.JSON(render.NewList([]query.Gang{gang}))
	}
	c.stdout.GangStatus(gang, "is being preempted")
	return nil
}
