package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// shownOfEach is how many rows each finding gets, and idle GPUs. Requests that are too
// small waste nothing and so come last, where one limit for all would hide them.
const shownOfEach = 10

func (c *cli) adviseCommand() *cobra.Command {
	var window string
	var all bool
	cmd := c.clientCommand(&cobra.Command{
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
		Args: cobra.NoArgs,
	}, func(ctx context.Context, _ []string) error {
		report, err := c.askAdvice(ctx, window)
		switch {
		case err != nil:
			return err
		case c.json():
			return c.stdout.json(report)
		case all:
			return c.stdout.advice(report, len(report.Items)+len(report.IdleGPUs))
		}
		return c.stdout.advice(report, shownOfEach)
	})
	cmd.PreRunE = c.action(func(context.Context, []string) error { return checkWindow(window) })
	cmd.Flags().StringVar(&window, "window", "", "how far back to look, such as 14d or 90m (default: the configuration's, or 14d)")
	cmd.Flags().BoolVar(&all, "all", false, fmt.Sprintf("show every row and patch, not only the first %d of each kind", shownOfEach))
	return cmd
}

func checkWindow(window string) error {
	if window == "" {
		return nil
	}
	d, err := model.ParseDuration(window)
	if err != nil {
		return usage("--window is a duration such as 14d, 12h or 1h30m, not %q", window)
	}
	if err := config.CheckAdviseDuration(d); err != nil {
		return usage("--window %v", err)
	}
	return nil
}

// askAdvice joins every page into one.
func (c *cli) askAdvice(ctx context.Context, window string) (report query.Advice, err error) {
	sizings, idle := []events.Sizing{}, []events.IdleGPU{}
	for more := true; more && err == nil; more = report.Next != "" {
		report, err = ask(ctx, c, query.Advise, c.queue, query.AdviceRequest{PageRequest: query.PageRequest{After: report.Next}, Window: window})
		sizings, idle = append(sizings, report.Items...), append(idle, report.IdleGPUs...)
	}
	report.Items, report.IdleGPUs = sizings, idle
	return report, err
}

// advice prints at most limit rows of each kind.
func (p *printer) advice(report query.Advice, limit int) error {
	p.line("Verdict: %s", report.Verdict)
	p.line("%s", report.Message)

	var sizings []events.Sizing
	counts := map[events.Finding]int{}
	for _, item := range report.Items {
		counts[item.Finding]++
		if counts[item.Finding] <= limit {
			sizings = append(sizings, item)
		}
	}
	err := p.sizings(sizings)
	var more []string
	for _, finding := range []events.Finding{events.FindingOversized, events.FindingUndersized, events.FindingWellSized} {
		if counts[finding] > limit {
			more = append(more, fmt.Sprintf("%d more %s", counts[finding]-limit, finding))
		}
	}
	if more != nil {
		p.line("Use --all to see %s.", strings.Join(more, ", "))
	}
	if slices.ContainsFunc(sizings, func(s events.Sizing) bool { return s.Finding != events.FindingWellSized && s.Patch == "" }) {
		p.line("A long-lived workload gets no patch until it has been measured for an hour.")
	}

	err = errors.Join(err, p.idleGPUs(report.IdleGPUs[:min(len(report.IdleGPUs), limit)]))
	if len(report.IdleGPUs) > limit {
		p.line("Use --all to see %d more.", len(report.IdleGPUs)-limit)
	}
	p.patches(sizings)
	return err
}

func (p *printer) sizings(sizings []events.Sizing) error {
	if len(sizings) == 0 {
		return nil
	}
	p.line("")
	p.line("Requests for one replica, with the largest waste first:")
	rows := [][]string{{"QUEUE", "NAMESPACE", "WORKLOAD", "CONTAINER", "REPLICAS", "MEASURED", "RESOURCE", "REQUESTED", "P95", "PEAK", "RECOMMENDED", "FINDING"}}
	for _, s := range sizings {
		container, measured := s.Container, advice.About(time.Duration(s.MeasuredSeconds*float64(time.Second)))
		if s.ExamplePod != "" {
			container += " (as in " + s.ExamplePod + ")"
		}
		rows = append(rows, []string{
			s.Queue, s.Namespace, workloadName(s.Owner), container, fmt.Sprint(s.Replicas), measured,
			s.Resource, s.Requested, s.P95, s.Peak, s.Recommended, string(s.Finding),
		})
	}
	return p.table(rows)
}

func (p *printer) idleGPUs(idle []events.IdleGPU) error {
	if len(idle) == 0 {
		return nil
	}
	p.line("")
	p.line("GPUs that are held but idle:")
	rows := [][]string{{"QUEUE", "NAMESPACE", "WORKLOAD", "POD", "NODE", "IDLE FOR", "MODEL", "GPU"}}
	for _, g := range idle {
		rows = append(rows, []string{
			g.Queue, g.Namespace, workloadName(g.Owner), g.Pod, g.Node, advice.IdleFor(g), g.Model, g.GPU,
		})
	}
	return p.table(rows)
}

// patches are not indented, so that they can be pasted as they are.
func (p *printer) patches(sizings []events.Sizing) {
	printed := map[string]bool{}
	for _, s := range sizings {
		if s.Patch == "" || printed[s.Patch] { // a container's CPU and memory share one
			continue
		}
		if len(printed) == 0 {
			p.line("")
			p.line("To apply the recommendations:")
		}
		printed[s.Patch] = true
		p.line("")
		for line := range strings.SplitSeq(s.Patch, "\n") {
			p.line("%s", line)
		}
	}
}

func workloadName(o events.Owner) string { return o.Kind + "/" + o.Workload }
