package gang

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// After the store has gone back to an older copy, members run that no record has. This file
// recovers those strays: it puts them into the record as they are, on the nodes where they run.

// GaveUp reports whether the record shows that a member was meant to be gone. Without that proof,
// a stray is never stopped. podUID is set for an adopted member, which is known by that alone.
func (r *Record) GaveUp(attempt, rank int, podUID string) bool {
	cancelled := r.State == events.StateCancelled && r.Reason == events.ReasonCancelled
	if podUID != "" {
		return r.anyMember(func(m *Member) bool {
			return m.Pod.UID == podUID && m.State.Ended() && (cancelled || m.Reason == events.ReasonLeaseExpired)
		})
	}
	if cancelled || attempt < r.Attempt {
		return true
	}
	if attempt > r.Attempt || !r.hasRank(rank) {
		return false
	}
	// A record from before its cluster was prepared may have ended members that went on to start.
	m := &r.Members[rank]
	return m.State.Ended() && (slices.Contains(r.Prepared, m.Cluster) || m.Reason == events.ReasonLeaseExpired)
}

// LivePodUIDs returns the set of the UIDs of the members that have not ended.
func (r *Record) LivePodUIDs() map[string]bool {
	uids := make(map[string]bool, len(r.Members))
	for rank := range r.Members {
		if m := &r.Members[rank]; m.live() {
			uids[m.Pod.UID] = true
		}
	}
	return uids
}

// recoverAttempt makes the workload's strays the members of an adopted gang that holds no room.
func (in Roster) recoverAttempt(s *step) {
	s.replaceSpec(in.Spec)
	s.Roles = slices.Clone(in.Roles)
	needed := min(len(in.Strays), s.Adoption.podsNeeded())
	members := make([]Member, len(in.Strays))
	for rank, pod := range in.Strays {
		members[rank] = strayMember(pod, s.Workload.Cluster)
		members[rank].Extra = rank >= needed
	}
	s.Adoption.Pending = existingPods(in.Pods)
	s.Adoption.Choice = nil
	s.Size = max(s.Adoption.Min, len(members)+len(s.Adoption.Pending))
	s.beginRecoveredAttempt(members, in.Domain, s.now)
	s.Needed = needed
	if len(s.Adoption.Pending) > 0 {
		s.emitJoining()
	}
}

// addStraysAsExtras adds the workload's strays to a bound gang, and reports whether any was new.
// Judging then lets them fill the gaps of the members that they replaced.
func (in Roster) addStraysAsExtras(s *step) bool {
	if len(in.Strays) == 0 || !s.FullyBound() {
		return false
	}
	known := s.LivePodUIDs()
	var extras []Member
	for _, pod := range in.Strays {
		if !known[pod.UID] {
			pod.Role = s.findOrAddRole(in.Roles[pod.Role])
			extras = append(extras, strayMember(pod, s.Workload.Cluster))
		}
	}
	if len(extras) == 0 {
		return false
	}
	ranks := s.addExtras(extras)
	s.emitMembers(ranks)
	s.judge()
	return true
}

func strayMember(pod RosterPod, cluster string) Member {
	return Member{
		Slot:   Slot{Role: pod.Role, Cluster: cluster, Node: pod.Node},
		Pod:    pod.Pod,
		Status: Status{State: events.MemberPending},
	}
}

// Resume says that a cluster runs an attempt of a submitted gang that its record has yet to start.
type Resume struct {
	Attempt int
	Cluster string
	// Nodes are by rank. The name is empty for a member whose Pod is gone.
	Nodes    []string
	Domain   string
	PlacedAt time.Time
}

// Predates reports whether the record is from before that attempt's members were started, and could go on to it.
func (r *Record) Predates(attempt int) bool {
	switch {
	case attempt < r.Attempt:
		return false
	case r.State == events.StateQueued:
		return true
	case attempt == r.Attempt:
		return r.State == events.StatePlaced
	default:
		return r.HoldsRoom() && r.Outcome != events.StateCancelled
	}
}

func (in Resume) apply(s *step) bool {
	if s.Adopted() || !s.Predates(in.Attempt) {
		return false
	}
	members, whole := in.members(&s.Record)
	if !whole {
		return false
	}
	s.Attempt = in.Attempt
	s.beginRecoveredAttempt(members, in.Domain, in.PlacedAt)
	return true
}

// members gives each rank its role. Every role has its minimum, and the ranks that are left over are
// taken to be extras of the earliest roles. whole is false if a needed member is not on this cluster.
func (in Resume) members(r *Record) (members []Member, whole bool) {
	extrasLeft := len(in.Nodes) - r.Min()
	if extrasLeft < 0 || len(in.Nodes) > r.Present() {
		return nil, false
	}
	for i, role := range r.Roles {
		extras := min(role.Count-role.Min, extrasLeft)
		extrasLeft -= extras
		for n := range role.Min + extras {
			m := Member{
				Slot:   Slot{Role: i, Cluster: in.Cluster, Node: in.Nodes[len(members)]},
				Extra:  n >= role.Min,
				Status: Status{State: events.MemberPending},
			}
			if m.Node == "" && m.needed() {
				return nil, false // it may be on another cluster
			}
			if m.Node == "" {
				m.State = events.MemberStopped
			}
			members = append(members, m)
		}
	}
	return members, true
}

// beginRecoveredAttempt records an attempt whose members are on their nodes already, all on one cluster.
// It emits the events that any start does, so that subscribers need know nothing of recovery.
func (s *step) beginRecoveredAttempt(members []Member, domain string, placedAt time.Time) {
	if s.State != events.StateQueued || s.Hold.Kind == HoldUnreadClaims {
		s.Run = Run{}
		s.enter(events.StateQueued, "", "")
		s.emit(events.Queued)
	}
	clusters := []string{members[0].Cluster}
	s.Run = Run{
		Recovered: true,
		PlacedAt:  placedAt,
		Members:   members,
		Domain:    domain,
		Clusters:  clusters,
		Prepared:  clusters,
		Bound:     clusters,
	}
	s.Generation++
	s.enter(events.StateBinding, "", "")
	placed := s.emit(events.Placed)
	placed.Message = "taken in as it runs, since the store had no record of its start"
	s.emit(events.Bound)
	ranks := make([]int, len(members))
	for rank := range ranks {
		ranks[rank] = rank
	}
	s.emitMembers(ranks)
}
