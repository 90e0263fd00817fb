package placement

import "github.com/muster-scheduler/muster/internal/core/model"

// FeasibleNodes reports, for each of a cluster's nodes, whether it is ready and all of the needs
// allow it, whatever its room. It is for a pool that another allocator fills.
func FeasibleNodes(needs []model.Needs, cluster string, nodes []model.Node) []bool {
	suits, indexed := make([]bool, len(nodes)), make([]*node, len(nodes))
	for i := range nodes {
		suits[i], indexed[i] = nodes[i].Ready, &node{Node: nodes[i], cluster: cluster}
	}
	for _, need := range needs {
		filter := newFilter(need, nil, indexed)
		for i := range nodes {
			suits[i] = suits[i] && filter.allows(i)
		}
	}
	return suits
}
