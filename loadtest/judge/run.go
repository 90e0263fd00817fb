package judge

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// Run is all that the judge knows.
type Run struct {
	Nodes []Node
	// Queues is by name. A queue that is missing has a weight of 1 and no limits.
	Queues map[string]Queue
	// Gangs is by id. The events of any other gang are ignored.
	Gangs map[string]Gang
	// Events and Answers are each in the order of their times. An answer follows the events of its own time.
	Events  []events.Event
	Answers []Answer

	// Saturated, if it is set, is a period by whose start the queues' backlogs have had time to win their shares.
	Saturated Period
	// ClosedAt, if it is set, is the time from which no gang or Pod arrives, every gang runs to
	// its time limit, and victims go at once.
	ClosedAt time.Time

	// Slack is the longest that the scheduler takes to act on a change.
	Slack time.Duration
	// RoundLength is how far apart the times of one round's decisions can be.
	RoundLength time.Duration
}

// Period is a span of time.
type Period struct{ From, To time.Time }

// Node is a node of the pool.
type Node struct {
	Name   string
	Labels map[string]string
	// Taints are the keys of its NoSchedule taints.
	Taints []string
	Has    Resources
}

// Queue is a queue's settings. A limit of 0 is no limit.
type Queue struct {
	Weight float64
	Limits Resources
}

// Class is a priority class.
type Class struct {
	Value       int32
	Preemptible bool
}

// Gang is what a gang asked for, beyond the queue, name and minimum that its events give.
type Gang struct {
	Class    Class
	Priority float64
	// Size is the most members that it has at a time, extras included.
	Size int
	// Member is what each member requests.
	Member Resources
	// Selector has, for each label, the values that a node may have.
	Selector map[string][]string
	// Tolerates has the keys of taints.
	Tolerates []string
	// Within is the label of its required topology, if it has one.
	Within string
	// TimeLimit is 0 if it has none.
	TimeLimit time.Duration
	// Pods is set for a workload, and has every Pod that it ever made, the oldest first.
	Pods []Pod
}

// Pod is a workload's Pod.
type Pod struct {
	Name     string
	Appeared time.Time
}

// Answer is what `muster why` said of a gang.
type Answer struct {
	Gang    string
	Time    time.Time
	Reason  events.Reason
	Message string
	events.Outlook
}
