package rest

import (
	"context"
	"net/http"

	"github.com/muster-scheduler/muster/services/slurm/api"
)

type nodesResponse struct {
	Nodes []api.Node `json:"nodes"`
}

// Nodes returns the nodes of every partition.
func (c *Client) Nodes(ctx context.Context) ([]api.Node, error) {
	var response nodesResponse
	err := c.call(ctx, http.MethodGet, "nodes/?flags=ALL", nil, &response)
	return response.Nodes, err
}
