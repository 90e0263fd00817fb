package events

// State is where a gang is in its life.
type State string

// A gang's states, in order. A new attempt goes back to StateQueued.
const (
	StateWaiting   State = "waiting"
	StateQueued    State = "queued"
	StatePlaced    State = "placed"
	StateBinding   State = "binding"
	StateRunning   State = "running"
	StateStopping  State = "stopping"
	StateSucceeded State = "succeeded"
	StateFailed    State = "failed"
	StateCancelled State = "cancelled"
)

// States lists a gang's states, in order.
func States() []State {
	return []State{
		StateWaiting, StateQueued, StatePlaced, StateBinding, StateRunning,
		StateStopping, StateSucceeded, StateFailed, StateCancelled,
	}
}

// Final reports whether the gang has ended.
func (s State) Final() bool { return s == StateSucceeded || s == StateFailed || s == StateCancelled }

// MemberState is where a member is in one attempt.
type MemberState string

// A member's states. A member that Muster ended is stopped, whatever its exit code.
const (
	MemberPending   MemberState = "pending"
	MemberRunning   MemberState = "running"
	MemberSucceeded MemberState = "succeeded"
	MemberFailed    MemberState = "failed"
	MemberStopped   MemberState = "stopped"
)

// Ended reports whether the member is gone.
func (s MemberState) Ended() bool {
	return s == MemberSucceeded || s == MemberFailed || s == MemberStopped
}
