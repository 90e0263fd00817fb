package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/experiment"
	"github.com/muster-scheduler/muster/loadtest/testenv"
)

// experimentRunner runs an experiment as a command, with the flags that all experiments share.
type experimentRunner struct {
	experiment   experiment.Experiment
	musterBinary string
	parentDir    string
	keepDir      bool
	output       *outputFormat
}

// withExperiment makes the command run the experiment, and returns the command.
func withExperiment(cmd *cobra.Command, toRun experiment.Experiment) *cobra.Command {
	runner := &experimentRunner{experiment: toRun}
	cmd.Flags().StringVar(&runner.musterBinary, "muster", "", "the muster binary (default: build it from this checkout)")
	cmd.Flags().StringVar(&runner.parentDir, "dir", os.TempDir(), "where to make the run's folder")
	cmd.Flags().BoolVar(&runner.keepDir, "keep", false, "keep the run's folder even if all is well")
	runner.output = addOutputFlag(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return runner.run(cmd) }
	return cmd
}

// run gives the experiment a new folder. It keeps the folder after a failure, for its logs and its history.
func (r *experimentRunner) run(cmd *cobra.Command) error {
	parentDir, err := filepath.Abs(r.parentDir)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parentDir, "muster-"+cmd.Name()+"-")
	if err != nil {
		return fmt.Errorf("%w; choose another --dir", err)
	}
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "the run's folder is", dir)

	err = r.runIn(cmd, dir)
	if err == nil && !r.keepDir {
		return os.RemoveAll(dir)
	}
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "kept", dir)
	return err
}

func (r *experimentRunner) runIn(cmd *cobra.Command, dir string) error {
	options := testenv.Options{Dir: dir, Muster: r.musterBinary}
	if options.Muster == "" {
		options.Muster = filepath.Join(dir, "muster")
		if err := testenv.BuildMuster(cmd.Context(), options.Muster); err != nil {
			return err
		}
	}
	result, runErr := r.experiment.Run(cmd.Context(), options, cmd.ErrOrStderr())
	if result == nil {
		return runErr
	}
	printErr := r.output.print(cmd.OutOrStdout(), result)
	return errors.Join(runErr, printErr, result.Err())
}

// natsServerCommand is how a test environment runs its NATS servers.
func natsServerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    testenv.NATSCommand + " CONFIG ADDR",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE:   func(_ *cobra.Command, args []string) error { return testenv.ServeNATS(args[0], args[1]) },
	}
}
