package share

import "github.com/muster-scheduler/muster/internal/core/model"

// Cause is why a preemptor may take a holder's room.
type Cause uint8

// The causes.
const (
	// NoCause says that the holder keeps its room.
	NoCause Cause = iota
	// HigherClass says that the preemptor's priority class is higher.
	HigherClass
	// Loan says that the holder has borrowed room that was reserved for the preemptor.
	Loan
	// Minimum says that the members are extras, and the preemptor is needed by its gang.
	Minimum
	// FairShare says that the holder's queue is over its fair share, and the preemptor's will stay within its own.
	FairShare
)

// Preemptor is a waiting gang that wants room.
type Preemptor struct {
	ID    string
	Queue *Queue
	Class int32
	Scope model.PreemptionScope
	// Extra says that it is a joiner which its gang can do without.
	Extra bool
}

// Holder is the part of a running gang that would be taken: its extras, or the whole gang.
// The engine groups gangs by their Holder, as a map key, and judges each group once. So its
// fields must be coarse: a flag, for example, and never a gang's name or a time.
type Holder struct {
	Queue       *Queue
	Class       int32
	Preemptible bool
	// Adopted says that the gang is a Kubernetes workload.
	Adopted bool
	// LongRunning says that it is a service, which is not meant to end.
	LongRunning bool
	// Lender is the id of the gang whose reserved room it has borrowed, if any.
	Lender string
	// OnlyExtras says that the gang would run on without the members in question.
	OnlyExtras bool
}

// IsImmune reports whether no preemptor may ever take from the holder. A caller may leave such holders out of its indexes.
func (h Holder) IsImmune() bool { return !h.Preemptible && !h.Adopted && !h.OnlyExtras }

// MayTake decides whether a preemptor may take a holder's room, and why. It is the only place that does:
// choosing victims, reserving, lending and wording a preemption all ask it.
//
// Pass a nil contest to ask only for the causes that will stay true whatever the queues come to hold. Callers cache those.
func MayTake(p Preemptor, h Holder, contest *Contest) Cause {
	if p.Scope == model.PreemptNone || h.IsImmune() {
		return NoCause
	}
	isMinimumAgainstExtras := p.Class == h.Class && !p.Extra && GivesWayToMinimums(h)
	// As on any Kubernetes cluster, a workload whose class is not preemptible gives way to a strictly higher class.
	if h.Adopted && !h.Preemptible {
		switch {
		case p.Scope == model.PreemptAny && p.Class > h.Class:
			return HigherClass
		case p.Scope == model.PreemptAny && isMinimumAgainstExtras:
			return Minimum
		}
		return NoCause
	}
	if p.Class > h.Class {
		return HigherClass
	}
	if h.Lender != "" && h.Lender == p.ID {
		return Loan
	}
	if isMinimumAgainstExtras {
		return Minimum
	}
	if contest != nil && SharesMatter(p, h) && contest.favours(p.Queue, h.Queue) {
		return FairShare
	}
	return NoCause
}

// GivesWayToMinimums reports whether a holder is extras that a gang's minimum of the same class may take.
// A service's Pods are extras without anyone having asked for that, so they are left out unless their class is preemptible.
func GivesWayToMinimums(h Holder) bool { return h.OnlyExtras && (h.Preemptible || !h.LongRunning) }

// SharesMatter is false if no contest could give a preemptor a cause against a holder. A caller need not make one then.
func SharesMatter(p Preemptor, h Holder) bool {
	// An extra never takes a minimum's room for a share, since the minimum could take it straight back.
	return p.Class == h.Class && p.Queue != h.Queue && p.Extra == h.OnlyExtras && (h.Preemptible || !h.Adopted)
}

// DependsOnShares reports whether the cause can end as victims are taken from the holder's queue.
func (c Cause) DependsOnShares() bool { return c == FairShare }

// Clause completes the message "preempted by QUEUE/NAME, ".
func (c Cause) Clause() string {
	switch c {
	case HigherClass:
		return "which has a higher priority class"
	case Loan:
		return "whose reserved room it had borrowed"
	case Minimum:
		return "whose minimum goes before extras"
	case FairShare:
		return "whose queue was owed the room"
	default:
		return "which needs the room that it is leaving"
	}
}
