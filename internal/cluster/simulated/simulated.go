// Package simulated is a cluster whose members only pretend to run.
//
// Its record of what ran is a bucket of its own, with a value for each attempt:
// when each member started, for how long, and when it was told to stop. A
// member's state follows from that and the clock, so no process has to be up
// for it to run or end.
package simulated

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

const bucket = "MUSTER_SIMULATED"

func prefix(cluster string) string { return "ran." + cluster + "." }

// Cluster is a simulated cluster.
type Cluster struct {
	name, prefix string
	keep         time.Duration
	nodes        []model.Node
	ran          *kv.Bucket
	trimmer      *bus.Trimmer
	liveGangs    LiveGangs
}

// LiveGangs lists the gangs whose attempts must be kept.
type LiveGangs func(context.Context) (map[gang.Ref]bool, error)

// Open returns the named cluster.
func Open(ctx context.Context, b *bus.Bus, name string, settings *config.Simulated, live LiveGangs) (*Cluster, error) {
	ran, err := kv.Open(ctx, b, bucket, 4, 0)
	c := &Cluster{name: name, prefix: prefix(name), keep: settings.KeepFinished, nodes: cluster.VirtualNodes(settings.Nodes), ran: ran, liveGangs: live}
	c.trimmer = &bus.Trimmer{Bus: b, Stream: ran.Stream(), High: 0.7, Low: 0.6, Trim: c.trim}
	return c, err
}

// attempt holds members by rank.
type attempt map[int]member

type member struct {
	Node      string    `json:"node,omitempty"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	// End is how the member ends or ended, and when.
	End gang.Status `json:"end"`
}

func (a attempt) lastEnd() (last time.Time) {
	for _, m := range a {
		if m.End.EndedAt.After(last) {
			last = m.End.EndedAt
		}
	}
	return last
}

// Prepare has nothing to do.
func (*Cluster) Prepare(context.Context, cluster.Attempt, []cluster.Member) (gang.Leader, error) {
	return gang.Leader{}, nil
}

// Start notes when each member will end.
func (c *Cluster) Start(ctx context.Context, a cluster.Attempt, members []cluster.Member) error {
	fits, err := c.trimmer.Fits(ctx, startBelow)
	if err != nil {
		return err
	}
	if !fits {
		return fmt.Errorf("%s: %w", c.ran.Stream(), bus.ErrFull)
	}
	// The attempt is nearly always new, and the write shows if it is not.
	return update(ctx, c.ran, c.prefix+a.String(), c.keep, true, func(ran attempt, now time.Time) (changed bool) {
		for _, m := range members {
			if _, known := ran[m.Rank]; !known {
				ran[m.Rank], changed = member{Node: m.Node, StartedAt: now, End: fate(m, now)}, true
			}
		}
		return changed
	})
}

func fate(m cluster.Member, start time.Time) gang.Status {
	// Validation has checked both; one that is absent is zero.
	duration, _ := time.ParseDuration(strings.TrimSpace(m.Template.Annotations[model.AnnotationSimulatedDuration]))
	code, _ := strconv.Atoi(strings.TrimSpace(m.Template.Annotations[model.AnnotationSimulatedExitCode]))
	end := gang.Status{State: events.MemberFailed, Started: true, ExitCode: &code, EndedAt: start.Add(duration)}
	if m.TimeLimit > 0 && m.TimeLimit < duration {
		end.ExitCode, end.Reason, end.EndedAt = nil, events.ReasonTimeLimitExceeded, start.Add(m.TimeLimit)
	} else if code == 0 {
		end.State = events.MemberSucceeded
	}
	return end
}

// Stop ends members at once.
func (c *Cluster) Stop(ctx context.Context, a cluster.Attempt, members []cluster.Handle) ([]int, error) {
	return nil, update(ctx, c.ran, c.prefix+a.String(), c.keep, false, func(ran attempt, now time.Time) (changed bool) {
		for _, h := range members {
			if m, started := ran[h.Rank]; !started || m.End.EndedAt.After(now) {
				m.End = gang.Status{State: events.MemberStopped, Started: started, EndedAt: now}
				ran[h.Rank], changed = m, true
			}
		}
		return changed
	})
}

// update has the value expire once its last member has been ended for keep.
func update(ctx context.Context, bucket *kv.Bucket, key string, keep time.Duration, isNew bool, change func(attempt, time.Time) bool) error {
	for ; ; isNew = false {
		var ran attempt
		var version kv.Version
		var err error
		if !isNew {
			ran, version, err = kv.Find[attempt](ctx, bucket, key)
		}
		if ran == nil {
			ran = attempt{}
		}
		if err != nil || !change(ran, time.Now().UTC()) {
			return err
		}
		ttl := min(max(time.Until(ran.lastEnd()), 0), 10*365*24*time.Hour) + keep
		_, err = bucket.Put(ctx, key, ran, version, ttl.Truncate(time.Second)+time.Second)
		if !errors.Is(err, kv.ErrConflict) {
			return err
		}
	}
}

// Alive lists the members that are still to end.
func (c *Cluster) Alive(ctx context.Context) (map[cluster.Attempt][]cluster.Handle, error) {
	alive := map[cluster.Attempt][]cluster.Handle{}
	return alive, kv.Scan(ctx, c.ran, c.prefix+">", func(key string, ran attempt) error {
		a, ok := c.attempt(key)
		delete(alive, a) // a scan may come to a key twice
		for rank, m := range ran {
			if ok && m.End.EndedAt.After(time.Now()) {
				alive[a] = append(alive[a], cluster.Handle{Rank: rank, Node: m.Node})
			}
		}
		return nil
	})
}

func (c *Cluster) attempt(key string) (cluster.Attempt, bool) {
	return cluster.ParseAttempt(strings.TrimPrefix(key, c.prefix))
}

// Observe gives each member's state at this moment.
func (c *Cluster) Observe(ctx context.Context, a cluster.Attempt, _ []cluster.Handle) (map[int]gang.Status, error) {
	ran, _, err := kv.Find[attempt](ctx, c.ran, c.prefix+a.String())
	now, members := time.Now(), make(map[int]gang.Status, len(ran))
	for rank, m := range ran {
		if m.End.EndedAt.After(now) {
			m.End = gang.Status{State: events.MemberRunning, Started: true}
		}
		m.End.StartedAt = m.StartedAt
		members[rank] = m.End
	}
	return members, err
}

// Watch calls changed whenever members have ended, or are due to. Their start is no news, since
// the bound event follows.
func (c *Cluster) Watch(ctx context.Context, changed func(cluster.Attempt)) error {
	return kv.Watch(ctx, c.ran, c.prefix+">", func(key string, ran attempt) error {
		a, ok := c.attempt(key)
		if !ok {
			return nil
		}
		ends, ended := map[int64]bool{}, false
		for _, m := range ran {
			if wait, end := time.Until(m.End.EndedAt), m.End.EndedAt.UnixNano(); wait <= 0 {
				ended = true
			} else if !ends[end] {
				ends[end] = true
				time.AfterFunc(wait+time.Millisecond, func() { changed(a) })
			}
		}
		if ended {
			changed(a)
		}
		return nil
	})
}

// Logs gives nothing: simulated members are silent.
func (*Cluster) Logs(context.Context, cluster.Attempt, query.LogCursor, int) ([]query.LogChunk, error) {
	return nil, nil
}
