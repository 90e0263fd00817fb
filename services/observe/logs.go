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

// logs reads members' output from the cluster, and that of Pods which are gone from the store.
func (o *observer) logs(ctx context.Context, _ string, r query.ClusterLogsRequest) ([]query.LogChunk, error) {
	a := cluster.Attempt{Ref: gang.Ref{Queue: r.Queue, ID: r.ID}, Number: r.Attempt}
	chunks, err := o.cluster.Logs(ctx, a, r.LogCursor, r.Limit)
	if err != nil || o.shared == nil {
		return chunks, err
	}
	tails, err := o.kept.of(ctx, a)
	if err != nil {
		return nil, err
	}
	onCluster, left := o.shared.HasLogs(a), r.Limit
	for _, chunk := range chunks {
		onCluster[chunk.Rank] = true
		left -= len(chunk.Data) + query.LogChunkOverhead
	}
	for _, rank := range slices.Sorted(maps.Keys(tails)) {
		if left <= 0 {
			break
		}
		if onCluster[rank] || r.Rank != nil && *r.Rank != rank {
			continue
		}
		if chunk := chunkOf(tails[rank], r.Offsets[rank], left); len(chunk.Data) > 0 {
			chunks = append(chunks, chunk)
			left -= len(chunk.Data) + query.LogChunkOverhead
		}
	}
	return chunks, nil
}

const cutNotice = "[muster: only the end of this output was kept]\n"

// chunkOf is what follows an offset, up to about limit bytes.
func chunkOf(tail logs.Tail, offset int64, limit int) query.LogChunk {
	offset = max(offset, 0)
	rest := tail.Data[min(max(offset-tail.Start, 0), int64(len(tail.Data))):]
	chunk := query.LogChunk{Rank: tail.Rank, Data: rest[:min(len(rest), limit)]}
	if offset < tail.Start {
		chunk.Data = append([]byte(cutNotice), chunk.Data...)
		chunk.Skip = tail.Start - offset - int64(len(cutNotice))
	}
	return chunk
}

// keptLogs remembers the last few attempts that were asked about, since each page needs all their tails.
type keptLogs struct {
	bus      *bus.Bus
	mu       sync.Mutex
	attempts *lru.Cache
}

func newKeptLogs(b *bus.Bus) *keptLogs { return &keptLogs{bus: b, attempts: lru.New(pagers)} }

func (k *keptLogs) of(ctx context.Context, a cluster.Attempt) (map[int]logs.Tail, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	known, _ := k.attempts.Get(a)
	kept, _ := known.(logs.Kept)
	err := logs.Read(ctx, k.bus, a.Ref, a.Number, &kept)
	k.attempts.Add(a, kept)
	return maps.Clone(kept.ByRank), err
}
