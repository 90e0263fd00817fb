package placement

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/gang"
)

// Occupant is room on a node that no record books: another scheduler's Pod, or
// what a member has turned out to use beyond its slot. The latter has only requests.
type Occupant struct {
	Namespace string            `json:"namespace,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Requests include a Pod's one of "pods".
	Requests     gang.Resources  `json:"requests,omitempty"`
	HostPorts    []gang.HostPort `json:"hostPorts,omitempty"`
	AntiAffinity []gang.PodTerm  `json:"antiAffinity,omitempty"`
}

// Budget is a PodDisruptionBudget, and how many more Pods it lets go.
type Budget struct {
	Namespace string `json:"namespace"`
	// Selector matches nothing if it is nil.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	Allowed  int                   `json:"allowed"`
}

// SetOccupants replaces those of one node, which need not be known yet.
func (e *Engine) SetOccupants(cluster, node string, occupants []Occupant) {
	e.cluster(cluster, 0).node(cluster, node).occupants = occupants
}

// SetBudgets replaces a cluster's disruption budgets.
func (e *Engine) SetBudgets(cluster string, budgets []Budget) {
	e.cluster(cluster, 0).budgets = budgets
}
