package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// minLogChunk is the least that is read of one member's log, however many members share the limit.
const minLogChunk = 4096

// Logs reads the members' logs from the cursor on. It shares the limit out among the members,
// so that a member that writes much cannot crowd out the others.
func (c *Cluster) Logs(_ context.Context, a cluster.Attempt, from query.LogCursor, limit int) ([]query.LogChunk, error) {
	ranks, err := c.dir.ranks(a)
	if err != nil {
		return nil, err
	}
	if from.Rank != nil {
		ranks = slices.DeleteFunc(ranks, func(rank int) bool { return rank != *from.Rank })
	}
	var chunks []query.LogChunk
	remaining := limit
	for i, rank := range ranks {
		if remaining <= 0 {
			break
		}
		share := max(remaining/(len(ranks)-i), minLogChunk)
		data, err := c.dir.member(a, rank).readLog(from.Offsets[rank], share)
		if err != nil {
			return nil, err
		}
		if len(data) > 0 {
			chunks = append(chunks, query.LogChunk{Rank: rank, Data: data})
			remaining -= len(data) + query.LogChunkOverhead
		}
	}
	return chunks, nil
}

func (m memberDir) readLog(offset int64, limit int) ([]byte, error) {
	file, err := os.Open(m.path(logFile))
	if err != nil {
		return nil, ignore(err, fs.ErrNotExist)
	}
	data, err := io.ReadAll(io.NewSectionReader(file, max(offset, 0), int64(limit)))
	return data, errors.Join(err, file.Close())
}
