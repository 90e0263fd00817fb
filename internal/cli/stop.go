package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (c *cli) cancelCommand() *cobra.Command {
	var jobSet string
	var wait bool
	cmd := c.clientCommand(&cobra.Command{
		Use:   "cancel GANG... | cancel --queue QUEUE --job-set SET",
		Short: "End gangs, stopping their members",
		Example: `  muster cancel ml/llama
  muster cancel --queue my-team --job-set gang-demo-1 --wait`,
		Args: func(_ *cobra.Command, args []string) error {
			if (len(args) == 0) == (jobSet == "") || jobSet != "" && c.queue == "" {
				return usage("name either some gangs, or a job set with --queue and --job-set")
			}
			return nil
		},
		ValidArgsFunction: c.completeGang,
	}, func(ctx context.Context, args []string) error { return c.cancel(ctx, args, jobSet, wait) })
	cmd.Flags().StringVar(&jobSet, "job-set", "", "cancel every gang in this job set")
	cmd.Flags().BoolVar(&wait, "wait", false, "return only when the gangs have ended")
	return cmd
}

func (c *cli) cancel(ctx context.Context, args []string, jobSet string, wait bool) (err error) {
	var gangs []query.Gang
	if jobSet != "" {
		gangs, err = c.list(ctx, query.ListRequest{JobSet: jobSet})
		if err != nil {
			return err
		} else if len(gangs) == 0 {
			return fmt.Errorf("queue %s has no gang in the job set %q", c.queue, jobSet)
		}
	}
	for _, arg := range args {
		g, err := c.find(ctx, arg)
		if err != nil {
			return err
		}
		gangs = append(gangs, g)
	}

	asked := map[string][]string{}
	for _, g := range gangs {
		if g.State.Final() {
			c.tell(g, "has already "+string(g.State))
			continue
		}
		if err := c.client.Cancel(ctx, g.Queue, g.ID); err != nil {
			return err
		}
		c.tell(g, "is being cancelled")
		asked[g.Queue] = append(asked[g.Queue], g.ID)
	}
	if c.json() {
		err = c.stdout.json(items[query.Gang]{gangs})
	}
	if err != nil || !wait {
		return err
	}
	return c.await(ctx, asked, events.Succeeded, events.Failed, events.Cancelled)
}

func (c *cli) tell(g query.Gang, what string) {
	if !c.json() {
		c.stdout.line("%s  %s/%s %s", g.ID, g.Queue, g.Name, what)
	}
}

func (c *cli) preemptCommand() *cobra.Command {
	var request events.Preemption
	cmd := c.clientCommand(&cobra.Command{
		Use:   "preempt GANG",
		Short: "Take a gang's room back",
		Long: `Take a gang's room back, whatever its priority class.

Every member stops, on every cluster. The gang then fails, or is requeued if that is its
policy. With --rank and only extras, those stop and the gang goes on.`,
		Example: `  muster preempt ml/llama --message "rack maintenance"
  muster preempt ml/elastic --rank 6,7`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeGang,
	}, func(ctx context.Context, args []string) error { return c.preempt(ctx, args[0], request) })
	cmd.Flags().IntSliceVar(&request.Ranks, "rank", nil, "only these members")
	cmd.Flags().StringVar(&request.Message, "message", "", "why, for the gang's events")
	return cmd
}

func (c *cli) preempt(ctx context.Context, arg string, request events.Preemption) error {
	g, err := c.get(ctx, arg)
	if err != nil {
		return err
	}
	if !slices.Contains([]events.State{events.StatePlaced, events.StateBinding, events.StateRunning}, g.State) {
		return fmt.Errorf("%s/%s is %s, so there is nothing to preempt", g.Queue, g.Name, g.State)
	}
	for _, rank := range request.Ranks {
		if rank < 0 || rank >= len(g.Members) {
			return fmt.Errorf("the gang has no rank %d; its ranks are 0 to %d", rank, len(g.Members)-1)
		}
	}
	request.Attempt, g.Members = g.Attempt, nil
	if err := c.client.Preempt(ctx, g.Queue, g.ID, request); err != nil {
		return err
	} else if c.json() {
		return c.stdout.json(items[query.Gang]{[]query.Gang{g}})
	}
	c.tell(g, "is being preempted")
	return nil
}
