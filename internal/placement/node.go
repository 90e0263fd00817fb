package placement

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-scheduler/muster/internal/gang"
)

// Node is a node as its cluster reports it.
type Node struct {
	Name        string            `json:"name"`
	Ready       bool              `json:"ready"`
	Labels      map[string]string `json:"labels"`
	Allocatable gang.Resources    `json:"allocatable"`
}

type nodeName struct{ cluster, name string }

type node struct {
	Node
	cluster string
	used    gang.Resources
}

// holds is how many more members with these requests fit beside used.
func (n *node) holds(requests, used gang.Resources) int {
	most := int64(math.MaxInt32)
	for name, amount := range requests {
		most = min(most, (n.Allocatable[name]-used[name])/amount)
	}
	return int(max(most, 0))
}

// selector returns the test of whether a member may run on a node at all.
func selector(needs gang.Needs) func(*node) bool {
	var affinity *nodeaffinity.LazyErrorNodeSelector
	if needs.NodeAffinity != nil {
		affinity = nodeaffinity.NewLazyErrorNodeSelector(needs.NodeAffinity)
	}
	return func(n *node) bool {
		for key, want := range needs.NodeSelector {
			if value, ok := n.Labels[key]; !ok || value != want {
				return false
			}
		}
		if affinity == nil {
			return true
		}
		// A selector that does not parse matches nothing; validation refuses those.
		match, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}})
		return match
	}
}
