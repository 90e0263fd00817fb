package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
)

func (c *cli) watchCommand() *cobra.Command {
	var filter client.Filter
	var kinds []string
	cmd := &cobra.Command{
		Use:   "watch [GANG]",
		Short: "Print events as they happen",
		Long: `Print events as they happen.

With a GANG, it begins with the gang's first event, ends with its last, and exits 0
whatever the outcome. Otherwise it goes on until Ctrl-C.`,
		Example: `  muster watch ml/llama
  muster watch --queue my-team --job-set gang-demo-1
  muster watch --durable alerts --kind failed -o json`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: c.completeGang,
	}
	cmd.Flags().StringVar(&filter.JobSet, "job-set", "", "only gangs in this job set")
	cmd.Flags().StringSliceVar(&kinds, "kind", nil, "only events of these kinds")
	cmd.Flags().StringVar(&filter.Durable, "durable", "", "resume where the last watch with this name stopped")
	cmd.Flags().BoolVar(&filter.Replay, "replay", false, "begin with past events (the default with --job-set or a new --durable)")
	known := events.Kinds()
	completeWith(cmd, "kind", known...)
	return c.clientCommand(cmd, func(ctx context.Context, args []string) error {
		for _, kind := range kinds {
			filter.Kinds = append(filter.Kinds, events.Kind(kind))
			if !events.Kind(kind).Known() {
				return usage("there is no kind %q; use %s", kind, strings.Join(texts(known), ", "))
			}
		}
		if !cmd.Flags().Changed("replay") {
			filter.Replay = filter.JobSet != "" || filter.Durable != ""
		}
		return c.watch(ctx, filter, args)
	})
}

func (c *cli) watch(ctx context.Context, filter client.Filter, args []string) error {
	filter.Queue = c.queue
	switch {
	case filter.Durable != "" && !events.ValidName(filter.Durable):
		return usage("%q is not a valid name for a durable watch; %s", filter.Durable, events.NameRule)
	case len(args) > 0 && filter.Durable != "":
		return usage("a watch of one gang always begins with its first event; leave out --durable")
	case len(args) > 0:
		g, err := c.find(ctx, args[0])
		if err != nil {
			return err
		}
		filter.Queue, filter.Gangs = g.Queue, []string{g.ID}
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	watch := c.client.Watch
	if len(filter.Gangs) > 0 {
		watch = c.follow
	}
	if err := watch(ctx, filter, c.printEvent); ctx.Err() == nil {
		return err
	}
	return nil
}

func (c *cli) printEvent(e events.Event) error {
	if c.json() {
		return c.stdout.json(e)
	}
	c.stdout.line("%s", eventLine(e))
	return c.stdout.failure()
}

func eventLine(e events.Event) string {
	about, detail := "submission "+e.Subject, ""
	switch {
	case e.Gang != nil:
		about, detail = e.Gang.Queue+"/"+e.Gang.Name, gangDetail(e.Kind, e.Gang)
	case e.Node != nil:
		about, detail = "node "+e.Node.Name, e.Node.Message
	case e.Advice != nil:
		about, detail = e.Advice.Queue+"/"+e.Advice.Workload, e.Advice.Message
	default:
		detail = verdictDetail(e.Verdict)
	}
	return strings.TrimSpace(fmt.Sprintf("%s  %s  %-13s  %s", e.Time.Local().Format(time.TimeOnly), about, e.Kind, detail))
}

func verdictDetail(v *events.Verdict) string {
	var parts []string
	for _, g := range v.Gangs {
		parts = append(parts, v.Queue+"/"+g.Name)
	}
	for _, fault := range v.Errors {
		parts = append(parts, strings.TrimPrefix(fault.Path+": "+fault.Message, ": "))
	}
	if v.Duplicate {
		return "a duplicate of " + some(parts)
	}
	return some(parts)
}

func gangDetail(kind events.Kind, g *events.Gang) string {
	switch {
	case kind == events.Members:
		return membersDetail(g.Members)
	case g.Reason != "":
		return fmt.Sprintf("%s: %s", g.Reason, g.Message)
	case g.Message != "":
		return g.Message
	case kind == events.Queued && g.Attempt > 1:
		return fmt.Sprintf("attempt %d", g.Attempt)
	case kind == events.Queued:
		return "size " + size(g.Size, g.Min)
	case kind == events.Placed:
		return "on " + strings.Join(g.Clusters, ", ")
	case g.DurationSeconds != nil:
		return "after " + time.Duration(*g.DurationSeconds*float64(time.Second)).Round(time.Millisecond).String()
	}
	return ""
}

func membersDetail(members []events.Member) string {
	var parts []string
	for _, m := range members {
		part := fmt.Sprintf("rank %d %s", m.Rank, m.State)
		switch {
		case m.Leaving:
			part = fmt.Sprintf("rank %d leaving %s", m.Rank, m.Node)
		case m.State == events.MemberPending && m.Reason != "":
			part = fmt.Sprintf("rank %d stuck on %s", m.Rank, m.Node)
		case !m.State.Ended():
			part += " on " + m.Node
		case m.State == events.MemberFailed && m.ExitCode != nil:
			part += fmt.Sprintf(" with code %d", *m.ExitCode)
		}
		parts = append(parts, part)
	}
	return some(parts)
}

// some lists the first few.
func some(parts []string) string {
	const few = 4
	if len(parts) > few {
		parts = append(parts[:few:few], fmt.Sprintf("and %d more", len(parts)-few))
	}
	return strings.Join(parts, ", ")
}

func size(size, least int) string {
	if least == size {
		return fmt.Sprint(size)
	}
	return fmt.Sprintf("%d (min %d)", size, least)
}
