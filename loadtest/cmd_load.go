package main

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/load"
)

var errBadURL = errors.New("--server is not one URL; write it like nats://TOKEN@HOST:PORT, " +
	"and percent-encode any , / ? # or % in the credential")

// loadRunner runs the load command. Its fields are the values of the flags.
type loadRunner struct {
	options    load.Options
	server     string
	configPath string
	historyDir string
	output     *outputFormat
}

func loadCommand() *cobra.Command {
	var runner loadRunner
	cmd := &cobra.Command{
		Use:   "load --server URL --config FILE (--gangs N | --duration D)",
		Short: "Submit a mix of gangs, and report throughput and latency",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return runner.run(cmd) },
	}
	flags := cmd.Flags()
	options := &runner.options
	flags.StringVar(&runner.server, "server", "", "the URL of NATS, with any token or password in it; there is no default")
	flags.StringVar(&runner.configPath, "config", "", "the installation's configuration file")
	flags.IntVar(&options.Gangs, "gangs", 0, "stop after this many gangs")
	flags.DurationVar(&options.Duration, "duration", 0, "stop after this long")
	flags.Float64Var(&options.Rate, "rate", 0, "gangs a second; 0 is flat out")
	flags.IntVar(&options.Outstanding, "outstanding", load.DefaultOutstanding, "the most gangs that are submitted and have not ended")
	flags.Uint64Var(&options.Seed, "seed", 1, "the seed of the mix")
	flags.DurationVar(&options.Longest, "longest", load.DefaultLongest, "the most that a member runs; most run for under a tenth of it")
	flags.DurationVar(&options.Drain, "drain", load.DefaultDrain, "how long to wait for the last gangs")
	flags.StringVar(&runner.historyDir, "history", "",
		"a folder in which to save the history for check; with it, 1 gang in 100 runs on a local cluster")
	runner.output = addOutputFlag(cmd)
	cmd.MarkFlagsOneRequired("gangs", "duration")
	cobra.CheckErr(cmd.MarkFlagRequired("server"))
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return cmd
}

// run saves the history and prints the report even if the load was interrupted.
func (r *loadRunner) run(cmd *cobra.Command) error {
	recorded, err := r.makeLoad(cmd)
	if recorded == nil {
		return err
	}
	if r.historyDir != "" {
		saveErr := recorded.Save(r.historyDir)
		err = errors.Join(err, saveErr)
	}
	report := load.Measure(recorded)
	if err == nil {
		err = r.checkReport(recorded, report)
	}
	printErr := r.output.print(cmd.OutOrStdout(), report)
	return errors.Join(err, printErr)
}

func (r *loadRunner) makeLoad(cmd *cobra.Command) (*history.History, error) {
	if err := checkURL(r.server); err != nil {
		return nil, err
	}
	configText, err := os.ReadFile(r.configPath)
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(r.server,
		nats.Name("loadtest"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250*time.Millisecond),
		nats.ReconnectBufSize(-1),
		nats.PingInterval(2*time.Second),
	)
	if err != nil {
		return nil, fmt.Errorf("connect to --server: %w", err)
	}
	defer conn.Close()

	options := r.options
	options.Config = configText
	options.Progress = cmd.ErrOrStderr()
	if r.historyDir != "" {
		options.Ledger = filepath.Join(r.historyDir, "ledger")
	}
	return load.Run(cmd.Context(), conn, options)
}

// checkReport returns an error if the load did not run as it should have, in which case its figures mean nothing.
func (r *loadRunner) checkReport(recorded *history.History, report load.Report) error {
	switch {
	case report.ValidRejected > 0:
		return fmt.Errorf("%d valid files were rejected; is --config the installation's? The first error was %q",
			report.ValidRejected, report.FirstError)
	case len(recorded.Submissions) == 0:
		return errors.New("no gang was submitted; give a longer --duration")
	case report.Unfinished > 0 || report.Unanswered > 0:
		return fmt.Errorf("%d gangs had not ended, and %d submissions had no verdict, after a drain of %s",
			report.Unfinished, report.Unanswered, r.options.Drain)
	default:
		return nil
	}
}

// checkURL refuses any URL that the NATS client would mishandle. The client quotes a malformed URL
// in its error, credential included, and it replaces an empty URL with its default address.
func checkURL(server string) error {
	parsed, err := url.Parse(server)
	if err != nil {
		return errBadURL
	}
	if parsed.Hostname() == "" || parsed.Path != "" || strings.ContainsAny(server, ",?#") {
		return errBadURL
	}
	return nil
}
