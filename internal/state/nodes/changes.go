package nodes

import "github.com/muster-scheduler/muster/internal/state/bus"

// Changes tells a pool's owner what to read again. It is keyed by pool.
const Changes bus.Topic[Change] = "work.place.nodes"

// Change names what has been written for a cluster: the listed shards of its occupants, or its inventory if none is listed.
type Change struct {
	Cluster string `json:"cluster"`
	Shards  []int  `json:"shards,omitempty"`
}
