// Package history is the evidence of one run: what was published, what Muster
// said, what the clusters really ran, and what was done to them.
//
// All its times are compared with one another, so they must come from one host's clock.
package history

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// History is one run.
type History struct {
	// Began is before the first publish. Ended is when the evidence stops: events
	// and runs are complete up to it.
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`
	Setup Setup     `json:"setup"`
	// Faults and Losses are added by whoever caused them.
	Faults []Fault `json:"faults"`
	Losses []Loss  `json:"losses"`
	// Refused counts the publishes that a full stream turned away.
	Refused int `json:"refused"`
	// Flaw says why the evidence is not whole, if it is not.
	Flaw string `json:"flaw,omitempty"`

	Submissions []Submission `json:"-"`
	Cancels     []Cancel     `json:"-"`
	// Events are in the stream's order, with any repeats.
	Events []Event `json:"-"`
	Runs   []Run   `json:"-"`
}

// Setup is what the installation's configuration says.
type Setup struct {
	Nodes           []Node           `json:"nodes"`
	Classes         map[string]Class `json:"classes"`
	AssemblyTimeout time.Duration    `json:"assemblyTimeout"`
	StartTimeout    time.Duration    `json:"startTimeout"`
}

// Node is a node of a simulated or local cluster.
type Node struct {
	Pool     string    `json:"pool"`
	Cluster  string    `json:"cluster"`
	Name     string    `json:"name"`
	Local    bool      `json:"local,omitempty"`
	Capacity Resources `json:"capacity"`
}

// Resources are amounts by name, in thousandths.
type Resources map[string]int64

// Class is a priority class.
type Class struct {
	Preemptible bool `json:"preemptible"`
	// Value ranks it among the classes. A history without values is checked without them.
	Value *int32 `json:"value,omitempty"`
}

// Fault is something done to the control plane, from Began until it was undone.
type Fault struct {
	Kind   string    `json:"kind"`
	Target string    `json:"target"`
	Began  time.Time `json:"began"`
	Ended  time.Time `json:"ended"`
}

// The kinds of fault that the checker tells from the rest.
const (
	FillStore = "fill-store"
	LoseNodes = "lose-nodes"
)

// Loss is a node taken down. Began is before it was asked for, and Ended is after
// the node was given back, or zero if it never was.
type Loss struct {
	Cluster string    `json:"cluster"`
	Node    string    `json:"node"`
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"`
}

// Submission is one publish of a job file.
type Submission struct {
	Queue string `json:"queue"`
	// Key is the same in submissions that must run only once between them.
	Key string `json:"key"`
	// Gang is what the file asks for, or nil if the file is invalid.
	Gang *Gang `json:"gang,omitempty"`
	// Brings counts the members in this file, which are fewer than the gang's if that is split.
	Brings int       `json:"brings,omitempty"`
	SentAt time.Time `json:"sentAt"`
	// Seq is from the acknowledgement. It is 0 if none came, and the file may or may not be stored.
	Seq     uint64    `json:"seq,omitempty"`
	AckedAt time.Time `json:"ackedAt,omitzero"`
}

// Gang is what a job file asks for. Its name is unique in the history.
type Gang struct {
	Name            string        `json:"name"`
	Pool            string        `json:"pool"`
	Class           string        `json:"class"`
	OnMemberFailure string        `json:"onMemberFailure"`
	OnPreemption    string        `json:"onPreemption"`
	MaxRestarts     int           `json:"maxRestarts"`
	TimeLimit       time.Duration `json:"timeLimit,omitempty"`
	// Roles are in the order of ranks. Only the last has extras, so a rank always has the same role.
	Roles []Role `json:"roles"`
}

// Size counts the members asked for.
func (g *Gang) Size() (n int) {
	for _, role := range g.Roles {
		n += role.Count
	}
	return n
}

// Min counts the needed members, which have the first ranks.
func (g *Gang) Min() (n int) {
	for _, role := range g.Roles {
		n += role.Min
	}
	return n
}

// Role is that of a rank, or nil if there is no such rank.
func (g *Gang) Role(rank int) *Role {
	for i := 0; i < len(g.Roles) && rank >= 0; i++ {
		rank -= g.Roles[i].Count
		if rank < 0 {
			return &g.Roles[i]
		}
	}
	return nil
}

// Role is some members that are alike.
type Role struct {
	Count    int           `json:"count"`
	Min      int           `json:"min"`
	Needs    Resources     `json:"needs"`
	Duration time.Duration `json:"duration"`
	ExitCode int           `json:"exitCode,omitempty"`
}

// Cancel is a request to cancel a gang.
type Cancel struct {
	Gang   string    `json:"gang"`
	SentAt time.Time `json:"sentAt"`
	// AckedAt is zero if no acknowledgement came.
	AckedAt time.Time `json:"ackedAt,omitzero"`
}

// Event is a message of the events stream.
type Event struct {
	Seq      uint64       `json:"seq"`
	StoredAt time.Time    `json:"storedAt"`
	Event    events.Event `json:"event"`
}

// Run is one start of one member, by its cluster's account or its own.
type Run struct {
	Gang    string    `json:"gang"`
	Attempt int       `json:"attempt"`
	Rank    int       `json:"rank"`
	Cluster string    `json:"cluster"`
	Node    string    `json:"node"`
	Start   time.Time `json:"start"`
	// End is zero if the member is still alive when the history ends.
	End      time.Time `json:"end,omitzero"`
	How      Ending    `json:"how,omitempty"`
	ExitCode int       `json:"exitCode,omitempty"`
}

// Ending is how a member ended.
type Ending string

// The ways to end.
const (
	Exited   Ending = "exited"   // by itself
	Stopped  Ending = "stopped"  // it was told to
	Lost     Ending = "lost"     // with its node
	TimedOut Ending = "timedOut" // at its own time limit
)
