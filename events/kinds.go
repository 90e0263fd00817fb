package events

import "slices"

// Kind is the last token of an event's subject and of its type.
type Kind string

// The kinds of verdict.
const (
	Accepted Kind = "accepted"
	Rejected Kind = "rejected"
)

// VerdictKinds lists the kinds of verdict.
func VerdictKinds() []Kind { return []Kind{Accepted, Rejected} }

// The kinds of gang event.
const (
	Waiting       Kind = "waiting"       // members are missing, or the claims of a submitted gang have yet to be read
	Queued        Kind = "queued"        // the gang is complete, and in line
	Unschedulable Kind = "unschedulable" // the reason for waiting changed
	Placed        Kind = "placed"        // room is held for the gang
	Binding       Kind = "binding"       // every cluster is prepared; sent only for a gang on several clusters
	Bound         Kind = "bound"         // every member is handed to its node
	Running       Kind = "running"       // the minimum has started
	Members       Kind = "members"       // some members changed
	Joining       Kind = "joining"       // the Pods that wait to join a started gang changed
	Preempting    Kind = "preempting"    // members are stopping for a preemption
	Stopping      Kind = "stopping"      // members are stopping for another reason
	Requeued      Kind = "requeued"      // a new attempt follows
	Succeeded     Kind = "succeeded"
	Failed        Kind = "failed"
	Cancelled     Kind = "cancelled"
)

// GangKinds lists the kinds of gang event, in the order of a gang's life.
func GangKinds() []Kind {
	return []Kind{
		Waiting, Queued, Unschedulable, Placed, Binding, Bound, Running, Members,
		Joining, Preempting, Stopping, Requeued, Succeeded, Failed, Cancelled,
	}
}

// The kinds of node event, which occur only on a Slurm pool.
const (
	NodePinned  Kind = "pinned"  // another scheduler's Pod has pinned CPUs that Slurm still counts
	NodeDrained Kind = "drained" // Slurm has drained the node, for a reason that pinned CPUs can cause
)

// NodeKinds lists the kinds of node event.
func NodeKinds() []Kind { return []Kind{NodePinned, NodeDrained} }

// The kinds of advice event.
const (
	AdviceOversized  = Kind(FindingOversized)  // a request is about twice the usage, or more
	AdviceUndersized = Kind(FindingUndersized) // a request is below the usage, or missing

	AdviceIdle     Kind = "idle"     // a GPU is held and not used
	AdviceResolved Kind = "resolved" // earlier advice no longer holds
)

// AdviceKinds lists the kinds of advice event.
func AdviceKinds() []Kind {
	return []Kind{AdviceOversized, AdviceUndersized, AdviceIdle, AdviceResolved}
}

// Kinds lists every kind that this version of the package defines.
func Kinds() []Kind { return slices.Concat(VerdictKinds(), GangKinds(), NodeKinds(), AdviceKinds()) }

// Verdict reports whether events of this kind are about a submission.
func (k Kind) Verdict() bool { return k == Accepted || k == Rejected }

// Final reports whether an event of this kind is its gang's last event.
func (k Kind) Final() bool { return k == Succeeded || k == Failed || k == Cancelled }

// Known reports whether this version of the package defines the kind.
func (k Kind) Known() bool { return slices.Contains(Kinds(), k) }

// An event's CloudEvents type is one of these prefixes, followed by the kind.
const (
	verdictPrefix = SubmissionType + "."
	gangPrefix    = "dev.muster.gang."
	nodePrefix    = "dev.muster.node."
	advicePrefix  = "dev.muster.advice."
)

// Type returns the CloudEvents type of this kind.
func (k Kind) Type() string {
	switch {
	case k.Verdict():
		return verdictPrefix + string(k)
	case slices.Contains(NodeKinds(), k):
		return nodePrefix + string(k)
	case slices.Contains(AdviceKinds(), k):
		return advicePrefix + string(k)
	}
	return gangPrefix + string(k)
}
