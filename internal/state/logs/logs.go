// Package logs stores the last output of the Pods that Muster deletes. The output expires, and gives way when its stream is full.
package logs

import (
	"context"
	"fmt"
	"strconv"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// Tail is the end of the output of a member whose Pod Muster deleted.
type Tail struct {
	Rank int `json:"rank"`
	// Start is the offset of Data in the whole output.
	Start int64  `json:"start,omitempty"`
	Data  []byte `json:"data"`
}

// tails is stored in [bus.Logs], which keeps only the newest message for each member.
const tails bus.Topic[Tail] = "log"

// tailKey takes the rank as a string, so that it can be a wildcard.
func tailKey(ref gang.Ref, attempt int, rank string) string {
	return fmt.Sprintf("%s.%s.%d.%s", ref.Queue, ref.ID, attempt, rank)
}

// Store stores the end of a member's output. It replaces any earlier tail of that member.
func Store(ctx context.Context, b *bus.Bus, ref gang.Ref, attempt int, tail Tail) error {
	return tails.Send(ctx, b, tailKey(ref, attempt, strconv.Itoa(tail.Rank)), tail)
}

// Kept has the tails of one attempt that have been read so far. The zero value has read nothing.
type Kept struct {
	ByRank map[int]Tail
	// readThrough is the stream sequence of the last tail that was read.
	readThrough uint64
}

// Read adds to kept the tails that have been stored since the previous call.
func Read(ctx context.Context, b *bus.Bus, ref gang.Ref, attempt int, kept *Kept) error {
	if kept.ByRank == nil {
		kept.ByRank = map[int]Tail{}
	}
	everyRank := tails.Subject(tailKey(ref, attempt, "*"))
	for {
		m, found, err := b.Next(ctx, bus.Logs, everyRank, kept.readThrough)
		if err != nil || !found {
			return err
		}
		tail, err := tails.Decode(m)
		if err != nil {
			return err
		}
		kept.ByRank[tail.Rank] = tail
		kept.readThrough = m.Seq
	}
}
