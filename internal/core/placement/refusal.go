package placement

import (
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Refusal keeps members off a node whose kubelet has refused one like them. The node's
// cluster reports it until its time is over, so the engine needs no clock for it.
type Refusal struct {
	// Reason is the kubelet's.
	Reason string `json:"reason"`
	// It covers the members that have all of Features and ask for at least Requests,
	// or with Exact, for just those.
	Requests gang.Resources `json:"requests,omitempty"`
	Exact    bool           `json:"exact,omitempty"`
	Features []string       `json:"features,omitempty"`
	Until    metav1.Time    `json:"until"`
	// Inherent says that the cause is in the member's own spec. Such a refusal is still
	// reported once it is Over, since other nodes may refuse the member too.
	Inherent bool `json:"inherent,omitempty"`
	Over     bool `json:"over,omitempty"`
}

// Covers reports whether a member is like the one that was refused.
func (r Refusal) Covers(needs *gang.Needs) bool {
	for _, feature := range r.Features {
		if !slices.Contains(needs.Features, feature) {
			return false
		}
	}
	requests := maps.Clone(needs.Requests)
	maps.DeleteFunc(requests, func(name string, _ int64) bool { return gang.IsDevice(name) })
	if r.Exact {
		return maps.Equal(r.Requests, requests)
	}
	for name, amount := range r.Requests {
		if requests[name] < amount {
			return false
		}
	}
	return true
}

// Refusal is the one that keeps a member off the node, or nil.
func (n *Node) Refusal(needs *gang.Needs) *Refusal {
	for i := range n.Refusals {
		if !n.Refusals[i].Over && n.Refusals[i].Covers(needs) {
			return &n.Refusals[i]
		}
	}
	return nil
}

// refusedWidely reports whether two kubelets have refused such a member for its own spec.
func (inv *inventory) refusedWidely(needs *gang.Needs) bool {
	inherent := func(r Refusal) bool { return r.Inherent && r.Covers(needs) }
	count := 0
	for i := 0; inv.refusing && i < len(inv.nodes); i++ {
		if slices.ContainsFunc(inv.nodes[i].Refusals, inherent) {
			count++
		}
	}
	return count >= 2
}

// reachNow is none for a gang that kubelets keep refusing. It would preempt on one node
// after another, and run on none.
func (g *entry) reachNow() gang.Reach {
	if slices.ContainsFunc(g.form.shapes, func(s *shape) bool { return s.refused }) {
		return gang.ReachNone
	}
	return g.reach
}

// avoidance says which nodes refusals keep a gang off, or is empty.
func (e *Engine) avoidance(f *form) string {
	avoided := map[int]bool{}
	var soonest *Refusal
	var where string
	for _, s := range f.shapes {
		for node, why := range s.filter {
			if why != refused {
				continue
			}
			avoided[node] = true
			if r := e.nodes[node].Refusal(&s.needs); soonest == nil || r.Until.Before(&soonest.Until) {
				soonest, where = r, e.nodes[node].Name
			}
		}
	}
	if soonest == nil {
		return ""
	}
	return fmt.Sprintf("it does not fit without %s where the kubelet has refused such a member; %s (%s) is tried again at %s",
		plural(len(avoided), "node"), where, soonest.Reason, soonest.Until.UTC().Format(time.RFC3339))
}
