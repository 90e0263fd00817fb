// Package cli is the muster command.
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
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
)

// exit is an error with its exit code. It has no error if all is already said.
type exit struct {
	code int
	err  error
}

func (e exit) Error() string { return fmt.Sprint(e.err) }

var errFailed = exit{code: exitFailed}

func usage(format string, args ...any) error { return exit{exitUsage, fmt.Errorf(format, args...)} }

// cli is one run of the command.
type cli struct {
	stdin          io.Reader
	stdout, stderr *printer

	output  string
	server  string
	access  access
	queue   string
	timeout time.Duration

	nc     *nats.Conn
	client *client.Client
}

// Main runs the command and returns its exit code.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &cli{stdin: stdin, stdout: &printer{w: stdout}, stderr: &printer{w: stderr}, timeout: defaultTimeout}
	root := c.root()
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
	e, ran := errors.AsType[exit](err)
	if !ran { // cobra refused the arguments
		e = exit{exitUsage, fmt.Errorf("%w\nsee '%s --help'", err, cmd.CommandPath())}
	}
	if e.err != nil {
		for i, line := range strings.Split(strings.TrimSpace(e.err.Error()), "\n") {
			if i == 0 {
				line = "muster: " + line
			}
			c.stderr.line("%s", line)
		}
	}
	return e.code
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Start a gang of jobs all together, or not at all",
		Long: `Muster starts a gang of jobs all together, or not at all.

A GANG is named by its id, by QUEUE/NAME (the newest of that name), or by a member's job id.
Exit codes: 0 success, 1 rejected or failed, 2 usage, 3 unreachable or timed out.`,
		Example: `  muster run gang.yaml       # one gang, with nothing else running
  muster dev                 # a scheduler that stays up; then, in another terminal:
  muster submit gang.yaml`,
		Version: version(), SilenceErrors: true, SilenceUsage: true,
	}
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run Muster:", []*cobra.Command{c.runCommand(), c.devCommand(), c.serveCommand(), c.runnerCommand(), c.simulateCommand()}},
		{"Act on gangs:", []*cobra.Command{c.submitCommand(), c.cancelCommand(), c.preemptCommand(), c.lintCommand()}},
		{"Ask:", []*cobra.Command{
			c.listCommand(), c.getCommand(), c.whyCommand(), c.logsCommand(), c.watchCommand(), c.nodesCommand(), c.queuesCommand(), c.adviseCommand(),
		}},
		{"Operate:", []*cobra.Command{c.deadLettersCommand(), c.backupCommand(), c.restoreCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(c.versionCommand(), shimCommand())
	return root
}

// action gives a command's errors their exit codes.
func (c *cli) action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if c.output != "" && c.output != "json" && c.output != "table" {
			return usage("--output is table or json, not %q", c.output)
		}
		switch err := errors.Join(run(cmd.Context(), args), c.stdout.failure()); {
		case err == nil || errors.As(err, new(exit)):
			return err
		case errors.Is(err, query.ErrUnavailable), errors.Is(err, client.ErrNoMuster), errors.Is(err, context.DeadlineExceeded),
			errors.Is(err, nats.ErrConnectionClosed), errors.Is(err, client.ErrFull):
			return exit{exitUnreachable, err}
		case errors.Is(err, nats.ErrPermissionViolation):
			return exit{exitFailed, fmt.Errorf("%w\nname your own queue with --queue, or ask whoever runs Muster for access", err)}
		default:
			return exit{exitFailed, err}
		}
	}
}

// untilSignal is a context that Ctrl-C or SIGTERM ends.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

func (c *cli) outputFlag(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&c.output, "output", "o", "", "table (the default) or json")
	completeWith(cmd, "output", "table", "json")
}

func (c *cli) json() bool { return c.output == "json" }

func completeWith[T ~string](cmd *cobra.Command, flag string, choices ...T) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(texts(choices), cobra.ShellCompDirectiveNoFileComp)))
}

func texts[T ~string](values []T) (out []string) {
	for _, value := range values {
		out = append(out, string(value))
	}
	return out
}
