package query

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// GangRequest names a gang in the subject's queue.
type GangRequest struct {
	// One of these is set. ID may be a member's job id.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// FromRank asks for a page of members from that rank on, and Limit for no more than so many.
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
	// NewestFirst reverses the order, which is that of the ids.
	NewestFirst bool `json:"newestFirst,omitempty"`
}

// NodesRequest asks for nodes. Brief leaves out their labels and taints.
type NodesRequest struct {
	PageRequest
	Brief bool `json:"brief,omitempty"`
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

// Explanation says why a gang is in its state.
type Explanation struct {
	ID      string        `json:"id"`
	State   events.State  `json:"state"`
	Reason  events.Reason `json:"reason"`
	Message string        `json:"message"`
	// Position in the pool's line counts from 1, and is 0 for a gang not in it.
	Position       int              `json:"position"`
	EstimatedStart *time.Time       `json:"estimatedStart"`
	BlockedBy      []events.GangRef `json:"blockedBy"`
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
	// Rack is its values of the pool's topology labels, as "zone=1, rack=a".
	Rack string `json:"rack,omitempty"`
	// Gangs are those that hold room on it, the one with the most members first.
	Gangs []Holder `json:"gangs,omitempty"`
	// ReservedFor is the id of a waiting gang that is expected to start on it.
	ReservedFor string `json:"reservedFor,omitempty"`
	// These are set on a Slurm pool. The note says what is wrong, and how to recover.
	SlurmState string `json:"slurmState,omitempty"`
	Note       string `json:"note,omitempty"`
}

// Holder is a gang with members on a node.
type Holder struct {
	ID      string `json:"id"`
	Queue   string `json:"queue"`
	Name    string `json:"name"`
	Members int    `json:"members"`
}

// Pool is a pool's room, and whom that is kept for.
type Pool struct {
	Name        string            `json:"name"`
	Slurm       bool              `json:"slurm"`
	Nodes       int               `json:"nodes"`
	Allocatable map[string]string `json:"allocatable"`
	Allocated   map[string]string `json:"allocated"`
	// Reservations is empty on a Slurm pool, and while the pool has no owner.
	Reservations []Reservation `json:"reservations"`
}

// Reservation is room that is kept for a waiting gang.
type Reservation struct {
	Gang events.GangRef `json:"gang"`
	// Preempting says that it waits only for its victims. Otherwise it is the head of the
	// line, which is promised an amount at a time, and may start on other nodes.
	Preempting bool `json:"preempting"`
	Nodes      int  `json:"nodes"`
	// Due is null if a gang that it waits for has no time limit.
	Due *time.Time `json:"due"`
}

// Share is a queue's part of a native pool, by the resource of which it holds the most.
type Share struct {
	Pool string  `json:"pool"`
	Held float64 `json:"held"`
	// Fair is what it is owed, by the weights and by what all queues now want.
	Fair float64 `json:"fair"`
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
	// Pools are those in which it has gangs, and whose owner answered.
	Pools []Share `json:"pools"`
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
	// Skip is how far the member's offset moves beyond the length of Data.
	Skip int64 `json:"skip,omitempty"`
}

// LogChunkOverhead is about what a chunk adds to a reply, beyond its data.
const LogChunkOverhead = 32
