package cli

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	logPoll = 100 * time.Millisecond
	// maxLine is how much of a line is held while waiting for its end.
	maxLine = 64 << 10
)

func (c *cli) logsCommand() *cobra.Command {
	var t tail
	var rank int
	cmd := &cobra.Command{
		Use:   "logs GANG",
		Short: "Print what a gang's members wrote",
		Long: `Print what a gang's members wrote, each line after its rank.

With --rank, or a member's job id as GANG, it prints that member's lines alone.
Control characters are shown as escapes, unless --raw is set.`,
		Example: `  muster logs ml/llama
  muster logs -f --rank 0 ml/llama
  muster logs --attempt 1 ml/llama`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeGang,
	}
	cmd.Flags().BoolVarP(&t.follow, "follow", "f", false, "go on until the gang, or the chosen attempt, ends")
	cmd.Flags().IntVar(&rank, "rank", 0, "only the member with this rank")
	cmd.Flags().IntVar(&t.Attempt, "attempt", 0, "the attempt, from 1 (default: the latest that was placed)")
	cmd.Flags().BoolVar(&t.raw, "raw", false, "write the bytes unchanged, with no ranks")
	return c.clientCommand(cmd, func(ctx context.Context, args []string) error {
		g, err := c.find(ctx, args[0])
		if err != nil {
			return err
		}
		if _, member, ok := ids.Parse(args[0]); cmd.Flags().Changed("rank") {
			t.Rank = &rank
		} else if ok && member >= 0 {
			t.Rank = &member
		}
		chosen := cmd.Flags().Changed("attempt")
		if !chosen {
			t.Attempt = g.Attempt
			if g.State == events.StateQueued && g.Attempt > 1 {
				t.Attempt--
			}
		}
		t.ID, t.queue, t.out, t.json = g.ID, g.Queue, c.stdout, c.json()
		for {
			last, err := c.tail(ctx, t)
			if err != nil || last || chosen || !t.follow {
				return err
			}
			t.Attempt++
			c.stderr.line("--- attempt %d ---", t.Attempt)
		}
	})
}

// tail says which output of one attempt to print, and how.
type tail struct {
	query.LogsRequest
	queue             string
	follow, raw, json bool
	// label goes before the rank.
	label string
	// hurry, once closed, cuts the pause between polls.
	hurry <-chan struct{}
	out   *printer
}

// tail reports whether the attempt was the gang's last.
func (c *cli) tail(ctx context.Context, t tail) (last bool, err error) {
	t.Offsets = map[int]int64{}
	unfinished := map[int][]byte{}
	defer func() {
		for _, rank := range slices.Sorted(maps.Keys(unfinished)) {
			if len(unfinished[rank]) > 0 {
				t.print(rank, unfinished[rank])
			}
		}
	}()
	for t.out.failure() == nil {
		page, err := ask(ctx, c, query.Logs, t.queue, t.LogsRequest)
		if err != nil {
			return false, err
		}
		for _, chunk := range page.Chunks {
			t.Offsets[chunk.Rank] += int64(len(chunk.Data)) + chunk.Skip
			unfinished[chunk.Rank] = t.printLines(chunk.Rank, append(unfinished[chunk.Rank], chunk.Data...))
		}
		if len(page.Chunks) > 0 {
			continue
		} else if page.Ended || !t.follow {
			return page.Last, nil
		}
		select {
		case <-t.hurry:
		case <-time.After(logPoll):
		}
	}
	return true, nil
}

// printLines returns the last line if it is not yet whole.
func (t tail) printLines(rank int, data []byte) []byte {
	if t.raw {
		t.out.write(data)
		return nil
	}
	for line := range bytes.Lines(data) {
		if !bytes.HasSuffix(line, []byte("\n")) && len(line) < maxLine {
			return line
		}
		t.print(rank, line)
	}
	return nil
}

func (t tail) print(rank int, line []byte) {
	line = bytes.TrimRight(line, "\r\n")
	if t.json {
		_ = t.out.json(struct { // the printer keeps the error
			Attempt int    `json:"attempt"`
			Rank    int    `json:"rank"`
			Line    string `json:"line"`
		}{t.Attempt, rank, string(line)})
		return
	}
	prefix := ""
	if t.Rank == nil {
		prefix = fmt.Sprintf("[%s%d] ", t.label, rank)
	}
	// A progress bar redraws its line after a carriage return.
	for part := range bytes.SplitSeq(bytes.TrimLeft(line, "\r"), []byte("\r")) {
		t.out.line("%s%s", prefix, part)
	}
}
