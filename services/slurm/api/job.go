// Package api has the jobs, nodes and errors of Slurm's REST API, as plain values. It does no I/O, so
// that the client and the planner can share it. The types have only the fields that Muster uses.
package api

import (
	"slices"
	"strings"
	"time"
)

// Number is a number that may be unset.
type Number struct {
	Set    bool  `json:"set"`
	Number int64 `json:"number"`
}

// Positive returns n as a Number, which is unset unless n is above 0.
func Positive(n int64) Number { return Number{Set: n > 0, Number: n} }

// Time reads the number as a Unix time. It returns the zero time if the number is 0 or unset.
func (n Number) Time() time.Time {
	if !n.Set || n.Number == 0 {
		return time.Time{}
	}
	return time.Unix(n.Number, 0).UTC()
}

// Request describes a batch job.
type Request struct {
	Name          string   `json:"name"`
	Script        string   `json:"script"`
	Environment   []string `json:"environment"`
	WorkingDir    string   `json:"current_working_directory"`
	Output        string   `json:"standard_output"`
	Requeue       bool     `json:"requeue"`
	Hold          bool     `json:"hold,omitempty"`
	MinNodes      int      `json:"minimum_nodes"`
	MaxNodes      int      `json:"maximum_nodes"`
	TasksPerNode  int      `json:"tasks_per_node"`
	CPUsPerTask   int64    `json:"cpus_per_task"`
	MemoryPerNode Number   `json:"memory_per_node"`
	TRESPerNode   string   `json:"tres_per_node,omitempty"`
	TimeLimit     Number   `json:"time_limit,omitzero"`
	Segment       Number   `json:"segment_size,omitzero"`
	Priority      Number   `json:"priority,omitzero"`
	User          string   `json:"user_id,omitempty"`
	Group         string   `json:"group_id,omitempty"`
	Account       string   `json:"account,omitempty"`
	Partition     string   `json:"partition,omitempty"`
	QoS           string   `json:"qos,omitempty"`
	Reservation   string   `json:"reservation,omitempty"`
	Comment       string   `json:"comment,omitempty"`
	Constraints   string   `json:"constraints,omitempty"`
	Prefer        string   `json:"prefer,omitempty"`
	WCKey         string   `json:"wckey,omitempty"`
	Shared        []string `json:"shared,omitempty"`
	ExcludedNodes []string `json:"excluded_nodes,omitempty"`
	RequiredNodes []string `json:"required_nodes,omitempty"`
}

// State is a base state, such as RUNNING, followed by any flags, such as COMPLETING.
type State []string

// Has reports whether any of the words is in the state.
func (s State) Has(words ...string) bool {
	return slices.ContainsFunc(s, func(word string) bool { return slices.Contains(words, word) })
}

func (s State) String() string { return strings.Join(s, "+") }

// Job is a job's details.
type Job struct {
	ID          int64  `json:"job_id"`
	Name        string `json:"name"`
	State       State  `json:"job_state"`
	Reason      string `json:"state_reason"`
	Description string `json:"state_description"`
	// Start is the expected start while the job is pending.
	Start Number `json:"start_time"`
	// Preempted is set during a preemption's grace time, while the job is still RUNNING.
	Preempted  Number    `json:"preempt_time"`
	FailedNode string    `json:"failed_node"`
	Restarts   int       `json:"restart_cnt"`
	Resources  Resources `json:"job_resources"`
}

// Resources are what a job has been granted.
type Resources struct {
	Nodes struct {
		Allocation []AllocatedNode `json:"allocation"`
	} `json:"nodes"`
}

// AllocatedNode is one of a job's nodes.
type AllocatedNode struct {
	Name string `json:"name"`
}

// Nodes returns the names of the nodes that the job has been granted.
func (j *Job) Nodes() []string {
	var names []string
	for _, node := range j.Resources.Nodes.Allocation {
		names = append(names, node.Name)
	}
	return names
}
