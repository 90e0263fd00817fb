// Package cli is the muster command. It reads flags and files, calls the client, the
// gateway or package app, and turns every error into a message and an exit code.
//
// Each file named cmd_*.go holds one command, and newRootCommand lists them all. The other
// files hold what commands share. Package render formats the output, and package
// natsconn handles NATS credentials and URLs.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/cli/natsconn"
	"github.com/muster-scheduler/muster/internal/cli/render"
)

// cli is the state of one invocation of the command.
type cli struct {
	stdin          io.Reader
	stdout, stderr *render.Printer

	// These fields hold the flags that several commands share.
	output      string
	server      string
	credentials natsconn.Credentials
	queue       string
	timeout     time.Duration

	// These fields are nil until a command connects.
	nc     *nats.Conn
	client *client.Client
}

// Main runs the command and returns its exit code.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &cli{stdin: stdin, stdout: render.NewPrinter(stdout), stderr: render.NewPrinter(stderr), timeout: defaultTimeout}
	root := c.newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteC()
	if c.nc != nil {
		c.nc.Close()
	}
	if err == nil {
		return 0
	}
	exit, hasExitCode := errors.AsType[exitError](err)
	if !hasExitCode {
		// The command did not run, because cobra rejected its arguments.
		exit = exitError{exitUsage, fmt.Errorf("%w\nsee '%s --help'", err, cmd.CommandPath())}
	}
	if exit.err != nil {
		for line := range strings.SplitSeq("muster: "+strings.TrimSpace(exit.err.Error()), "\n") {
			c.stderr.Line("%s", line)
		}
	}
	return exit.code
}

func (c *cli) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Start a gang of jobs all together, or not at all",
		Long: `Muster starts a gang of jobs all together, or not at all.

A GANG is named by its id, by QUEUE/NAME (the newest of that name), or by a member's job id.
Exit codes: 0 success, 1 rejected or failed, 2 usage, 3 unreachable or timed out.`,
		Example: `  muster run gang.yaml       # one gang, with nothing else running
  muster dev                 # a scheduler that stays up; then, in another terminal:
  muster submit gang.yaml`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	addGroup("Run Muster:", c.runCommand(), c.devCommand(), c.serveCommand(), c.runnerCommand(), c.simulateCommand())
	addGroup("Act on gangs:", c.submitCommand(), c.cancelCommand(), c.preemptCommand(), c.lintCommand())
	addGroup("Ask:", c.listCommand(), c.getCommand(), c.whyCommand(), c.logsCommand(), c.watchCommand(),
		c.nodesCommand(), c.queuesCommand(), c.adviseCommand())
	addGroup("Operate:", c.deadLettersCommand(), c.backupCommand(), c.restoreCommand())
	root.AddCommand(c.versionCommand(), shimCommand())
	return root
}

// runFunc is the body of a command.
type runFunc func(ctx context.Context, args []string) error

// runE adapts a command's body to cobra. It checks --output first, and gives any error its exit code.
func (c *cli) runE(run runFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if c.output != "" && c.output != "json" && c.output != "table" {
			return usageErrorf("--output is table or json, not %q", c.output)
		}
		err := run(cmd.Context(), args)
		return withExitCode(errors.Join(err, c.stdout.Err()))
	}
}

// untilSignal returns a context that Ctrl-C or SIGTERM ends.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}
