package observe

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/logs"
)

// logReader answers [query.ClusterLogs]. It reads members' output from the cluster, and
// the output of members that the cluster no longer has from the store.
type logReader struct {
	cluster cluster.Cluster
	bus     *bus.Bus

	mu sync.Mutex
	// kept has a logs.Kept for each of the last few attempts that were asked about, since every page needs all their tails.
	kept *lru.Cache
}

func newLogReader(c cluster.Cluster, b *bus.Bus) *logReader {
	return &logReader{cluster: c, bus: b, kept: lru.New(concurrentAskers)}
}

func (l *logReader) read(ctx context.Context, _ string, request query.ClusterLogsRequest) ([]query.LogChunk, error) {
	a := cluster.Attempt{Ref: gang.Ref{Queue: request.Queue, ID: request.ID}, Number: request.Attempt}
	chunks, err := l.cluster.Logs(ctx, a, request.LogCursor, request.Limit)
	if err != nil {
		return chunks, err
	}
	keeper, ok := l.cluster.(cluster.LogKeeper)
	if !ok {
		return chunks, nil
	}
	tails, err := l.keptTails(ctx, a)
	if err != nil {
		return nil, err
	}
	// The cluster's own output is whole, so it goes before a kept tail.
	for rank, onCluster := range keeper.HasLogs(a) {
		if onCluster {
			delete(tails, rank)
		}
	}
	bytesLeft := request.Limit
	for _, chunk := range chunks {
		delete(tails, chunk.Rank)
		bytesLeft -= len(chunk.Data) + query.LogChunkOverhead
	}
	return append(chunks, chunksOfTails(tails, request.LogCursor, bytesLeft)...), nil
}

// keptTails returns a map that is the caller's own.
func (l *logReader) keptTails(ctx context.Context, a cluster.Attempt) (map[int]logs.Tail, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cached, _ := l.kept.Get(a)
	kept, _ := cached.(logs.Kept)
	err := logs.Read(ctx, l.bus, a.Ref, a.Number, &kept)
	l.kept.Add(a, kept)
	return maps.Clone(kept.ByRank), err
}

// chunksOfTails returns what follows the cursor in each tail, in rank order, up to about limit bytes in all.
func chunksOfTails(tails map[int]logs.Tail, cursor query.LogCursor, limit int) []query.LogChunk {
	var chunks []query.LogChunk
	for _, rank := range slices.Sorted(maps.Keys(tails)) {
		if limit <= 0 {
			break
		}
		if cursor.Rank != nil && *cursor.Rank != rank {
			continue
		}
		chunk := chunkOf(tails[rank], cursor.Offsets[rank], limit)
		if len(chunk.Data) > 0 {
			chunks = append(chunks, chunk)
			limit -= len(chunk.Data) + query.LogChunkOverhead
		}
	}
	return chunks
}

const cutNotice = "[muster: only the end of this output was kept]\n"

// chunkOf returns what follows an offset in the whole output, up to about limit bytes. If the tail
// begins after the offset, the chunk begins with cutNotice, and its Skip moves the reader past what is missing.
func chunkOf(tail logs.Tail, offset int64, limit int) query.LogChunk {
	offset = max(offset, 0)
	from := min(max(offset-tail.Start, 0), int64(len(tail.Data)))
	unread := tail.Data[from:]
	chunk := query.LogChunk{Rank: tail.Rank, Data: unread[:min(len(unread), limit)]}
	if offset < tail.Start {
		chunk.Data = append([]byte(cutNotice), chunk.Data...)
		chunk.Skip = tail.Start - offset - int64(len(cutNotice))
	}
	return chunk
}
