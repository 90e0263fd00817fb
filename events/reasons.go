package events

// Reason says why a submission was rejected, why a gang waits,
// or why a gang or a member ended. Programs should act
// on the reason. The message that comes with a reason is for people, and may change.
type Reason string

// Reasons for a rejection in which the file is not at fault. The same submission, with the same ids,
// may be sent again later. A rejection for a fault of the file has no reason.
const (
	ReasonStoreFull   Reason = "StoreFull"   // Muster's store is too full for another gang
	ReasonGangIDInUse Reason = "GangIdInUse" // a gang with the same gangId is complete, and has not ended yet
)

// Retryable reports whether a submission that was rejected for this reason may be sent again as it is.
func (r Reason) Retryable() bool { return r == ReasonStoreFull || r == ReasonGangIDInUse }

// Reasons for waiting.
const (
	ReasonMembersMissing        Reason = "MembersMissing"        // not every member is submitted yet
	ReasonBackoff               Reason = "Backoff"               // the gang pauses before a restart
	ReasonInsufficientResources Reason = "InsufficientResources" // the gang would fit, but others hold the room
	ReasonRoomReserved          Reason = "RoomReserved"          // the free room is kept for a gang that is ahead in line
	ReasonQueueLimitReached     Reason = "QueueLimitReached"     // starting the gang would take its queue over the queue's limit
	ReasonAwaitingVictims       Reason = "AwaitingVictims"       // the gang has preempted others, which are still stopping
	ReasonExceedsQueueLimit     Reason = "ExceedsQueueLimit"     // the gang's minimum alone is over its queue's limit
	ReasonNoNodes               Reason = "NoNodes"               // the pool has no ready node
	ReasonNoMatchingNodes       Reason = "NoMatchingNodes"       // a member may run on none of the nodes
	ReasonTopologyLabelMissing  Reason = "TopologyLabelMissing"  // no node has the required topology label
	ReasonNeverFits             Reason = "NeverFits"             // the gang would not fit on the empty pool
	ReasonUnsupportedConstraint Reason = "UnsupportedConstraint" // a member has a hard constraint that Muster cannot honour
	ReasonClaimsNotReady        Reason = "ClaimsNotReady"        // a volume claim or resource claim is missing, or cannot be met yet
	ReasonNodesAvoided          Reason = "NodesAvoided"          // the gang needs nodes whose kubelets recently refused similar members
	ReasonScheduleTimeout       Reason = "ScheduleTimeout"       // the PodGroup's timeout has passed, and the gang still waits
	ReasonSlurmUnavailable      Reason = "SlurmUnavailable"      // Slurm does not answer, or refuses Muster's token
	ReasonFixedSize             Reason = "FixedSize"             // a Pod would join a gang whose Slurm job has no node for the Pod
)

// SlurmReason converts one of Slurm's reasons for waiting. For example, Resources becomes SlurmResources.
func SlurmReason(reason string) Reason { return Reason("Slurm" + reason) }

// Reasons for ending, or for a new attempt.
const (
	ReasonAssemblyTimeout   Reason = "AssemblyTimeout"
	ReasonLostRace          Reason = "LostRace" // a node or a Pod changed during the start; no restart is spent
	ReasonStartFailed       Reason = "StartFailed"
	ReasonStartTimeout      Reason = "StartTimeout"
	ReasonMemberFailed      Reason = "MemberFailed"
	ReasonMemberLost        Reason = "MemberLost"   // a member vanished with no exit status
	ReasonLeaseExpired      Reason = "LeaseExpired" // the gang's cluster fell silent
	ReasonTimeLimitExceeded Reason = "TimeLimitExceeded"
	ReasonPreempted         Reason = "Preempted"
	ReasonCancelled         Reason = "Cancelled"
	ReasonRoleEnded         Reason = "RoleEnded"         // a role with endsGang finished
	ReasonWithdrawn         Reason = "Withdrawn"         // the workload or its Pods were deleted, or the workload was suspended
	ReasonNotReplaced       Reason = "NotReplaced"       // a lost Pod had no replacement in time
	ReasonNewPods           Reason = "NewPods"           // the members ended, and the workload made more Pods
	ReasonAllocationRefused Reason = "AllocationRefused" // Slurm will never run the gang's job
	ReasonAllocationEnded   Reason = "AllocationEnded"   // the gang's Slurm job was cancelled, or failed
)

// Lasting reports whether waiting for other gangs to end cannot help. A gang that
// waits for such a reason starts only after a change to the pool's nodes, to the
// settings, or to the gang's volume claims or resource claims.
func (r Reason) Lasting() bool {
	switch r {
	case ReasonNoNodes, ReasonNoMatchingNodes, ReasonTopologyLabelMissing, ReasonNeverFits,
		ReasonExceedsQueueLimit, ReasonUnsupportedConstraint, ReasonClaimsNotReady, ReasonNodesAvoided:
		return true
	default:
		return false
	}
}
