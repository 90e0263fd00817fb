package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

type cancelFlags struct {
	jobSet string
	wait   bool
}

func (c *cli) cancelCommand() *cobra.Command {
	var flags cancelFlags
	cmd := &cobra.Command{
		Use:   "cancel GANG... | cancel --queue QUEUE --job-set SET",
		Short: "End gangs, stopping their members",
		Example: `  muster cancel ml/llama
  muster cancel --queue my-team --job-set gang-demo-1 --wait`,
		Args: func(_ *cobra.Command, args []string) error {
			namesGangs := len(args) > 0 && flags.jobSet == ""
			namesJobSet := len(args) == 0 && flags.jobSet != "" && c.queue != ""
			if !namesGangs && !namesJobSet {
				return usageErrorf("name either some gangs, or a job set with --queue and --job-set")
			}
			return nil
		},
		ValidArgsFunction: c.completeGangArg,
	}
	cmd.Flags().StringVar(&flags.jobSet, "job-set", "", "cancel every gang in this job set")
	cmd.Flags().BoolVar(&flags.wait, "wait", false, "return only when the gangs have ended")
	return c.clientCommand(cmd, func(ctx context.Context, args []string) error { return c.cancel(ctx, args, flags) })
}

func (c *cli) cancel(ctx context.Context, args []string, flags cancelFlags) error {
	gangs, err := c.findGangsToCancel(ctx, args, flags.jobSet)
	if err != nil {
		return err
	}
	cancelledByQueue := map[string][]string{}
	for _, gang := range gangs {
		status := "has already " + string(gang.State)
		if !gang.State.Final() {
			if err := c.client.Cancel(ctx, gang.Queue, gang.ID); err != nil {
				return err
			}
			cancelledByQueue[gang.Queue] = append(cancelledByQueue[gang.Queue], gang.ID)
			status = "is being cancelled"
		}
		if !c.wantsJSON() {
			c.stdout.GangStatus(gang, status)
		}
	}
	if c.wantsJSON() {
		if err := c.stdout.JSON(render.NewList(gangs)); err != nil {
			return err
		}
	}
	if !flags.wait {
		return nil
	}
	return c.awaitGangs(ctx, cancelledByQueue, events.Succeeded, events.Failed, events.Cancelled)
}

// findGangsToCancel returns the gangs of the job set if one is named, and otherwise the gangs that the arguments name.
func (c *cli) findGangsToCancel(ctx context.Context, args []string, jobSet string) ([]query.Gang, error) {
	if jobSet != "" {
		gangs, err := c.listGangs(ctx, query.ListRequest{JobSet: jobSet})
		if err != nil {
			return nil, err
		}
		if len(gangs) == 0 {
			return nil, fmt.Errorf("queue %s has no gang in the job set %q", c.queue, jobSet)
		}
		return gangs, nil
	}
	var gangs []query.Gang
	for _, arg := range args {
		gang, err := c.findGang(ctx, arg)
		if err != nil {
			return nil, err
		}
		gangs = append(gangs, gang)
	}
	return gangs, nil
}
