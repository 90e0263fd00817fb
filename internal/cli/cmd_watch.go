package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
)

func (c *cli) watchCommand() *cobra.Command {
	var filter client.Filter
	var kindNames []string
	cmd := &cobra.Command{
		Use:   "watch [GANG]",
		Short: "Print events as they happen",
		Long: `Print events as they happen.

With a GANG, it begins with the gang's first event, ends with its last, and exits 0
whatever the outcome. Otherwise it goes on until Ctrl-C.`,
		Example: `  muster watch ml/llama
  muster watch --queue my-team --job-set gang-demo-1
  muster watch --durable alerts --kind failed -o json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.completeGangArg,
	}
	cmd.Flags().StringVar(&filter.JobSet, "job-set", "", "only gangs in this job set")
	cmd.Flags().StringSliceVar(&kindNames, "kind", nil, "only events of these kinds")
	cmd.Flags().StringVar(&filter.Durable, "durable", "", "resume where the last watch with this name stopped")
	cmd.Flags().BoolVar(&filter.Replay, "replay", false, "begin with past events (the default with --job-set or a new --durable)")
	setFlagChoices(cmd, "kind", events.Kinds()...)
	return c.clientCommand(cmd, func(ctx context.Context, args []string) error {
		kinds, err := parseChoices("kind", kindNames, events.Kinds())
		if err != nil {
			return err
		}
		filter.Kinds = kinds
		filter.Queue = c.queue
		if !cmd.Flags().Changed("replay") {
			filter.Replay = filter.JobSet != "" || filter.Durable != ""
		}
		return c.watch(ctx, args, filter)
	})
}

func (c *cli) watch(ctx context.Context, args []string, filter client.Filter) error {
	if filter.Durable != "" && !events.ValidName(filter.Durable) {
		return usageErrorf("%q is not a valid name for a durable watch; %s", filter.Durable, events.NameRule)
	}
	watch := c.client.Watch
	if len(args) > 0 {
		if filter.Durable != "" {
			return usageErrorf("a watch of one gang always begins with its first event; leave out --durable")
		}
		gang, err := c.findGang(ctx, args[0])
		if err != nil {
			return err
		}
		filter.Queue = gang.Queue
		filter.Gangs = []string{gang.ID}
		watch = c.followGangs
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	err := watch(ctx, filter, c.printEvent)
	if ctx.Err() == nil {
		return err
	}
	return nil // Ctrl-C is the normal way to end a watch.
}
