package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (c *cli) submitCommand() *cobra.Command {
	var wait, dryRun bool
	cmd := c.clientCommand(&cobra.Command{
		Use:   "submit FILE...",
		Short: "Submit job files and print each verdict",
		Long: `Submit job files and print each verdict. "-" is standard input.

A file goes to --queue, or else to the queue that it names, or else to "default".`,
		Example: `  muster submit gang.yaml
  muster submit --wait gang.yaml && echo done
  muster submit -o json gang.yaml | jq -r '.gangs[].id'`,
		Args: cobra.MinimumNArgs(1),
	}, func(ctx context.Context, args []string) error { return c.submitAll(ctx, args, wait, dryRun) })
	cmd.Flags().BoolVar(&wait, "wait", false, "follow the gangs to their end, and fail unless all succeed")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the files against the server's configuration, and submit nothing")
	cmd.MarkFlagsMutuallyExclusive("wait", "dry-run")
	return cmd
}

func (c *cli) submitAll(ctx context.Context, names []string, wait, dryRun bool) error {
	files, err := c.readFiles(names)
	if err != nil {
		return err
	}
	submit := c.submit
	if dryRun {
		submit = c.dryRun
	}
	var outcome error
	gangs := map[string][]string{}
	for _, f := range files {
		verdict, err := submit(ctx, f)
		if err == nil {
			err = c.printVerdict(f.name, verdict, dryRun)
		}
		if err != nil {
			return err
		}
		if verdict.Kind == events.Rejected {
			outcome = errFailed
		}
		for _, g := range verdict.Verdict.Gangs {
			gangs[verdict.Queue()] = append(gangs[verdict.Queue()], g.ID)
		}
	}
	if wait {
		return cmp.Or(c.await(ctx, gangs, events.Succeeded), outcome)
	}
	return outcome
}

// await follows gangs, by queue, to their ends. It fails unless each ends in a wanted way.
func (c *cli) await(ctx context.Context, gangs map[string][]string, wanted ...events.Kind) (outcome error) {
	for queue, ids := range gangs {
		if err := c.follow(ctx, client.Filter{Queue: queue, Gangs: ids}, func(e events.Event) error {
			if e.Kind.Final() && !slices.Contains(wanted, e.Kind) {
				outcome = errFailed
			}
			if c.json() { // standard output has the command's own result
				c.stderr.line("%s", eventLine(e))
				return nil
			}
			return c.printEvent(e)
		}); err != nil {
			return err
		}
	}
	return outcome
}

func (c *cli) queueFor(f file) string {
	if c.queue != "" {
		return c.queue
	}
	return cmp.Or(jobfile.Queue(f.data), jobfile.DefaultQueue)
}

func (c *cli) submit(ctx context.Context, f file) (events.Event, error) {
	queue := c.queueFor(f)
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	verdict, err := c.client.Submit(ctx, queue, events.Submission{File: f.data, Traceparent: os.Getenv("TRACEPARENT")})
	if errors.Is(err, client.ErrTooLarge) {
		return localVerdict(events.Verdict{Queue: queue, Errors: []events.Fault{{Message: err.Error()}}}), nil
	} else if err != nil {
		return verdict, fmt.Errorf("%s: %w", f.name, err)
	}
	return verdict, nil
}

// dryRun sees what validate would. It cannot see duplicates or earlier pieces.
func (c *cli) dryRun(ctx context.Context, f file) (events.Event, error) {
	queue := c.queueFor(f)
	rules, err := ask(ctx, c, query.Rules, queue, struct{}{})
	if err != nil {
		return events.Event{}, err
	}
	read := jobfile.Read(f.data, queue, &rules)
	verdict := events.Verdict{Queue: queue, Errors: read.Errors, Warnings: read.Warnings}
	for _, piece := range read.Pieces {
		verdict.Gangs = append(verdict.Gangs, events.GangRef{Name: piece.Spec.Name})
	}
	return localVerdict(verdict), nil
}

func localVerdict(v events.Verdict) events.Event { return events.Event{Kind: v.Kind(), Verdict: &v} }

func (c *cli) printVerdict(file string, e events.Event, dryRun bool) error {
	v := e.Verdict
	if c.json() {
		return c.stdout.json(struct {
			File       string           `json:"file"`
			Queue      string           `json:"queue"`
			Submission string           `json:"submission"`
			Accepted   bool             `json:"accepted"`
			Duplicate  bool             `json:"duplicate"`
			Gangs      []events.GangRef `json:"gangs"`
			Errors     []events.Fault   `json:"errors"`
			Warnings   []events.Fault   `json:"warnings"`
		}{file, v.Queue, e.Subject, e.Kind == events.Accepted, v.Duplicate, orEmpty(v.Gangs), orEmpty(v.Errors), orEmpty(v.Warnings)})
	}
	c.stderr.faults(file, v.Errors, v.Warnings)
	switch {
	case dryRun:
		c.stdout.line("%s: would be %s (dry run)", file, e.Kind)
	case v.Duplicate:
		c.stdout.line("%s: accepted before; nothing new will run", file)
	default:
		c.stdout.line("%s: %s", file, e.Kind)
	}
	for _, g := range v.Gangs {
		c.stdout.line("  %s  %s/%s", cmp.Or(g.ID, "-"), v.Queue, cmp.Or(g.Name, "(named on submission)"))
	}
	return nil
}
