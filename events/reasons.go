package events

// Reason says why a gang waits or why it, or a member, ended. Programs act on
// the reason; the message beside it is for people and may change.
type Reason string

// Reasons for a rejection in which the file is not at fault. The same submission, with the same ids,
// may be sent again later. A rejection for a fault of the file has no reason.
const (
	ReasonStoreFull   Reason = "StoreFull"   // Muster's store is too full for another gang
	ReasonGangIDInUse Reason = "GangIdInUse" // a gang with its gangId has started, and has not ended yet
)

// Retryable reports whether a submission that was rejected for this reason may be sent again as it is.
func (r Reason) Retryable() bool { return r == ReasonStoreFull || r == ReasonGangIDInUse }

// Reasons for waiting.
const (
	ReasonMembersMissing        Reason = "MembersMissing"        // not every member is submitted yet
	ReasonBackoff               Reason = "Backoff"               // the pause before a restart
	ReasonInsufficientResources Reason = "InsufficientResources" // it would fit, but others hold the room
	ReasonRoomReserved          Reason = "RoomReserved"          // the free room is kept for the head of the line
	ReasonQueueLimitReached     Reason = "QueueLimitReached"     // its queue holds too much to add it
	ReasonAwaitingVictims       Reason = "AwaitingVictims"       // it has preempted others, who are still stopping
	ReasonExceedsQueueLimit     Reason = "ExceedsQueueLimit"     // its minimum alone is over its queue's limit
	ReasonNoNodes               Reason = "NoNodes"               // the pool has no ready node
	ReasonNoMatchingNodes       Reason = "NoMatchingNodes"       // a member may run on none of the nodes
	ReasonTopologyLabelMissing  Reason = "TopologyLabelMissing"  // no node has the required topology label
	ReasonNeverFits             Reason = "NeverFits"             // it would not fit on the empty pool
	ReasonUnsupportedConstraint Reason = "UnsupportedConstraint" // a member has a hard constraint that Muster cannot honour
	ReasonClaimsNotReady        Reason = "ClaimsNotReady"        // a volume claim or resource claim is missing, or cannot be met yet
	ReasonNodesAvoided          Reason = "NodesAvoided"          // it needs nodes whose kubelets have lately refused such members
	ReasonScheduleTimeout       Reason = "ScheduleTimeout"       // it has waited for its PodGroup's timeout, and waits on
	ReasonSlurmUnavailable      Reason = "SlurmUnavailable"      // Slurm does not answer, or refuses Muster's token
	ReasonFixedSize             Reason = "FixedSize"             // a Pod would join a gang whose Slurm job has no node for it
)

// SlurmReason is the reason for waiting that stands for one of Slurm's own, such as Resources or Priority.
func SlurmReason(reason string) Reason { return Reason("Slurm" + reason) }

// Reasons for ending, or for a new attempt.
const (
	ReasonAssemblyTimeout   Reason = "AssemblyTimeout"
	ReasonLostRace          Reason = "LostRace" // a node or a Pod changed during the start; no restart is spent
	ReasonStartFailed       Reason = "StartFailed"
	ReasonStartTimeout      Reason = "StartTimeout"
	ReasonMemberFailed      Reason = "MemberFailed"
	ReasonMemberLost        Reason = "MemberLost"   // a member vanished with no exit status
	ReasonLeaseExpired      Reason = "LeaseExpired" // its cluster fell silent
	ReasonTimeLimitExceeded Reason = "TimeLimitExceeded"
	ReasonPreempted         Reason = "Preempted"
	ReasonCancelled         Reason = "Cancelled"
	ReasonRoleEnded         Reason = "RoleEnded"         // a role with endsGang finished
	ReasonWithdrawn         Reason = "Withdrawn"         // its workload or its Pods were deleted, or it was suspended
	ReasonNotReplaced       Reason = "NotReplaced"       // a lost Pod had no replacement in time
	ReasonNewPods           Reason = "NewPods"           // its members ended, and its workload made more
	ReasonAllocationRefused Reason = "AllocationRefused" // Slurm will never run its job
	ReasonAllocationEnded   Reason = "AllocationEnded"   // its Slurm job was cancelled, or failed
)

// Lasting reports whether a gang that waits for this reason cannot start until
// the pool's nodes or settings change, or what its claims name does.
func (r Reason) Lasting() bool {
	return r == ReasonNoNodes || r == ReasonNoMatchingNodes || r == ReasonTopologyLabelMissing || r == ReasonNeverFits ||
		r == ReasonExceedsQueueLimit || r == ReasonUnsupportedConstraint || r == ReasonClaimsNotReady || r == ReasonNodesAvoided
}
