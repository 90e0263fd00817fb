package gang

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
)

// noRank is the rank of no member.
const noRank = -1

// Slot is a member's place: its role, as an index into the gang's roles, and its node.
type Slot struct {
	Role    int    `json:"role,omitempty"`
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
}

// Member is a slot and what has become of it.
type Member struct {
	Slot
	// Extra marks a member beyond the minimum, which the gang can do without. The other members are needed.
	Extra bool `json:"extra,omitempty"`
	// Preempted marks an extra that must stop while the gang goes on.
	Preempted bool `json:"preempted,omitempty"`
	// Pod is set in an adopted gang.
	Pod Pod `json:"pod,omitzero"`
	// Released marks a gap whose room is no longer kept for a replacement.
	Released bool `json:"released,omitempty"`
	// Expected marks a member that was a gap from the start: its controller makes its Pod only once others are bound.
	Expected bool `json:"expected,omitempty"`
	// JoinedAt is when the member was given its slot, if it was a joiner.
	JoinedAt time.Time `json:"joinedAt,omitzero"`
	Status
}

// Status is what a cluster knows of a member.
type Status struct {
	State events.MemberState `json:"state"`
	// Started is false for a member that has not run, or that ended before it could.
	Started bool `json:"started,omitempty"`
	// Leaving marks an adopted Pod that is being deleted.
	Leaving  bool          `json:"leaving,omitempty"`
	ExitCode *int          `json:"exitCode,omitempty"`
	Reason   events.Reason `json:"reason,omitempty"`
	Message  string        `json:"message,omitempty"`
	// StartedAt and EndedAt are the member's own times, not the times at which Muster heard of them.
	StartedAt time.Time `json:"startedAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
}

// Stuck reports whether the member cannot start, because of a bad image for example, and will not end until it is stopped.
func (s Status) Stuck() bool { return s.State == events.MemberPending && s.Reason != "" }

// AdvancedBy reports whether a status takes the member forward. A member never goes
// back, so a late report is harmless.
func (m *Member) AdvancedBy(status Status) bool {
	if m.State.Ended() || status.State == "" {
		return false
	}
	if status.State == m.State {
		beganLeaving := status.Leaving && !m.Leaving
		gainedReason := status.Reason != "" && m.Reason == ""
		return beganLeaving || gainedReason
	}
	goesBack := m.State == events.MemberRunning && status.State == events.MemberPending
	return !goesBack
}

func (m *Member) needed() bool { return !m.Extra }

// live reports whether the member has not ended.
func (m *Member) live() bool { return !m.State.Ended() }

// staying reports whether the member is live, and is not on its way out.
func (m *Member) staying() bool { return m.live() && !m.Leaving && !m.Preempted }

// isGap reports whether the gang needs this member, and has lost it or is losing it.
func (m *Member) isGap() bool {
	return m.needed() && !m.staying() && m.State != events.MemberSucceeded
}

// isKeptGap reports whether the member is a gap whose room is still kept for a replacement.
func (m *Member) isKeptGap() bool { return m.isGap() && !m.Released }

// endedWithoutSuccess reports whether the gang needs this member, and it has failed or been stopped.
func (m *Member) endedWithoutSuccess() bool {
	return m.needed() && m.State.Ended() && m.State != events.MemberSucceeded
}

// vanished reports whether the member went with its node or cluster, and left no exit status.
func (m *Member) vanished() bool {
	return m.Reason == events.ReasonMemberLost || m.Reason == events.ReasonLeaseExpired
}

func (r *Record) hasRank(rank int) bool { return rank >= 0 && rank < len(r.Members) }

func (r *Record) anyMember(matches func(*Member) bool) bool {
	for rank := range r.Members {
		if matches(&r.Members[rank]) {
			return true
		}
	}
	return false
}

func (r *Record) countMembers(matches func(*Member) bool) int {
	count := 0
	for rank := range r.Members {
		if matches(&r.Members[rank]) {
			count++
		}
	}
	return count
}

func (r *Record) allEnded() bool { return !r.anyMember((*Member).live) }

// firstToEnd is the rank of the matching member with the earliest EndedAt, or noRank.
// Members that have not ended have the zero time, so they come first, in rank order.
func (r *Record) firstToEnd(matches func(*Member) bool) int {
	first := noRank
	for rank := range r.Members {
		m := &r.Members[rank]
		if !matches(m) {
			continue
		}
		if first == noRank || m.EndedAt.Before(r.Members[first].EndedAt) {
			first = rank
		}
	}
	return first
}

// Describe returns the public view of the member with the given rank.
func (r *Record) Describe(rank int) events.Member {
	m := &r.Members[rank]
	state := m.State
	podMayStillCome := m.Expected && m.isKeptGap() && r.HoldsRoom() && r.State != events.StateStopping
	if podMayStillCome {
		state = events.MemberPending
	}
	return events.Member{
		Rank:     rank,
		Role:     r.Roles[m.Role].Name,
		JobID:    ids.Job(r.ID, rank),
		State:    state,
		Cluster:  m.Cluster,
		Node:     m.Node,
		Pod:      m.Pod.Name,
		Leaving:  m.Leaving && !state.Ended(),
		ExitCode: m.ExitCode,
		Reason:   m.Reason,
		Message:  m.Message,
	}
}

// memberName names a member in a message, as in "rank 2 (worker) on a-1".
func (r *Record) memberName(rank int) string {
	m := &r.Members[rank]
	return fmt.Sprintf("rank %d (%s) on %s", rank, cmp.Or(m.Pod.Name, r.Roles[m.Role].Name), m.Node)
}

// failureMessage says how a member ended.
func (r *Record) failureMessage(rank int) string {
	m := &r.Members[rank]
	var how string
	switch {
	case m.vanished():
		how = "is lost"
	case !m.Started:
		how = "could not start"
	case m.ExitCode != nil:
		how = fmt.Sprintf("exited with code %d", *m.ExitCode)
	default:
		how = string(m.State)
	}
	message := r.memberName(rank) + " " + how
	if m.Message != "" {
		message += ": " + m.Message
	}
	return message
}
