package rest

import (
	"context"
	"net/http"
)

// Node is a node as Slurm has it.
type Node struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Reason says why it is drained or down.
	Reason string `json:"reason"`
}

type nodesResponse struct {
	Nodes []Node `json:"nodes"`
}

// Nodes are those of every partition.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	var response nodesResponse
	err := c.call(ctx, http.MethodGet, "nodes/?flags=ALL", nil, &response)
	return response.Nodes, err
}
