package gang

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// When the store goes back to an older copy, members run that no record holds. These
// strays are taken in as they are, on the nodes where they run.

// GaveUp reports whether the record shows that the member was meant to be gone. Without
// that, a member that lives on is no reason to stop it. pod is an adopted member's UID.
func (r *Record) GaveUp(attempt, rank int, pod string) bool {
	cancelled := r.State == events.StateCancelled && r.Reason == events.ReasonCancelled
	switch {
	case pod != "":
		return slices.ContainsFunc(r.Members, func(m Member) bool {
			return m.Pod.UID == pod && m.State.Ended() && (cancelled || m.Reason == events.ReasonLeaseExpired)
		})
	case cancelled || attempt < r.Attempt:
		return true
	case attempt > r.Attempt || rank < 0 || rank >= len(r.Members):
		return false
	}
	m := &r.Members[rank]
	return m.State.Ended() && (slices.Contains(r.Prepared, m.Cluster) || m.Reason == events.ReasonLeaseExpired)
}

// resume makes a gang that holds no room the gang of its workload's strays.
func (in Roster) resume(s *step) {
	s.takeSpec(in.Spec)
	s.Roles = slices.Clone(in.Roles)
	needed := min(len(in.Strays), in.needed())
	var members []Member
	for rank, pod := range in.Strays {
		members = append(members, strayMember(pod, s.Workload.Cluster, rank >= needed))
	}
	s.Adoption.Pending = slices.DeleteFunc(slices.Clone(in.Pods), RosterPod.expected)
	s.Size = max(in.Min, len(members)+len(s.Adoption.Pending))
	s.takeIn(members, in.Domain, s.now)
	s.Needed = needed
	if len(s.Adoption.Pending) > 0 {
		s.tellJoiners()
	}
}

// seatStrays adds them to a gang that has started, as extras, which stand in for members that are gone.
func (in Roster) seatStrays(s *step) bool {
	if len(in.Strays) == 0 || !s.FullyBound() {
		return false
	}
	held := s.HeldPods()
	var extras []Member
	for _, pod := range in.Strays {
		if !held[pod.UID] {
			pod.Role = s.roleLike(in.Roles[pod.Role])
			extras = append(extras, strayMember(pod, s.Workload.Cluster, true))
		}
	}
	if len(extras) == 0 {
		return false
	}
	s.tellMembers(s.addExtras(extras))
	s.judge()
	return true
}

// HeldPods has the UIDs of the members that have not ended.
func (r *Record) HeldPods() map[string]bool {
	held := make(map[string]bool, len(r.Members))
	for i := range r.Members {
		if m := &r.Members[i]; !m.State.Ended() {
			held[m.Pod.UID] = true
		}
	}
	return held
}

func strayMember(pod RosterPod, cluster string, extra bool) Member {
	return Member{Slot: Slot{Role: pod.Role, Cluster: cluster, Node: pod.Node}, Extra: extra, Pod: pod.Pod, Status: Status{State: events.MemberPending}}
}

// Resume says that a cluster runs an attempt of a submitted gang that its record has yet to start.
type Resume struct {
	Attempt int
	Cluster string
	// Nodes are by rank, and empty for a member whose Pod is gone.
	Nodes    []string
	Domain   string
	PlacedAt time.Time
}

// Predates reports whether the record is from before the attempt began to start.
func (r *Record) Predates(attempt int) bool {
	if attempt == r.Attempt {
		return r.State == events.StateQueued || r.State == events.StatePlaced
	}
	return attempt > r.Attempt && (r.State == events.StateQueued || r.HoldsRoom() && r.Outcome != events.StateCancelled)
}

func (in Resume) apply(s *step) bool {
	extras := len(in.Nodes) - s.Min()
	if s.Adopted() || !s.Predates(in.Attempt) || extras < 0 || len(in.Nodes) > s.Present() {
		return false
	}
	var members []Member
	for i, role := range s.Roles {
		count := min(role.Count, role.Min+extras)
		extras -= count - role.Min
		for n := range count {
			m := Member{Slot: Slot{Role: i, Cluster: in.Cluster, Node: in.Nodes[len(members)]}, Extra: n >= role.Min, Status: Status{State: events.MemberPending}}
			if m.Node == "" && !m.Extra {
				return false // it may be on another cluster
			}
			if m.Node == "" {
				m.State = events.MemberStopped
			}
			members = append(members, m)
		}
	}
	s.Attempt = in.Attempt
	s.takeIn(members, in.Domain, in.PlacedAt)
	return true
}

// takeIn begins an attempt whose members are on their nodes already, all on one cluster.
func (s *step) takeIn(members []Member, domain string, placedAt time.Time) {
	const message = "taken in as it runs, since the store had no record of its start"
	if s.State != events.StateQueued {
		s.Run = Run{}
		s.enter(events.StateQueued, 0, "", "")
		s.emit(events.Queued)
	}
	clusters := []string{members[0].Cluster}
	s.Run = Run{Recovered: true, PlacedAt: placedAt, Members: members, Domain: domain, Clusters: clusters, Prepared: clusters, Bound: clusters}
	s.Generation++
	s.enter(events.StateBinding, 0, "", "")
	s.emit(events.Placed).Message = message
	s.emit(events.Bound)
	ranks := make([]int, len(members))
	for rank := range ranks {
		ranks[rank] = rank
	}
	s.tellMembers(ranks)
}
