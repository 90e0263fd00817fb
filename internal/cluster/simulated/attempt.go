package simulated

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// maxTimeToEnd caps the part of an attempt's time to live that comes from its members' durations.
const maxTimeToEnd = 10 * 365 * 24 * time.Hour

// attempt is the stored value of one attempt: its members, by rank.
type attempt map[int]member

type member struct {
	Node      string    `json:"node,omitempty"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	// End is the member's final status. While the member runs, End.EndedAt is in the future.
	End gang.Status `json:"end"`
}

func (m member) endsAfter(t time.Time) bool { return m.End.EndedAt.After(t) }

func (m member) statusAt(now time.Time) gang.Status {
	status := m.End
	if m.endsAfter(now) {
		status = gang.Status{State: events.MemberRunning, Started: true}
	}
	status.StartedAt = m.StartedAt
	return status
}

// start adds the members that were never started or stopped, and reports whether there were any.
func (a attempt) start(members []cluster.Member, now time.Time) (changed bool) {
	for _, m := range members {
		if _, known := a[m.Rank]; !known {
			a[m.Rank] = member{Node: m.Node, StartedAt: now, End: plannedEnd(m, now)}
			changed = true
		}
	}
	return changed
}

// plannedEnd is how and when a member ends if nothing stops it, according to its annotations and its time limit.
func plannedEnd(m cluster.Member, start time.Time) gang.Status {
	// Validation has checked both annotations. An absent annotation counts as zero.
	duration, _ := time.ParseDuration(strings.TrimSpace(m.Template.Annotations[model.AnnotationSimulatedDuration]))
	exitCode, _ := strconv.Atoi(strings.TrimSpace(m.Template.Annotations[model.AnnotationSimulatedExitCode]))
	if m.TimeLimit > 0 && m.TimeLimit < duration {
		return gang.Status{State: events.MemberFailed, Started: true, Reason: events.ReasonTimeLimitExceeded, EndedAt: start.Add(m.TimeLimit)}
	}
	state := events.MemberSucceeded
	if exitCode != 0 {
		state = events.MemberFailed
	}
	return gang.Status{State: state, Started: true, ExitCode: &exitCode, EndedAt: start.Add(duration)}
}

// stop ends the members that have not ended, and reports whether there were any.
// A member that has not started is stored as stopped, so that it never starts.
func (a attempt) stop(members []cluster.Handle, now time.Time) (changed bool) {
	for _, handle := range members {
		m, started := a[handle.Rank]
		if started && !m.endsAfter(now) {
			continue
		}
		m.End = gang.Status{State: events.MemberStopped, Started: started, EndedAt: now}
		a[handle.Rank] = m
		changed = true
	}
	return changed
}

// failMembersOn ends the members that run on a lost node, and reports whether there were any.
func (a attempt) failMembersOn(node string, now time.Time) (changed bool) {
	for rank, m := range a {
		if m.Node != node || !m.endsAfter(now) {
			continue
		}
		m.End = gang.Status{
			State:   events.MemberFailed,
			Started: true,
			Reason:  events.ReasonMemberLost,
			Message: "its node was lost",
			EndedAt: now,
		}
		a[rank] = m
		changed = true
	}
	return changed
}

// lastEnd is when the last of the members ends.
func (a attempt) lastEnd() time.Time {
	var last time.Time
	for _, m := range a {
		if m.endsAfter(last) {
			last = m.End.EndedAt
		}
	}
	return last
}

// attemptPrefix begins the keys of a cluster's attempts.
func attemptPrefix(clusterName string) string { return "ran." + clusterName + "." }

func (c *Cluster) attemptKey(a cluster.Attempt) string { return attemptPrefix(c.name) + a.String() }

func (c *Cluster) parseAttemptKey(key string) (cluster.Attempt, bool) {
	return cluster.ParseAttempt(strings.TrimPrefix(key, attemptPrefix(c.name)))
}

// updateAttempt applies change to a stored attempt, or to an empty one, and tries again if another writer came first.
// Nothing is written if change returns false. It cannot use [kv.Update], because the time to live depends on the value.
func updateAttempt(ctx context.Context, bucket *kv.Bucket, key string, keep time.Duration, change func(attempt, time.Time) bool) error {
	for {
		stored, version, err := kv.Find[attempt](ctx, bucket, key)
		if err != nil {
			return err
		}
		if stored == nil {
			stored = attempt{}
		}
		changed := change(stored, time.Now().UTC())
		if !changed {
			return nil
		}
		err = putAttempt(ctx, bucket, key, stored, version, keep)
		if !errors.Is(err, kv.ErrConflict) {
			return err
		}
	}
}

// putAttempt writes an attempt if its key is still at the old version. The value expires keep after its last member's end.
func putAttempt(ctx context.Context, bucket *kv.Bucket, key string, value attempt, old kv.Version, keep time.Duration) error {
	timeToEnd := min(max(time.Until(value.lastEnd()), 0), maxTimeToEnd)
	ttl := (timeToEnd + keep).Truncate(time.Second) + time.Second // NATS takes whole seconds
	_, err := bucket.Put(ctx, key, value, old, ttl)
	return err
}
