package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	// poll is how often the shim, the runner and the watcher look at the folder.
	// File notifications do not cross every kind of container volume.
	poll = 50 * time.Millisecond
	// A shim that is killed rings no bell, so the locks are tried this often.
	probeEvery = 20 * poll
)

// Observe reads each member's folder.
func (c *Cluster) Observe(_ context.Context, a cluster.Attempt, _ []cluster.Handle) (map[int]gang.Status, error) {
	members, err := c.members(a)
	statuses := make(map[int]gang.Status, len(members))
	for rank, m := range members {
		statuses[rank] = m.Status
	}
	return statuses, err
}

func (c *Cluster) members(a cluster.Attempt) (map[int]status, error) {
	ranks, err := c.home.ranks(a)
	members := make(map[int]status, len(ranks))
	for _, rank := range ranks {
		members[rank], err = c.home.member(a, rank).observe()
		if err != nil {
			return nil, err
		}
	}
	return members, err
}

// Alive looks only at the attempts that have a bell.
func (c *Cluster) Alive(context.Context) (map[cluster.Attempt][]cluster.Handle, error) {
	active, err := c.active()
	alive := map[cluster.Attempt][]cluster.Handle{}
	for _, a := range active {
		members, err := c.members(a)
		if err != nil {
			return nil, err
		}
		for rank, m := range members {
			if m.State.Ended() {
				continue
			}
			node := m.Node
			if node == "" {
				node = c.home.member(a, rank).unreportedNode()
			}
			alive[a] = append(alive[a], cluster.Handle{Rank: rank, Node: node})
		}
	}
	return alive, err
}

// unreportedNode is that of a member with no status. It may be running, if the disk is full.
// One that no shim has taken has no node.
func (f folder) unreportedNode() string {
	var p process
	if by, _ := f.claimant(); by == claimedByShim {
		_ = f.read("process.json", &p) // without that, it cannot be running
	}
	return p.Node
}

// active lists the attempts that have a bell.
func (c *Cluster) active() (active []cluster.Attempt, err error) {
	entries, err := os.ReadDir(c.home.path("active"))
	for _, entry := range entries {
		if a, ok := cluster.ParseAttempt(entry.Name()); ok {
			active = append(active, a)
		}
	}
	return active, err
}

// Watch follows the bells, and takes down those of attempts that have ended.
func (c *Cluster) Watch(ctx context.Context, changed func(cluster.Attempt)) error {
	tick := time.NewTicker(poll)
	defer tick.Stop()
	var rung map[cluster.Attempt]int64
	for probed := time.Now(); ; {
		active, err := c.active()
		if err != nil {
			return err
		}
		before, probe := rung, time.Since(probed) >= probeEvery
		rung = map[cluster.Attempt]int64{}
		if probe {
			probed = time.Now()
		}
		for _, a := range active {
			if info, err := os.Stat(c.home.path("active", a.String())); err == nil {
				rung[a] = info.Size()
			}
			if rung[a] != before[a] || probe && c.probe(a) {
				changed(a)
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
	}
}

// probe reports whether a quiet attempt is worth a look: it has lost a member,
// or has ended and so loses its bell.
func (c *Cluster) probe(a cluster.Attempt) bool {
	members, err := c.members(a)
	lost, ended := false, err == nil
	for _, m := range members {
		lost, ended = lost || m.Reason == events.ReasonMemberLost, ended && m.State.Ended()
	}
	if ended {
		// Logs are kept from now, however long ago the members ended.
		_ = os.Chtimes(c.home.path("gangs", a.String()), time.Time{}, time.Now())
		_ = os.Remove(c.home.path("active", a.String())) // or at the next probe
	}
	return lost || ended
}

// Logs reads the members' files from the cursor on, sharing the limit out so
// that a loud member cannot hide the others.
func (c *Cluster) Logs(_ context.Context, a cluster.Attempt, from query.LogCursor, limit int) (chunks []query.LogChunk, err error) {
	ranks, err := c.home.ranks(a)
	if from.Rank != nil {
		ranks = slices.DeleteFunc(ranks, func(rank int) bool { return rank != *from.Rank })
	}
	slices.Sort(ranks)
	for i, rank := range ranks {
		if limit <= 0 {
			break
		}
		data, err := c.home.member(a, rank).readLog(from.Offsets[rank], max(limit/(len(ranks)-i), 4096))
		if err != nil {
			return nil, err
		}
		if len(data) > 0 {
			chunks, limit = append(chunks, query.LogChunk{Rank: rank, Data: data}), limit-len(data)-query.LogChunkOverhead
		}
	}
	return chunks, err
}

func (f folder) readLog(offset int64, limit int) ([]byte, error) {
	file, err := os.Open(f.path("log"))
	if err != nil {
		return nil, ignore(err, fs.ErrNotExist)
	}
	data, err := io.ReadAll(io.NewSectionReader(file, max(offset, 0), int64(limit)))
	return data, errors.Join(err, file.Close())
}
