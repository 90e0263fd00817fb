package api

// Node is a node as Slurm has it.
type Node struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Reason says why the node is drained or down.
	Reason string `json:"reason"`
}
