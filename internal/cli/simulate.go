package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-scheduler/muster/internal/cli/simulate"
	"github.com/muster-scheduler/muster/internal/input/config"
)

const maxSimulatedNodes = 1_000_000

type replay struct {
	nodes, processors, gpus   int
	unit                      time.Duration
	backfill, schedule, chart string
}

func (c *cli) simulateCommand() *cobra.Command {
	var r replay
	cmd := &cobra.Command{
		Use:   "simulate TRACE",
		Short: "Replay a trace of jobs through the placement engine",
		Long: `Replay a trace of jobs through the placement engine, in one queue.

A file that ends in .csv has a header, and the columns submit_time, duration and gpus;
job_id and time_limit are optional. Any other file is a log in the Standard Workload
Format. The engine sees a job's time limit, never its run time.`,
		Example: `  muster simulate KTH-SP2.swf --nodes 100 --chart kth.svg
  muster simulate jobs.csv --nodes 120 --time-unit 1m --schedule schedule.csv`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), checkTraceFlags),
		RunE: c.action(func(_ context.Context, args []string) error { return c.simulate(args[0], r) }),
	}
	c.outputFlag(cmd)
	cmd.Flags().IntVar(&r.nodes, "nodes", 0, "how many nodes the pool has")
	cmd.Flags().IntVar(&r.processors, "processors-per-node", 1, "for a Standard Workload Format log")
	cmd.Flags().IntVar(&r.gpus, "gpus-per-node", 8, "for a CSV file")
	cmd.Flags().DurationVar(&r.unit, "time-unit", time.Second, "the unit of a CSV file's times")
	cmd.Flags().StringVar(&r.backfill, "backfill", config.ShortestFirst, config.ShortestFirst+" or "+config.InOrder)
	cmd.Flags().StringVar(&r.schedule, "schedule", "", "write each job's times to this CSV file")
	cmd.Flags().StringVar(&r.chart, "chart", "", "draw utilisation and the length of the line in this SVG file")
	completeWith(cmd, "backfill", config.ShortestFirst, config.InOrder)
	cobra.CheckErr(cmd.MarkFlagRequired("nodes"))
	return cmd
}

func isCSV(path string) bool { return strings.EqualFold(filepath.Ext(path), ".csv") }

func checkTraceFlags(cmd *cobra.Command, args []string) error {
	for _, flag := range []string{"processors-per-node", "gpus-per-node", "time-unit"} {
		if cmd.Flags().Changed(flag) && isCSV(args[0]) == (flag == "processors-per-node") {
			return fmt.Errorf("--%s is for the other kind of trace", flag)
		}
	}
	return nil
}

func (c *cli) simulate(path string, r replay) error {
	switch {
	case min(r.nodes, r.processors, r.gpus) < 1 || max(r.nodes, r.processors, r.gpus) > maxSimulatedNodes:
		return usage("--nodes, --processors-per-node and --gpus-per-node are from 1 to %d", maxSimulatedNodes)
	case r.unit <= 0:
		return usage("--time-unit is a duration, such as 1s or 1m")
	case r.backfill != config.ShortestFirst && r.backfill != config.InOrder:
		return usage("--backfill is %s or %s, not %q", config.ShortestFirst, config.InOrder, r.backfill)
	}
	jobs, pool, err := r.read(path)
	if err != nil {
		return err
	}
	result, err := simulate.Replay(jobs, pool, c.progress())
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	title := fmt.Sprintf("%s on %d nodes", plain(filepath.Base(path)), r.nodes)
	if err := errors.Join(
		save(r.schedule, result.WriteSchedule),
		save(r.chart, func(w io.Writer) error { return result.WriteChart(w, title) }),
	); err != nil {
		return err
	}
	return c.printReplay(result)
}

func (r replay) read(path string) (jobs []simulate.Job, pool simulate.Pool, err error) {
	pool = simulate.Pool{Nodes: r.nodes, PerNode: r.processors, BackfillInOrder: r.backfill == config.InOrder}
	f, err := os.Open(path)
	if err != nil {
		return nil, pool, exit{exitUsage, err}
	}
	defer func() { _ = f.Close() }() // it was only read
	if isCSV(path) {
		pool.PerNode = r.gpus
		jobs, err = simulate.ReadCSV(f, r.unit)
	} else {
		jobs, err = simulate.ReadSWF(f)
	}
	if fault, ok := errors.AsType[simulate.LineError](err); ok {
		return nil, pool, fmt.Errorf("%s:%d: %w", path, fault.Line, fault.Err)
	} else if err != nil {
		return nil, pool, fmt.Errorf("%s: %w", path, err)
	}
	return jobs, pool, nil
}

// progress draws a bar, if standard error is a terminal.
func (c *cli) progress() func(done, of int) {
	f, ok := c.stderr.w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return func(int, int) {}
	}
	var bar *progressbar.ProgressBar
	return func(done, of int) {
		if bar == nil {
			bar = progressbar.NewOptions(of, progressbar.OptionSetWriter(f), progressbar.OptionSetDescription("jobs started"),
				progressbar.OptionShowCount(), progressbar.OptionThrottle(50*time.Millisecond), progressbar.OptionClearOnFinish())
		}
		_ = bar.Set(done) // a bar that cannot be drawn does no harm
	}
}

func save(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o644)
}

func (c *cli) printReplay(result simulate.Result) error {
	for _, note := range []struct {
		jobs int
		text string
	}{
		{result.Empty, "left out, with no size or run time"}, {result.TooLarge, "left out, as larger than the pool"},
		{result.Cut, "stopped at the time limit"},
	} {
		if note.jobs > 0 {
			c.stderr.line("jobs %s: %d", note.text, note.jobs)
		}
	}
	f := result.Figures()
	if c.json() {
		return c.stdout.json(f)
	}
	return c.stdout.fields([][]string{
		{"Jobs:", strconv.Itoa(f.Jobs)},
		{"Mean wait:", time.Duration(f.MeanWaitSeconds * float64(time.Second)).Round(time.Second).String()},
		{"Mean bounded slowdown:", fmt.Sprintf("%.2f", f.MeanBoundedSlowdown)},
		{"Utilisation:", fmt.Sprintf("%.1f%%", 100*f.Utilisation)},
	})
}
