package cli

import (
	"context"
	"fmt"
	"math"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (c *cli) adviseCommand() *cobra.Command {
	var window string
	var showAll bool
	cmd := &cobra.Command{
		Use:   "advise",
		Short: "Compare requests with usage, and recommend better ones",
		Long: `Compare requests with usage, recommend better ones, and list GPUs that are held but idle.
It changes nothing.

The verdict is one of:
  requests      they add up to about twice the usage or more, and can be cut
  coordination  there is little to cut, yet gangs wait
  healthy       there is little to cut, and no gang waits
  unknown       too little was measured

It says only whether requests waste room. Under any verdict, some may be too small.`,
		Example: `  muster advise
  muster advise --queue ml --window 7d`,
		Args:    cobra.NoArgs,
		PreRunE: c.runE(func(context.Context, []string) error { return checkWindow(window) }),
	}
	cmd.Flags().StringVar(&window, "window", "", "how far back to look, such as 14d or 90m (default: the configuration's, or 14d)")
	cmd.Flags().BoolVar(&showAll, "all", false,
		fmt.Sprintf("show every row and patch, not only the first %d of each kind", render.DefaultAdviceRows))
	return c.clientCommand(cmd, func(ctx context.Context, _ []string) error {
		report, err := c.askAdvice(ctx, window)
		switch {
		case err != nil:
			return err
		case c.wantsJSON():
			return c.stdout.JSON(report)
		case showAll:
			return c.stdout.Advice(report, math.MaxInt)
		default:
			return c.stdout.Advice(report, render.DefaultAdviceRows)
		}
	})
}

func checkWindow(window string) error {
	if window == "" {
		return nil
	}
	duration, err := model.ParseDuration(window)
	if err != nil {
		return usageErrorf("--window is a duration such as 14d, 12h or 1h30m, not %q", window)
	}
	if err := config.CheckAdviseDuration(duration); err != nil {
		return usageErrorf("--window %v", err)
	}
	return nil
}

// askAdvice joins the pages of the report.
func (c *cli) askAdvice(ctx context.Context, window string) (query.Advice, error) {
	request := query.AdviceRequest{Window: window}
	sizings := []events.Sizing{}
	idleGPUs := []events.IdleGPU{}
	for {
		page, err := ask(ctx, c, query.Advise, c.queue, request)
		if err != nil {
			return query.Advice{}, err
		}
		sizings = append(sizings, page.Items...)
		idleGPUs = append(idleGPUs, page.IdleGPUs...)
		if page.Next == "" {
			page.Items = sizings
			page.IdleGPUs = idleGPUs
			return page, nil
		}
		request.After = page.Next
	}
}
