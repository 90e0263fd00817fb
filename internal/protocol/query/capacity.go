package query

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// NodesRequest asks for nodes. Brief leaves out their labels and taints.
type NodesRequest struct {
	PageRequest
	Brief bool `json:"brief,omitempty"`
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
	// Rack lists the node's values of the pool's topology labels, as "zone=1, rack=a".
	Rack string `json:"rack,omitempty"`
	// Gangs hold room on the node. The gang with the most members there comes first.
	Gangs []Holder `json:"gangs,omitempty"`
	// ReservedFor is the id of a waiting gang that is expected to start on the node.
	ReservedFor string `json:"reservedFor,omitempty"`
	// SlurmState and Note are set on a Slurm pool. Note says what is wrong, and how to recover.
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

// Pool is a pool's capacity, what is allocated of it, and its reservations.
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
	// Preempting says that the gang waits only for its victims to stop. Otherwise the gang is the head of the
	// line, which is promised an amount of room at a certain time, and may start on other nodes.
	Preempting bool `json:"preempting"`
	Nodes      int  `json:"nodes"`
	// Due is when the room will be free. It is null if a gang that holds the room has no time limit.
	Due *time.Time `json:"due"`
}

// Share is a queue's part of a native pool, measured in the resource of which the queue holds the largest fraction.
type Share struct {
	Pool string  `json:"pool"`
	Held float64 `json:"held"`
	// Fair is the part that the queue is owed, given the weights and the current demand of all queues.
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
	// Pools has a share for each pool in which the queue has gangs, and whose owner answered.
	Pools []Share `json:"pools"`
}
