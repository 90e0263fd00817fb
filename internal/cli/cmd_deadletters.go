package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

func (c *cli) deadLettersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead-letters",
		Short: "List, show, replay and drop messages that a service could not handle",
		Long: `List, show, replay and drop messages that a service could not handle.

These commands see every queue, and need the services' credentials.`,
		Example: `  muster dead-letters list
  muster dead-letters show 7 --body
  muster dead-letters replay --all`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		c.listLettersCommand(),
		c.showLetterCommand(),
		c.letterActionCommand(letterAction{
			verb:     "replay",
			pastVerb: "replayed",
			help:     "Have their services handle letters again; one that fails again stays",
			apply:    bus.Letters.Replay,
		}),
		c.letterActionCommand(letterAction{
			verb:     "drop",
			pastVerb: "dropped",
			help:     "Remove letters for good",
			apply:    bus.Letters.Drop,
		}),
	)
	return cmd
}

// lettersFunc is the body of a subcommand of dead-letters.
type lettersFunc func(ctx context.Context, store bus.Letters, letters []bus.Letter) error

// lettersCommand completes a command whose arguments are the numbers of dead letters. With no arguments, run gets all letters.
func (c *cli) lettersCommand(cmd *cobra.Command, run lettersFunc) *cobra.Command {
	return c.operatorCommand(cmd, func(ctx context.Context, js jetstream.JetStream, args []string) error {
		store, err := bus.OpenLetters(ctx, js)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return client.ErrNoMuster
		}
		if err != nil {
			return err
		}
		var letters []bus.Letter
		if len(args) == 0 {
			letters, err = readAllLetters(ctx, store)
		} else {
			letters, err = readNumberedLetters(ctx, store, args)
		}
		if err != nil {
			return err
		}
		return run(ctx, store, letters)
	})
}

func readAllLetters(ctx context.Context, store bus.Letters) ([]bus.Letter, error) {
	var letters []bus.Letter
	from := uint64(1)
	for {
		letter, err := store.Next(ctx, from)
		if errors.Is(err, bus.ErrNoLetter) {
			return letters, nil
		}
		if err != nil {
			return nil, err
		}
		letters = append(letters, letter)
		from = letter.Number + 1
	}
}

func readNumberedLetters(ctx context.Context, store bus.Letters, args []string) ([]bus.Letter, error) {
	var letters []bus.Letter
	for _, arg := range args {
		number, err := strconv.ParseUint(arg, 10, 64)
		if err != nil {
			return nil, usageErrorf("%q is not a letter's number; see 'muster dead-letters list'", arg)
		}
		letter, err := store.Get(ctx, number)
		if err != nil {
			return nil, fmt.Errorf("letter %d: %w", number, err)
		}
		letters = append(letters, letter)
	}
	return letters, nil
}

func (c *cli) listLettersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List dead letters, oldest first", Args: cobra.NoArgs}
	return c.lettersCommand(cmd, func(_ context.Context, _ bus.Letters, letters []bus.Letter) error {
		if c.wantsJSON() {
			return c.stdout.JSON(render.NewList(letters))
		}
		return c.stdout.DeadLetters(letters)
	})
}

// letterWithMessage is the JSON output of dead-letters show.
type letterWithMessage struct {
	bus.Letter
	Header map[string][]string `json:"header,omitempty"`
	Body   []byte              `json:"body,omitempty"`
}

func (c *cli) showLetterCommand() *cobra.Command {
	var withBody bool
	cmd := &cobra.Command{Use: "show NUMBER", Short: "Show one letter and its whole error", Args: cobra.ExactArgs(1)}
	cmd.Flags().BoolVar(&withBody, "body", false, "also show the message's header and body, which may hold secrets")
	return c.lettersCommand(cmd, func(ctx context.Context, store bus.Letters, letters []bus.Letter) error {
		shown := letterWithMessage{Letter: letters[0]}
		if withBody {
			message, err := store.Message(ctx, shown.Letter)
			if err != nil {
				return fmt.Errorf("letter %d: %w", shown.Number, err)
			}
			shown.Header = message.Header
			shown.Body = message.Body
		}
		if c.wantsJSON() {
			return c.stdout.JSON(shown)
		}
		err := c.stdout.DeadLetter(shown.Letter, shown.Header)
		if withBody {
			c.stdout.Indented("Body:", string(shown.Body))
		}
		return err
	})
}

// letterAction is replay or drop.
type letterAction struct {
	verb, pastVerb, help string
	apply                func(bus.Letters, context.Context, bus.Letter) error
}

// letterOutcome is the JSON output for one letter that was replayed or dropped.
type letterOutcome struct {
	Number uint64 `json:"number"`
	Done   bool   `json:"done"`
	Error  string `json:"error,omitempty"`
}

func (c *cli) letterActionCommand(action letterAction) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   action.verb + " NUMBER...",
		Short: action.help,
		Args: func(_ *cobra.Command, args []string) error {
			if hasNumbers := len(args) > 0; hasNumbers == all {
				return errors.New("give either letters' numbers or --all")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, action.verb+" every letter, oldest first")
	return c.lettersCommand(cmd, func(ctx context.Context, store bus.Letters, letters []bus.Letter) error {
		return c.applyToLetters(ctx, action, store, letters)
	})
}

// applyToLetters goes on after a failure, and exits with the highest code that any letter gave.
func (c *cli) applyToLetters(ctx context.Context, action letterAction, store bus.Letters, letters []bus.Letter) error {
	var outcomes []letterOutcome
	exitCode := 0
	for _, letter := range letters {
		letterCtx, cancel := context.WithTimeout(ctx, c.timeout)
		err := action.apply(store, letterCtx, letter)
		cancel()
		outcome := letterOutcome{Number: letter.Number, Done: err == nil}
		if err != nil {
			outcome.Error = err.Error()
			exitCode = max(exitCode, letterExitCode(err))
		}
		outcomes = append(outcomes, outcome)
		if !c.wantsJSON() {
			c.stdout.Line("letter %d %s", letter.Number, outcome.describe(action))
		}
	}
	if c.wantsJSON() {
		if err := c.stdout.JSON(render.NewList(outcomes)); err != nil {
			return err
		}
	}
	if exitCode != 0 {
		return exitError{code: exitCode}
	}
	return nil
}

func (o letterOutcome) describe(action letterAction) string {
	if o.Done {
		return action.pastVerb
	}
	firstLine, _, _ := strings.Cut(o.Error, "\n")
	return "not " + action.pastVerb + ": " + firstLine
}

func letterExitCode(err error) int {
	if errors.Is(err, bus.ErrNoConsumer) || errors.Is(err, context.DeadlineExceeded) {
		return exitUnreachable
	}
	return exitFailed
}
