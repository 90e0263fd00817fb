package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/wire"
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
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		c.lettersCommand(&cobra.Command{Use: "list", Short: "List dead letters, oldest first", Args: cobra.NoArgs}, c.listLetters),
		c.showLetterCommand(),
		c.settleLettersCommand("replay", "replayed", "Have their services handle letters again; one that fails again stays", bus.Letters.Replay),
		c.settleLettersCommand("drop", "dropped", "Remove letters for good", bus.Letters.Drop),
	)
	return cmd
}

// operatorCommand makes cmd one that connects, and then works on the streams themselves.
func (c *cli) operatorCommand(cmd *cobra.Command, run func(ctx context.Context, js jetstream.JetStream, args []string) error) *cobra.Command {
	c.serverFlag(cmd)
	c.outputFlag(cmd)
	cmd.Flags().DurationVar(&c.timeout, "timeout", defaultTimeout, "how long to wait for each answer")
	cmd.RunE = c.action(func(ctx context.Context, args []string) error {
		if c.timeout <= 0 {
			return usage("--timeout must be more than 0")
		} else if err := c.connect(nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})); err != nil {
			return err
		}
		js, err := jetstream.New(c.nc, jetstream.WithDefaultTimeout(c.timeout))
		if err != nil {
			return err
		}
		// NATS does not answer what it refuses, so a tenant would wait out the timeout.
		probing, cancel := context.WithTimeout(ctx, min(c.timeout, time.Second))
		defer cancel()
		if _, err := wire.Ask(probing, c.nc, jetstream.DefaultAPIPrefix+"STREAM.NAMES", nil); errors.Is(err, nats.ErrPermissionViolation) {
			return exit{exitFailed, fmt.Errorf("%w; this command needs the services' credentials", err)}
		}
		return run(ctx, js, args)
	})
	return cmd
}

// lettersCommand runs on the letters that its arguments number, or with none, on all.
func (c *cli) lettersCommand(cmd *cobra.Command, run func(context.Context, bus.Letters, []bus.Letter) error) *cobra.Command {
	return c.operatorCommand(cmd, func(ctx context.Context, js jetstream.JetStream, args []string) error {
		letters, err := bus.OpenLetters(ctx, js)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return client.ErrNoMuster
		} else if err != nil {
			return err
		}
		var chosen []bus.Letter
		for _, arg := range args {
			number, err := strconv.ParseUint(arg, 10, 64)
			if err != nil {
				return usage("%q is not a letter's number; see 'muster dead-letters list'", arg)
			}
			letter, err := letters.Get(ctx, number)
			if err != nil {
				return fmt.Errorf("letter %d: %w", number, err)
			}
			chosen = append(chosen, letter)
		}
		for from := uint64(1); len(args) == 0; {
			letter, err := letters.Next(ctx, from)
			if errors.Is(err, bus.ErrNoLetter) {
				break
			} else if err != nil {
				return err
			}
			chosen, from = append(chosen, letter), letter.Number+1
		}
		return run(ctx, letters, chosen)
	})
}

func (c *cli) listLetters(_ context.Context, _ bus.Letters, all []bus.Letter) error {
	if c.json() {
		return c.stdout.json(items[bus.Letter]{orEmpty(all)})
	}
	rows := [][]string{{"NUMBER", "AGE", "CONSUMER", "SUBJECT", "ERROR"}}
	for _, l := range all {
		rows = append(rows, []string{
			strconv.FormatUint(l.Number, 10), duration.HumanDuration(time.Since(l.DiedAt)), l.Consumer, brief(l.Subject), brief(l.Error),
		})
	}
	return c.stdout.table(rows)
}

// brief is the start of a text's first line.
func brief(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	line = fmt.Sprintf("%.100s", line)
	if line != text {
		line += "..."
	}
	return line
}

func (c *cli) showLetterCommand() *cobra.Command {
	var withBody bool
	cmd := c.lettersCommand(&cobra.Command{
		Use: "show NUMBER", Short: "Show one letter and its whole error", Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, letters bus.Letters, chosen []bus.Letter) (err error) {
		l := chosen[0]
		var m bus.Message
		if withBody {
			m, err = letters.Message(ctx, l)
			if err != nil {
				return fmt.Errorf("letter %d: %w", l.Number, err)
			}
		}
		if c.json() {
			return c.stdout.json(struct {
				bus.Letter
				Header map[string][]string `json:"header,omitempty"`
				Body   []byte              `json:"body,omitempty"`
			}{l, m.Header, m.Body})
		}
		rows := [][]string{
			{"Number:", strconv.FormatUint(l.Number, 10)}, {"Died:", clock(&l.DiedAt)}, {"Stream:", l.Stream}, {"Consumer:", l.Consumer},
			{"Subject:", l.Subject}, {"Size:", fmt.Sprint(l.Size, " bytes")},
		}
		for _, name := range slices.Sorted(maps.Keys(m.Header)) {
			rows = append(rows, []string{"Header:", name + ": " + strings.Join(m.Header[name], ", ")})
		}
		err = c.stdout.fields(rows)
		c.printIndented("Error:", l.Error)
		if withBody {
			c.printIndented("Body:", string(m.Body))
		}
		return err
	})
	cmd.Flags().BoolVar(&withBody, "body", false, "also show the message's header and body, which may hold secrets")
	return cmd
}

func (c *cli) printIndented(title, text string) {
	c.stdout.line("%s", title)
	for line := range strings.Lines(text) {
		c.stdout.line("  %s", strings.TrimSuffix(line, "\n"))
	}
}

func (c *cli) settleLettersCommand(verb, done, short string, settle func(bus.Letters, context.Context, bus.Letter) error) *cobra.Command {
	type outcome struct {
		Number uint64 `json:"number"`
		Done   bool   `json:"done"`
		Error  string `json:"error,omitempty"`
	}
	var all bool
	cmd := c.lettersCommand(&cobra.Command{
		Use: verb + " NUMBER...", Short: short,
		Args: func(_ *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return errors.New("give either letters' numbers or --all")
			}
			return nil
		},
	}, func(ctx context.Context, letters bus.Letters, chosen []bus.Letter) error {
		outcomes, code := []outcome{}, 0
		for _, l := range chosen {
			ctx, cancel := context.WithTimeout(ctx, c.timeout)
			err := settle(letters, ctx, l)
			cancel()
			o, text := outcome{Number: l.Number, Done: err == nil}, done
			if err != nil {
				o.Error, code = err.Error(), max(code, exitFailed)
				text, _, _ = strings.Cut("not "+done+": "+o.Error, "\n")
			}
			if errors.Is(err, bus.ErrNoConsumer) || errors.Is(err, context.DeadlineExceeded) {
				code = exitUnreachable
			}
			outcomes = append(outcomes, o)
			if !c.json() {
				c.stdout.line("letter %d %s", l.Number, text)
			}
		}
		if c.json() {
			if err := c.stdout.json(items[outcome]{outcomes}); err != nil {
				return err
			}
		}
		if code != 0 {
			return exit{code: code}
		}
		return nil
	})
	cmd.Flags().BoolVar(&all, "all", false, verb+" every letter, oldest first")
	return cmd
}
