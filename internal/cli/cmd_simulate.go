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

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/cli/simulate"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// maxSimulatedCount limits the number of nodes, and the processors and GPUs of each node.
const maxSimulatedCount = 1_000_000

type simulateFlags struct {
	nodes             int
	processorsPerNode int
	gpusPerNode       int
	timeUnit          time.Duration
	order             string
	backfill          string
	schedulePath      string
	chartPath         string
}

func (c *cli) simulateCommand() *cobra.Command {
	var flags simulateFlags
	cmd := &cobra.Command{
		Use:   "simulate TRACE",
		Short: "Replay a trace of jobs through the placement engine",
		Long: `Replay a trace of jobs through the placement engine, in one queue.

A file that ends in .csv has a header, and the columns submit_time, duration and gpus;
job_id, time_limit and user are optional. Any other file is a log in the Standard Workload
Format. The engine sees a job's time limit, and its run time only once it has ended.`,
		Example: `  muster simulate KTH-SP2.swf --nodes 100 --chart kth.svg
  muster simulate KTH-SP2.swf --nodes 100 --order responsive
  muster simulate jobs.csv --nodes 120 --time-unit 1m --schedule schedule.csv`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), checkFlagsSuitTrace),
		RunE: c.runE(func(_ context.Context, args []string) error { return c.simulate(args[0], flags) }),
	}
	c.addOutputFlag(cmd)
	cmd.Flags().IntVar(&flags.nodes, "nodes", 0, "how many nodes the pool has")
	cmd.Flags().IntVar(&flags.processorsPerNode, "processors-per-node", 1, "for a Standard Workload Format log")
	cmd.Flags().IntVar(&flags.gpusPerNode, "gpus-per-node", 8, "for a CSV file")
	cmd.Flags().DurationVar(&flags.timeUnit, "time-unit", time.Second, "the unit of a CSV file's times")
	cmd.Flags().StringVar(&flags.order, "order", config.Arrival, "the order of the line: "+config.Arrival+" or "+config.Responsive)
	cmd.Flags().StringVar(&flags.backfill, "backfill", config.ShortestFirst, config.ShortestFirst+" or "+config.InOrder)
	cmd.Flags().StringVar(&flags.schedulePath, "schedule", "", "write each job's times to this CSV file")
	cmd.Flags().StringVar(&flags.chartPath, "chart", "", "draw utilisation and the length of the line in this SVG file")
	setFlagChoices(cmd, "order", config.Arrival, config.Responsive)
	setFlagChoices(cmd, "backfill", config.ShortestFirst, config.InOrder)
	cobra.CheckErr(cmd.MarkFlagRequired("nodes"))
	return cmd
}

func isCSV(path string) bool { return strings.EqualFold(filepath.Ext(path), ".csv") }

func checkFlagsSuitTrace(cmd *cobra.Command, args []string) error {
	unsuitable := []string{"gpus-per-node", "time-unit"}
	if isCSV(args[0]) {
		unsuitable = []string{"processors-per-node"}
	}
	for _, flag := range unsuitable {
		if cmd.Flags().Changed(flag) {
			return fmt.Errorf("--%s is for the other kind of trace", flag)
		}
	}
	return nil
}

func (f simulateFlags) check() error {
	smallest := min(f.nodes, f.processorsPerNode, f.gpusPerNode)
	largest := max(f.nodes, f.processorsPerNode, f.gpusPerNode)
	switch {
	case smallest < 1 || largest > maxSimulatedCount:
		return usageErrorf("--nodes, --processors-per-node and --gpus-per-node are from 1 to %d", maxSimulatedCount)
	case f.timeUnit <= 0:
		return usageErrorf("--time-unit is a duration, such as 1s or 1m")
	case f.order != config.Arrival && f.order != config.Responsive:
		return usageErrorf("--order is %s or %s, not %q", config.Arrival, config.Responsive, f.order)
	case f.backfill != config.ShortestFirst && f.backfill != config.InOrder:
		return usageErrorf("--backfill is %s or %s, not %q", config.ShortestFirst, config.InOrder, f.backfill)
	}
	return nil
}

func (c *cli) simulate(tracePath string, flags simulateFlags) error {
	if err := flags.check(); err != nil {
		return err
	}
	jobs, err := readTrace(tracePath, flags.timeUnit)
	if err != nil {
		return err
	}
	pool := simulate.Pool{
		Nodes:           flags.nodes,
		PerNode:         flags.processorsPerNode,
		BackfillInOrder: flags.backfill == config.InOrder,
		Responsive:      flags.order == config.Responsive,
	}
	if isCSV(tracePath) {
		pool.PerNode = flags.gpusPerNode
	}
	result, err := simulate.Replay(jobs, pool, c.stderr.ProgressBar("jobs started"))
	if err != nil {
		return fmt.Errorf("%s: %w", tracePath, err)
	}
	title := fmt.Sprintf("%s on %d nodes", render.EscapeControls(filepath.Base(tracePath)), flags.nodes)
	scheduleErr := writeOptionalFile(flags.schedulePath, result.WriteSchedule)
	chartErr := writeOptionalFile(flags.chartPath, func(w io.Writer) error { return result.WriteChart(w, title) })
	if err := errors.Join(scheduleErr, chartErr); err != nil {
		return err
	}
	return c.printSimulation(result)
}

func readTrace(path string, csvTimeUnit time.Duration) ([]simulate.Job, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, exitError{exitUsage, err}
	}
	defer func() { _ = file.Close() }() // The file was only read.
	var jobs []simulate.Job
	if isCSV(path) {
		jobs, err = simulate.ReadCSV(file, csvTimeUnit)
	} else {
		jobs, err = simulate.ReadSWF(file)
	}
	if lineErr, ok := errors.AsType[simulate.LineError](err); ok {
		return nil, fmt.Errorf("%s:%d: %w", path, lineErr.Line, lineErr.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return jobs, nil
}

// writeOptionalFile does nothing for an empty path. If write fails, no file is created.
func writeOptionalFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o644)
}

func (c *cli) printSimulation(result simulate.Result) error {
	printCount := func(label string, jobs int) {
		if jobs > 0 {
			c.stderr.Line("%s: %d", label, jobs)
		}
	}
	printCount("jobs left out, with no size or run time", result.Empty)
	printCount("jobs left out, as larger than the pool", result.TooLarge)
	printCount("jobs stopped at the time limit", result.Cut)

	figures := result.Figures()
	if c.wantsJSON() {
		return c.stdout.JSON(figures)
	}
	return c.stdout.Fields([]render.Field{
		{Name: "Jobs", Value: strconv.Itoa(figures.Jobs)},
		{Name: "Mean wait", Value: render.Seconds(figures.MeanWaitSeconds).Round(time.Second).String()},
		{Name: "Longest wait", Value: render.Seconds(figures.LongestWaitSeconds).Round(time.Second).String()},
		{Name: "Mean bounded slowdown", Value: fmt.Sprintf("%.2f", figures.MeanBoundedSlowdown)},
		{Name: "Utilisation", Value: fmt.Sprintf("%.1f%%", 100*figures.Utilisation)},
	})
}
