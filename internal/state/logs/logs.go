// Package logs keeps the last output of the Pods that Muster deletes.
package logs

import (
	"context"
	"fmt"
	"strconv"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// logTails are on [bus.Logs], which keeps each member's newest.
const logTails bus.Topic[Tail] = "log"

func logKey(ref gang.Ref, attempt int, rank string) string {
	return fmt.Sprintf("%s.%s.%d.%s", ref.Queue, ref.ID, attempt, rank)
}

// Keep stores the end of a member's output, in place of any earlier one.
func Keep(ctx context.Context, b *bus.Bus, ref gang.Ref, attempt int, tail Tail) error {
	return logTails.Send(ctx, b, logKey(ref, attempt, strconv.Itoa(tail.Rank)), tail)
}

// Kept is what has been read of an attempt's kept output. The zero value has read nothing.
type Kept struct {
	ByRank map[int]Tail
	seq    uint64
}

// Read adds to kept whatever has been stored since it was last read.
func Read(ctx context.Context, b *bus.Bus, ref gang.Ref, attempt int, kept *Kept) error {
	if kept.ByRank == nil {
		kept.ByRank = map[int]Tail{}
	}
	for {
		m, found, err := b.Next(ctx, bus.Logs, logTails.Subject(logKey(ref, attempt, "*")), kept.seq)
		if err != nil || !found {
			return err
		}
		tail, err := logTails.Decode(m)
		if err != nil {
			return err
		}
		kept.ByRank[tail.Rank], kept.seq = tail, m.Seq
	}
}

// Tail is the end of the output of a member whose Pod Muster deleted.
type Tail struct {
	Rank int `json:"rank"`
	// Start is the offset of Data in the whole output.
	Start int64  `json:"start,omitempty"`
	Data  []byte `json:"data"`
}
