package store

import (
	"context"
	"fmt"
	"strconv"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// logTails are on [bus.Logs], which keeps each member's newest.
const logTails bus.Topic[query.LogTail] = "log"

func logKey(ref gang.Ref, attempt int, rank string) string {
	return fmt.Sprintf("%s.%s.%d.%s", ref.Queue, ref.ID, attempt, rank)
}

// KeepLog stores the end of a member's output, in place of any earlier one.
func (s *Store) KeepLog(ctx context.Context, ref gang.Ref, attempt int, tail query.LogTail) error {
	return logTails.Send(ctx, s.bus, logKey(ref, attempt, strconv.Itoa(tail.Rank)), tail)
}

// KeptLogs is what has been read of an attempt's kept output. The zero value has read nothing.
type KeptLogs struct {
	ByRank map[int]query.LogTail
	seq    uint64
}

// ReadLogs adds to kept whatever has been stored since it was last read.
func (s *Store) ReadLogs(ctx context.Context, ref gang.Ref, attempt int, kept *KeptLogs) error {
	if kept.ByRank == nil {
		kept.ByRank = map[int]query.LogTail{}
	}
	for {
		m, found, err := s.bus.Next(ctx, bus.Logs, logTails.Subject(logKey(ref, attempt, "*")), kept.seq)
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
