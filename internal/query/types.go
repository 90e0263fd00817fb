package query

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// PageRequest asks for the items after a page's Next, or for the first.
type PageRequest struct {
	After string `json:"after,omitempty"`
}

// Page is as many items as fit in a reply. Next is empty on the last.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

// GangRequest names a gang in the subject's queue.
type GangRequest struct {
	// One of these is set. ID may be a member's job id.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// FromRank asks for a page of members from that rank on.
	FromRank *int `json:"fromRank,omitempty"`
}

// ListRequest filters gangs. An empty field matches all.
type ListRequest struct {
	PageRequest
	JobSet string         `json:"jobSet,omitempty"`
	States []events.State `json:"states,omitempty"`
}

// Gang is a gang as clients see it.
type Gang struct {
	ID            string            `json:"id"`
	Name          string            `json:"name"`
	Queue         string            `json:"queue"`
	JobSet        string            `json:"jobSet"`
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
	// MoreMembers says that Members is not the last page.
	MoreMembers bool `json:"moreMembers,omitempty"`
}

// Reason says why a gang is in its state.
type Reason struct {
	ID      string        `json:"id"`
	State   events.State  `json:"state"`
	Reason  events.Reason `json:"reason"`
	Message string        `json:"message"`
	// Position in the pool's line counts from 1, and is 0 for a gang not in it.
	Position       int              `json:"position"`
	EstimatedStart *time.Time       `json:"estimatedStart"`
	BlockedBy      []events.Blocker `json:"blockedBy"`
}

// Node is a node and what is booked on it.
type Node struct {
	Name        string            `json:"name"`
	Cluster     string            `json:"cluster"`
	Pool        string            `json:"pool"`
	Ready       bool              `json:"ready"`
	Cordoned    bool              `json:"cordoned"`
	Labels      map[string]string `json:"labels"`
	Taints      []string          `json:"taints,omitempty"`
	Allocatable map[string]string `json:"allocatable"`
	// Allocated includes what other schedulers' Pods hold.
	Allocated map[string]string `json:"allocated"`
	// These are set on a Slurm pool. The note says what is wrong, and how to recover.
	SlurmState string `json:"slurmState,omitempty"`
	Note       string `json:"note,omitempty"`
}

// Queue is a queue and what its gangs hold.
type Queue struct {
	Name   string  `json:"name"`
	Weight float64 `json:"weight"`
	// Share is the largest fraction of any one resource that the queue holds.
	Share float64 `json:"share"`
	// Queued counts gangs that hold no room, and Running those that do.
	Queued    int               `json:"queued"`
	Running   int               `json:"running"`
	Allocated map[string]string `json:"allocated"`
	Limits    map[string]string `json:"limits,omitempty"`
}

// LogCursor says whose output to read, and how much of it is already read.
type LogCursor struct {
	// Rank is nil for every member.
	Rank    *int          `json:"rank,omitempty"`
	Offsets map[int]int64 `json:"offsets,omitempty"`
}

// LogsRequest asks for the output of one attempt of the gang with an id.
type LogsRequest struct {
	ID      string `json:"id"`
	Attempt int    `json:"attempt"`
	LogCursor
}

// ClusterLogsRequest is a LogsRequest for one cluster's part.
type ClusterLogsRequest struct {
	LogsRequest
	Queue string `json:"queue"`
	Limit int    `json:"limit"`
}

// LogPage is the next output. With no chunks, all that is written so far is read.
type LogPage struct {
	Chunks []LogChunk `json:"chunks"`
	// Ended says that the attempt had ended before this page was read, and Last
	// that no other attempt follows.
	Ended bool `json:"ended"`
	Last  bool `json:"last"`
}

// LogChunk is one member's next bytes.
type LogChunk struct {
	Rank int    `json:"rank"`
	Data []byte `json:"data"`
}

// LogChunkOverhead is about what a chunk adds to a reply, beyond its data.
const LogChunkOverhead = 32
