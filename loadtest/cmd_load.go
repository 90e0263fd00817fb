package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/load"
)

func loadCommand() *cobra.Command {
	var (
		o                   load.Options
		server, config, dir string
		as                  = format("text")
	)
	cmd := &cobra.Command{
		Use:   "load --server URL --config FILE (--gangs N | --duration D)",
		Short: "Submit a mix of gangs, and report throughput and latency",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := checkURL(server); err != nil {
				return err
			}
			o.Config, err = os.ReadFile(config)
			if err != nil {
				return err
			}
			nc, err := nats.Connect(server, nats.Name("loadtest"), nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond),
				nats.ReconnectBufSize(-1), nats.PingInterval(2*time.Second))
			if err != nil {
				return fmt.Errorf("connect to --server: %w", err)
			}
			defer nc.Close()
			o.Progress = cmd.ErrOrStderr()
			if dir != "" {
				o.Ledger = filepath.Join(dir, "ledger")
			}
			h, err := load.Run(cmd.Context(), nc, o)
			if h == nil {
				return err
			} else if dir != "" {
				err = errors.Join(err, h.Save(dir))
			}
			report := load.Measure(h)
			switch {
			case err != nil:
			case report.ValidRejected > 0:
				err = fmt.Errorf("%d valid files were rejected; is --config the installation's? The first error was %q", report.ValidRejected, report.FirstError)
			case len(h.Submissions) == 0:
				err = errors.New("no gang was submitted; give a longer --duration")
			case report.Unfinished+report.Unanswered > 0:
				err = fmt.Errorf("%d gangs had not ended, and %d submissions had no verdict, after a drain of %s", report.Unfinished, report.Unanswered, o.Drain)
			}
			return errors.Join(err, as.print(cmd.OutOrStdout(), report))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&server, "server", "", "the URL of NATS, with any token or password in it; there is no default")
	flags.StringVar(&config, "config", "", "the installation's configuration file")
	flags.IntVar(&o.Gangs, "gangs", 0, "stop after this many gangs")
	flags.DurationVar(&o.Duration, "duration", 0, "stop after this long")
	flags.Float64Var(&o.Rate, "rate", 0, "gangs a second; 0 is flat out")
	flags.IntVar(&o.Outstanding, "outstanding", load.DefaultOutstanding, "the most gangs that are submitted and have not ended")
	flags.Uint64Var(&o.Seed, "seed", 1, "the seed of the mix")
	flags.DurationVar(&o.Longest, "longest", load.DefaultLongest, "the most that a member runs; most run for under a tenth of it")
	flags.DurationVar(&o.Drain, "drain", load.DefaultDrain, "how long to wait for the last gangs")
	flags.StringVar(&dir, "history", "", "a folder in which to save the history for check; with it, 1 gang in 100 runs on a local cluster")
	as.addTo(cmd)
	cmd.MarkFlagsOneRequired("gangs", "duration")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("server"), cmd.MarkFlagRequired("config")))
	return cmd
}

var errBadURL = errors.New("--server is not one URL; write it like nats://TOKEN@HOST:PORT, and percent-encode any , / ? # or % in the credential")

// checkURL refuses what the client would quote in an error, credential and all, or take for its default address.
func checkURL(server string) error {
	u, err := url.Parse(server)
	if err != nil || u.Hostname() == "" || u.Path != "" || strings.ContainsAny(server, ",?#") {
		return errBadURL
	}
	return nil
}

func configCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "config",
		Short: "Print a configuration that suits the load, for muster dev",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), load.Config)
			return err
		},
	}
}

// format is the value of -o.
type format string

func (f *format) addTo(cmd *cobra.Command) { cmd.Flags().VarP(f, "output", "o", "text or json") }
func (f *format) String() string           { return string(*f) }
func (*format) Type() string               { return "format" }

func (f *format) Set(value string) error {
	if value != "text" && value != "json" {
		return errors.New("use text or json")
	}
	*f = format(value)
	return nil
}

func (f *format) print(w io.Writer, result interface{ Print(io.Writer) }) error {
	if *f == "json" {
		return json.NewEncoder(w).Encode(result)
	}
	result.Print(w)
	return nil
}
