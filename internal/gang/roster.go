package gang

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-scheduler/muster/events"
)

// Pod is a Pod that Muster did not create.
type Pod struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
	// Index is what a replacement shares with the Pod that it replaces, if anything.
	Index string `json:"index,omitempty"`
}

// Candidate is a Pod that could be bound, with its role, by index. One with no UID
// is expected: its controller makes it only once others are bound.
type Candidate struct {
	Pod
	Role int `json:"role,omitempty"`
}

func (c Candidate) expected() bool { return c.UID == "" }

// Phase is how a workload stands, by its own account.
type Phase string

// The phases. A workload that does not say whether more Pods will come has none.
const (
	PhaseOpen      Phase = "open" // it goes on making Pods until it says otherwise
	PhaseSucceeded Phase = "succeeded"
	PhaseFailed    Phase = "failed"
	PhaseWithdrawn Phase = "withdrawn" // deleted, suspended, or no longer valid
)

// Over reports whether the workload wants no more Pods bound.
func (p Phase) Over() bool { return p != "" && p != PhaseOpen }

// Demand is what a workload asks for now.
type Demand struct {
	// Min is how many Pods must start together. Done is how many of those the gang
	// is not to expect: their work is over, or they run outside it.
	Min  int `json:"min"`
	Done int `json:"done,omitempty"`
	// Obstacle says what keeps the gang from being complete, other than the count.
	Obstacle string `json:"obstacle,omitempty"`
	// Remark is added to the count while Pods are missing: that some are gated, say.
	Remark string `json:"remark,omitempty"`
	Phase  Phase  `json:"phase,omitempty"`
	// Cause puts a phase that is over into words.
	Cause string `json:"cause,omitempty"`
	// Recurs says that if this workload goes, another of its name will follow, as for a
	// group that its LeaderWorkerSet still wants.
	Recurs bool `json:"recurs,omitempty"`
}

func (d Demand) needed() int { return max(1, d.Min-d.Done) }

// Adoption is the part of a record that follows a workload, whose own controller
// makes the Pods.
type Adoption struct {
	Demand
	// Pending are the Pods that have no slot, the needed ones first.
	Pending []Candidate `json:"pending,omitempty"`
	// Seq is that of the last roster.
	Seq uint64 `json:"seq"`
	// WaitingSince is when this attempt began to wait.
	WaitingSince time.Time `json:"waitingSince"`
}

// Roster is a workload as its cluster has it now. The first one creates the gang.
// It is the whole picture and no change, so one that is lost or late does no harm.
type Roster struct {
	// ID, Arrival and Seq are for assemble to fill in. A roster with a lower Seq
	// than the last is stale.
	ID      string `json:"-"`
	Arrival uint64 `json:"-"`
	Seq     uint64 `json:"-"`

	// Spec has a Workload, and no Size.
	Spec Spec `json:"spec"`
	// Roles have no Count, Min or Template.
	Roles []Role `json:"roles,omitempty"`
	// Pods are unbound, ungated and not being deleted. They are in the order of
	// ranks, and those that the gang most needs come first.
	Pods []Candidate `json:"pods,omitempty"`
	Demand
}

// Forms reports whether the workload should have a gang.
func (in Roster) Forms() bool { return len(in.Pods) > 0 && !in.Phase.Over() }

func (in Roster) apply(s *step) bool {
	switch {
	case s.State == "" && in.Forms():
		s.ID, s.Spec, s.Attempt, s.SubmittedAt, s.Arrivals = in.ID, in.Spec, 1, s.now, []uint64{in.Arrival}
		s.Adoption.WaitingSince = s.now
	case !s.Adopted() || in.Seq < s.Adoption.Seq:
		return false
	}
	before := s.Record
	in.Min = cmp.Or(in.Min, s.Adoption.Min) // a workload that is gone has none
	s.Adoption.Seq, s.Adoption.Demand = in.Seq, in.Demand
	if s.HoldsRoom() {
		return in.applyPlaced(s, &before)
	}
	if in.Phase.Over() || len(in.Pods) == 0 && in.Phase != PhaseOpen {
		s.endUnplaced()
		return true
	}

	in.Spec.Queue, in.Spec.Name, in.Spec.Pool, in.Spec.Size = s.Queue, s.Name, s.Pool, s.Size
	if len(in.Pods) > 0 { // the spec comes from the Pods
		s.Spec = in.Spec
	}
	s.Roles, s.Adoption.Pending = in.Roles, in.Pods
	s.countNeeded()
	if !same(s.Spec, before.Spec) || !same(s.Roles, before.Roles) {
		s.Generation++
	} else if same(s.Adoption.Pending, before.Adoption.Pending) && in.Demand == before.Adoption.Demand {
		return false
	}
	s.Size = max(in.Min, in.Done+len(in.Pods))
	stillInLine := before.InLine() && s.Generation == before.Generation && s.missing() == ""
	if !stillInLine && s.Reason != events.ReasonBackoff {
		s.lineUp()
	}
	return true
}

// countNeeded gives the roles the counts of the Pods that must start together.
// The rest join afterwards.
func (s *step) countNeeded() {
	s.Roles = slices.Clone(s.Roles)
	for i := range s.Roles {
		s.Roles[i].Count, s.Roles[i].Min = 0, 0
	}
	for _, pod := range s.Adoption.Pending[:min(len(s.Adoption.Pending), s.Adoption.needed())] {
		s.Roles[pod.Role].Count++
		s.Roles[pod.Role].Min++
	}
}

// RejoinPause is how long a Pod whose Binding was refused waits before it is a joiner again.
const RejoinPause = 2 * time.Second

// applyPlaced leaves the members, and the indexes of their roles, as they are.
func (in Roster) applyPlaced(s *step, before *Record) bool {
	seated := make(map[string]bool, len(s.Members))
	for i := range s.Members {
		m := &s.Members[i]
		seated[m.Pod.UID] = seated[m.Pod.UID] || !m.State.Ended() || s.now.Sub(m.EndedAt) < RejoinPause
	}
	roles := map[int]int{}
	s.Adoption.Pending = nil
	for _, pod := range in.Pods {
		if seated[pod.UID] || pod.expected() {
			continue
		}
		if _, known := roles[pod.Role]; !known {
			roles[pod.Role] = s.roleLike(in.Roles[pod.Role])
		}
		s.Adoption.Pending = append(s.Adoption.Pending, Candidate{Pod: pod.Pod, Role: roles[pod.Role]})
	}
	// With no Pod pending, little of the demand matters until the next attempt.
	was, gaps := before.Adoption, slices.ContainsFunc(s.Members, func(m Member) bool { return m.gap() })
	if len(s.Adoption.Pending)+len(was.Pending) == 0 && in.Min == was.Min && in.Phase == was.Phase && in.Recurs == was.Recurs && (!gaps || in.Done == was.Done) ||
		same(s.Adoption.Pending, was.Pending) && in.Demand == was.Demand {
		return false
	}
	s.Needed = min(s.Needed, in.Min)
	switch {
	case s.State == events.StateStopping:
	case !s.HandedOver():
		if in.Phase.Over() {
			s.stop(events.Stopping, events.StateCancelled, events.ReasonWithdrawn, in.Cause)
		}
	default:
		if len(in.Pods) > 0 {
			s.Reach = in.Spec.Reach
		}
		// Gaps may close below, and place must hear of that too.
		if (gaps || len(s.Adoption.Pending)+len(was.Pending) > 0) && !s.allEnded() {
			s.tellJoiners()
		}
		s.judge()
	}
	return true
}

// roleLike is the index of the role that differs from this one only in counts. It adds one if need be.
func (s *step) roleLike(role Role) int {
	for i, other := range s.Roles {
		if other.Count, other.Min = role.Count, role.Min; same(other, role) {
			return i
		}
	}
	s.Roles = append(slices.Clip(s.Roles), role)
	return len(s.Roles) - 1
}

// same takes empty for nil, since a record has been through JSON and a roster may not have.
func same[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

// missing says why an adopted gang is not complete, or is empty.
func (r *Record) missing() string {
	a := &r.Adoption
	if len(a.Pending) >= a.needed() && a.Obstacle == "" {
		return ""
	}
	present := a.Done + len(slices.DeleteFunc(slices.Clone(a.Pending), Candidate.expected))
	count := fmt.Sprintf("%d of %d Pods are present", present, max(a.Min, a.Done+1))
	return strings.Join(slices.DeleteFunc([]string{count, a.Remark, a.Obstacle}, func(part string) bool { return part == "" }), "; ")
}

// lineUp puts an adopted gang in line if it is complete, and has it wait if not.
func (s *step) lineUp() {
	s.Run = Run{} // a Slurm job that was asked for may no longer suit
	kind, timeout := events.Queued, s.ScheduleTimeout
	if missing := s.missing(); missing != "" {
		kind, timeout = events.Waiting, cmp.Or(timeout, s.AssemblyTimeout)
		s.enter(events.StateWaiting, 0, events.ReasonMembersMissing, missing)
	} else {
		s.enter(events.StateQueued, 0, "", "")
	}
	if timeout > 0 {
		s.Deadline = s.Adoption.WaitingSince.Add(timeout)
	}
	s.emit(kind).Deadline = s.Deadline
}

// endUnplaced ends a gang that holds nothing, and whose workload wants nothing.
func (s *step) endUnplaced() {
	switch a := &s.Adoption; a.Phase {
	case PhaseSucceeded:
		s.finish(events.StateSucceeded, "", "")
	case PhaseFailed:
		s.finish(events.StateFailed, events.ReasonMemberFailed, a.Cause)
	default:
		s.finish(events.StateCancelled, events.ReasonWithdrawn, cmp.Or(a.Cause, "none of its Pods is left"))
	}
}

// timeOut ends an adopted gang that has waited as long as it may.
func (s *step) timeOut() {
	reason, timeout := events.ReasonScheduleTimeout, s.ScheduleTimeout
	if timeout == 0 {
		reason, timeout = events.ReasonAssemblyTimeout, s.AssemblyTimeout
	}
	s.finish(events.StateFailed, reason, fmt.Sprintf("not placed within %s: %s", timeout, cmp.Or(s.Message, "it was in line")))
}

// giveSlots hands each member of a new placement the first pending Pod of its role.
func (s *step) giveSlots() {
	pods := slices.Clone(s.Adoption.Pending[:len(s.Members)])
	slices.SortStableFunc(pods, func(a, b Candidate) int { return cmp.Compare(a.Role, b.Role) })
	for rank, pod := range pods {
		m := &s.Members[rank]
		if m.Pod, m.Expected = pod.Pod, pod.expected(); m.Expected {
			m.Status = Status{State: events.MemberStopped, Message: "its controller has not made its Pod"}
		}
	}
	s.Adoption.Pending, s.Needed = slices.DeleteFunc(slices.Clone(s.Adoption.Pending[len(pods):]), Candidate.expected), len(pods)
}
