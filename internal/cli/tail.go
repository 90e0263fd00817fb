package cli

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const logPollInterval = 100 * time.Millisecond

// logTail says which output of one attempt to print, and how.
type logTail struct {
	queue   string
	gangID  string
	attempt int
	// rank is nil for all members.
	rank *int
	// follow keeps polling until the attempt has ended.
	follow bool
	// skipPauses may be closed to end the pauses between polls.
	skipPauses <-chan struct{}

	out   *render.Printer
	style render.LogStyle
}

// tailLogs prints an attempt's output, and reports whether the attempt was the gang's last.
func (c *cli) tailLogs(ctx context.Context, tail logTail) (lastAttempt bool, err error) {
	request := query.LogsRequest{ID: tail.gangID, Attempt: tail.attempt}
	request.Rank = tail.rank
	request.Offsets = map[int]int64{}
	writer := render.NewLogWriter(tail.out, tail.attempt, tail.style)
	defer writer.Flush()
	for tail.out.Err() == nil {
		page, err := ask(ctx, c, query.Logs, tail.queue, request)
		if err != nil {
			return false, err
		}
		for _, chunk := range page.Chunks {
			request.Offsets[chunk.Rank] += int64(len(chunk.Data)) + chunk.Skip
			writer.Add(chunk.Rank, chunk.Data)
		}
		if len(page.Chunks) > 0 {
			continue
		}
		if page.Ended || !tail.follow {
			return page.Last, nil
		}
		select {
		case <-tail.skipPauses:
		case <-time.After(logPollInterval):
		}
	}
	return true, nil // Nothing more can be printed, so no later attempt is worth following.
}
