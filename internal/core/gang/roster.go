package gang

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Pod is a Pod that Muster did not create.
type Pod struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
	// Index is what a replacement shares with the Pod that it replaces, if anything.
	Index string `json:"index,omitempty"`
}

// RosterPod is a Pod that could be bound, with its role, by index. One with no UID
// is expected: its controller makes it only once others are bound.
type RosterPod struct {
	Pod
	Role int `json:"role,omitempty"`
	// Node is set for one of a roster's Strays.
	Node string `json:"node,omitempty"`
}

func (c RosterPod) expected() bool { return c.UID == "" }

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
	// WillBeRecreated says that if this workload goes, another of its name will follow, as for a
	// group that its LeaderWorkerSet still wants.
	WillBeRecreated bool `json:"recurs,omitempty"`
	// HasBarePod says that a bound Pod has no controller, so that nothing would make it again.
	HasBarePod bool `json:"bare,omitempty"`
}

func (d Demand) needed() int { return max(1, d.Min-d.Done) }

// Adoption is the part of a record that follows a workload, whose own controller
// makes the Pods.
type Adoption struct {
	Demand
	// Pending are the Pods that have no slot, the needed ones first.
	Pending []RosterPod `json:"pending,omitempty"`
	// Seq is that of the last roster.
	Seq uint64 `json:"seq"`
	// WaitingSince is when this attempt began to wait.
	WaitingSince time.Time `json:"waitingSince"`
	// Assembled says that the gang has been in line. TimedOut says that this attempt
	// has waited for longer than its ScheduleTimeout.
	Assembled bool `json:"assembled,omitempty"`
	TimedOut  bool `json:"timedOut,omitempty"`
	// FailedStarts is the [Record.FailedStarts] of the workload's gang before this one.
	FailedStarts int `json:"failedStarts,omitempty"`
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
	Spec model.Spec `json:"spec"`
	// Roles have no Count, Min or Template.
	Roles []model.Role `json:"roles,omitempty"`
	// Pods are unbound, ungated and not being deleted. They are in the order of
	// ranks, and those that the gang most needs come first.
	Pods []RosterPod `json:"pods,omitempty"`
	// Strays are live Pods that Muster bound, and that the gang's record did not
	// hold at StraysOf, an attempt's number. See takein.go.
	Strays   []RosterPod `json:"strays,omitempty"`
	StraysOf int         `json:"straysOf,omitempty"`
	// Domain is the value of the required topology label on the strays' nodes.
	Domain string `json:"domain,omitempty"`
	// FailedStarts is for a gang that the roster begins; see [Adoption].
	FailedStarts int `json:"failedStarts,omitempty"`
	Demand
}

// NeedsGang reports whether the workload should have a gang.
func (in Roster) NeedsGang() bool { return len(in.Pods)+len(in.Strays) > 0 && !in.Phase.Over() }

func (in Roster) apply(s *step) bool {
	switch {
	case s.State == "" && in.NeedsGang():
		s.ID, s.Spec, s.Attempt, s.SubmittedAt, s.Arrivals = in.ID, in.Spec, 1, s.now, []uint64{in.Arrival}
		s.Adoption.WaitingSince, s.Adoption.FailedStarts = s.now, in.FailedStarts
	case !s.Adopted() || in.Seq < s.Adoption.Seq:
		return false
	case len(in.Strays) > 0 && in.StraysOf != s.Attempt:
		return false // they may be members that have been stopped since
	}
	before := s.Record
	in.Min = cmp.Or(in.Min, s.Adoption.Min) // a workload that is gone has none
	s.Adoption.Seq, s.Adoption.Demand = in.Seq, in.Demand
	if s.HoldsRoom() {
		changed := in.applyPlaced(s, &before)
		seated := in.seatStrays(s)
		return changed || seated
	}
	if len(in.Strays) > 0 {
		in.resume(s)
		return true
	}
	if in.Phase.Over() || len(in.Pods) == 0 && in.Phase != PhaseOpen && !s.assembled() {
		s.endUnplaced()
		return true
	}

	if len(in.Pods) > 0 { // the spec comes from the Pods
		s.takeSpec(in.Spec)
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

// takeSpec keeps what a gang has for life.
func (s *step) takeSpec(spec model.Spec) {
	spec.Queue, spec.Name, spec.Pool, spec.Size = s.Queue, s.Name, s.Pool, s.Size
	s.Spec = spec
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
		s.Adoption.Pending = append(s.Adoption.Pending, RosterPod{Pod: pod.Pod, Role: roles[pod.Role]})
	}
	// With no Pod pending, little of the demand matters until the next attempt.
	was, gaps := before.Adoption, slices.ContainsFunc(s.Members, func(m Member) bool { return m.gap() })
	if len(s.Adoption.Pending)+len(was.Pending) == 0 && in.Min == was.Min && in.Phase == was.Phase && in.WillBeRecreated == was.WillBeRecreated && (!gaps || in.Done == was.Done) ||
		same(s.Adoption.Pending, was.Pending) && in.Demand == was.Demand {
		return false
	}
	s.Needed = min(s.Needed, in.Min)
	switch {
	case s.State == events.StateStopping:
	case !s.FullyBound():
		if in.Phase.Over() {
			s.stop(events.Stopping, events.StateCancelled, events.ReasonWithdrawn, in.Cause)
		}
	default:
		if len(in.Pods) > 0 {
			s.Preempts = in.Spec.Preempts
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
func (s *step) roleLike(role model.Role) int {
	for i, other := range s.Roles {
		other.Count, other.Min = role.Count, role.Min
		if same(other, role) {
			return i
		}
	}
	s.Roles = append(slices.Clip(s.Roles), role)
	return len(s.Roles) - 1
}

// same takes empty for nil, since a record has been through JSON and a roster may not have.
func same[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

// giveSlots hands each member of a new placement the first pending Pod of its role.
func (s *step) giveSlots() {
	pods := slices.Clone(s.Adoption.Pending[:len(s.Members)])
	slices.SortStableFunc(pods, func(a, b RosterPod) int { return cmp.Compare(a.Role, b.Role) })
	for rank, pod := range pods {
		m := &s.Members[rank]
		m.Pod, m.Expected = pod.Pod, pod.expected()
		if m.Expected {
			m.Status = Status{State: events.MemberStopped, Message: "its controller has not made its Pod"}
		}
	}
	s.Adoption.Pending, s.Needed = slices.DeleteFunc(slices.Clone(s.Adoption.Pending[len(pods):]), RosterPod.expected), len(pods)
}
