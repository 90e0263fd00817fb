package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

type submitFlags struct {
	wait, dryRun bool
}

func (c *cli) submitCommand() *cobra.Command {
	var flags submitFlags
	cmd := &cobra.Command{
		Use:   "submit FILE...",
		Short: "Submit job files and print each verdict",
		Long: `Submit job files and print each verdict. "-" is standard input.

A file goes to --queue, or else to the queue that it names, or else to "default".
Its submitter is the one that it names, or else MUSTER_SUBMITTER, or else your user name.`,
		Example: `  muster submit gang.yaml
  muster submit --wait gang.yaml && echo done
  muster submit -o json gang.yaml | jq -r '.gangs[].id'`,
		Args: cobra.MinimumNArgs(1),
	}
	cmd.Flags().BoolVar(&flags.wait, "wait", false, "follow the gangs to their end, and fail unless all succeed")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "check the files against the server's configuration, and submit nothing")
	cmd.MarkFlagsMutuallyExclusive("wait", "dry-run")
	return c.clientCommand(cmd, func(ctx context.Context, args []string) error { return c.submit(ctx, args, flags) })
}

func (c *cli) submit(ctx context.Context, fileNames []string, flags submitFlags) error {
	files, err := c.readFiles(fileNames)
	if err != nil {
		return err
	}
	getVerdict := c.submitFile
	if flags.dryRun {
		getVerdict = c.dryRunFile
	}
	var outcome error
	idsByQueue := map[string][]string{}
	for _, file := range files {
		verdict, err := getVerdict(ctx, file)
		if err != nil {
			return err
		}
		if err := c.printVerdict(file.name, verdict, flags); err != nil {
			return err
		}
		if verdict.Kind == events.Rejected {
			outcome = errFailedSilently
		}
		for _, gang := range verdict.Verdict.Gangs {
			idsByQueue[verdict.Queue()] = append(idsByQueue[verdict.Queue()], gang.ID)
		}
	}
	if flags.wait {
		if err := c.awaitGangs(ctx, idsByQueue, events.Succeeded); err != nil {
			return err
		}
	}
	return outcome
}

// submitFile sends a file and waits for its verdict. Parsing the file is left to the validate service.
func (c *cli) submitFile(ctx context.Context, file inputFile) (events.Event, error) {
	queue := c.queue
	if queue == "" {
		queue = cmp.Or(jobfile.Queue(file.data), jobfile.DefaultQueue)
	}
	who, err := submitter()
	if err != nil {
		return events.Event{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	verdict, err := c.client.Submit(ctx, queue, events.Submission{File: file.data, Traceparent: os.Getenv("TRACEPARENT"), Submitter: who})
	if errors.Is(err, client.ErrTooLarge) {
		return unsentVerdict(events.Verdict{Queue: queue, Errors: []events.Fault{{Message: err.Error()}}}), nil
	}
	if err != nil {
		return events.Event{}, fmt.Errorf("%s: %w", file.name, err)
	}
	return verdict, nil
}

// dryRunFile checks a file as the validate service would. It cannot see duplicates, or a gang's earlier pieces.
func (c *cli) dryRunFile(ctx context.Context, file inputFile) (events.Event, error) {
	parsed := yamldoc.ParseFile(file.data)
	queue := cmp.Or(c.queue, jobfile.QueueOfParsed(parsed), jobfile.DefaultQueue)
	rules, err := ask(ctx, c, query.Rules, queue, struct{}{})
	if err != nil {
		return events.Event{}, err
	}
	checked := jobfile.ReadParsed(parsed, queue, &rules)
	verdict := events.Verdict{Queue: queue, Errors: checked.Errors, Warnings: checked.Warnings}
	for _, piece := range checked.Pieces {
		verdict.Gangs = append(verdict.Gangs, events.GangRef{Name: piece.Spec.Name})
	}
	return unsentVerdict(verdict), nil
}

// unsentVerdict wraps a verdict that the command reached without submitting the file. The event has no id.
func unsentVerdict(verdict events.Verdict) events.Event {
	return events.Event{Kind: verdict.Kind(), Verdict: &verdict}
}

func (c *cli) printVerdict(fileName string, verdict events.Event, flags submitFlags) error {
	if c.wantsJSON() {
		return c.stdout.JSON(render.NewFileVerdict(fileName, verdict))
	}
	c.stderr.Faults(fileName, verdict.Verdict)
	if flags.dryRun {
		c.stdout.DryRunVerdict(fileName, verdict.Verdict)
	} else {
		c.stdout.Verdict(fileName, verdict.Verdict)
	}
	return nil
}
