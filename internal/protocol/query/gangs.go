package query

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// GangRequest names a gang in the subject's queue.
type GangRequest struct {
	// Either ID or Name is set. ID may be a member's job id.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// FromRank, if set, asks for a page of members from that rank on. Limit is the most members wanted.
	FromRank *int `json:"fromRank,omitempty"`
	Limit    int  `json:"limit,omitempty"`
}

// ListRequest filters gangs. An empty field matches all.
type ListRequest struct {
	PageRequest
	JobSet string         `json:"jobSet,omitempty"`
	States []events.State `json:"states,omitempty"`
	Pool   string         `json:"pool,omitempty"`
	// Search is words, each of which must be in the id, queue, name, job set or a
	// label, as key=value. Case is ignored.
	Search string `json:"search,omitempty"`
	// NewestFirst lists gangs by descending id instead of ascending.
	NewestFirst bool `json:"newestFirst,omitempty"`
}

// Gang is a gang as clients see it.
type Gang struct {
	ID            string            `json:"id"`
	Name          string            `json:"name"`
	Queue         string            `json:"queue"`
	JobSet        string            `json:"jobSet"`
	Submitter     string            `json:"submitter,omitempty"`
	Pool          string            `json:"pool"`
	PriorityClass string            `json:"priorityClass"`
	Labels        map[string]string `json:"labels,omitempty"`
	Workload      *events.Workload  `json:"workload,omitempty"`
	State         events.State      `json:"state"`
	Attempt       int               `json:"attempt"`
	Reason        events.Reason     `json:"reason"`
	Message       string            `json:"message"`
	Size          int               `json:"size"`
	Min           int               `json:"min"`
	SubmittedAt   time.Time         `json:"submittedAt"`
	StartedAt     *time.Time        `json:"startedAt"`
	FinishedAt    *time.Time        `json:"finishedAt"`
	SlurmJobID    string            `json:"slurmJobId"`
	PreemptedBy   string            `json:"preemptedBy"`
	Members       []events.Member   `json:"members,omitzero"`
	// MoreMembers says that more members follow those in Members.
	MoreMembers bool `json:"moreMembers,omitempty"`
}

// Explanation says why a gang is in its state.
type Explanation struct {
	ID      string        `json:"id"`
	State   events.State  `json:"state"`
	Reason  events.Reason `json:"reason"`
	Message string        `json:"message"`
	// Position is the gang's place in its pool's line, from 1. It is 0 for a gang that is not in line.
	Position       int              `json:"position"`
	EstimatedStart *time.Time       `json:"estimatedStart"`
	BlockedBy      []events.GangRef `json:"blockedBy"`
	// AwaitsPods says that the gang is running, and Message is about Pods that have yet to be made or to join it.
	AwaitsPods bool `json:"awaitsPods,omitempty"`
}
