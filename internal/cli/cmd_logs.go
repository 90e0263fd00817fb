package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

type logsFlags struct {
	follow, raw         bool
	rank, attempt       int
	rankSet, attemptSet bool
}

func (c *cli) logsCommand() *cobra.Command {
	var flags logsFlags
	cmd := &cobra.Command{
		Use:   "logs GANG",
		Short: "Print what a gang's members wrote",
		Long: `Print what a gang's members wrote, each line after its rank.

With --rank, or a member's job id as GANG, it prints that member's lines alone.
Control characters are shown as escapes, unless --raw is set.`,
		Example: `  muster logs ml/llama
  muster logs -f --rank 0 ml/llama
  muster logs --attempt 1 ml/llama`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.completeGangArg,
	}
	cmd.Flags().BoolVarP(&flags.follow, "follow", "f", false, "go on until the gang, or the chosen attempt, ends")
	cmd.Flags().IntVar(&flags.rank, "rank", 0, "only the member with this rank")
	cmd.Flags().IntVar(&flags.attempt, "attempt", 0, "the attempt, from 1 (default: the latest that was placed)")
	cmd.Flags().BoolVar(&flags.raw, "raw", false, "write the bytes unchanged, with no ranks")
	return c.clientCommand(cmd, func(ctx context.Context, args []string) error {
		flags.rankSet = cmd.Flags().Changed("rank")
		flags.attemptSet = cmd.Flags().Changed("attempt")
		return c.logs(ctx, args[0], flags)
	})
}

func (c *cli) logs(ctx context.Context, arg string, flags logsFlags) error {
	gang, err := c.findGang(ctx, arg)
	if err != nil {
		return err
	}
	rank := flags.chooseRank(arg)
	tail := logTail{
		queue:   gang.Queue,
		gangID:  gang.ID,
		attempt: flags.chooseAttempt(gang),
		rank:    rank,
		follow:  flags.follow,
		out:     c.stdout,
		style:   render.LogStyle{Raw: flags.raw, JSON: c.wantsJSON(), HideRank: rank != nil},
	}
	followLaterAttempts := flags.follow && !flags.attemptSet
	for {
		lastAttempt, err := c.tailLogs(ctx, tail)
		if err != nil {
			return err
		}
		if lastAttempt || !followLaterAttempts {
			return nil
		}
		tail.attempt++
		c.stderr.Line("--- attempt %d ---", tail.attempt)
	}
}

// chooseRank returns --rank, or else the rank in a member's job id, or else nil.
func (f logsFlags) chooseRank(arg string) *int {
	if f.rankSet {
		return &f.rank
	}
	if _, rank, isID := ids.Parse(arg); isID && rank >= 0 {
		return &rank
	}
	return nil
}

// chooseAttempt returns --attempt, or else the latest attempt that was placed.
func (f logsFlags) chooseAttempt(gang query.Gang) int {
	if f.attemptSet {
		return f.attempt
	}
	if gang.State == events.StateQueued && gang.Attempt > 1 {
		return gang.Attempt - 1
	}
	return gang.Attempt
}
