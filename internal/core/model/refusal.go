package model

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Refusal keeps members off a node whose kubelet has refused a similar member. The node's
// cluster says when a refusal is over, so the engine needs no clock for that.
type Refusal struct {
	// Reason is the reason that the kubelet gave.
	Reason string `json:"reason"`
	// The refusal covers the members that have all of Features and ask for at least Requests.
	// With Exact, it covers only those that ask for exactly Requests.
	Requests Resources   `json:"requests,omitempty"`
	Exact    bool        `json:"exact,omitempty"`
	Features []string    `json:"features,omitempty"`
	Until    metav1.Time `json:"until"`
	// Inherent says that the cause is in the member's own spec. Such a refusal is still
	// reported once it is Over, since other nodes may refuse the member too.
	Inherent bool `json:"inherent,omitempty"`
	Over     bool `json:"over,omitempty"`
}

// Covers reports whether a member is similar to the member that was refused.
func (r Refusal) Covers(needs *Needs) bool {
	for _, feature := range r.Features {
		if !slices.Contains(needs.Features, feature) {
			return false
		}
	}
	requests := maps.Clone(needs.Requests)
	maps.DeleteFunc(requests, func(name string, _ int64) bool { return IsDevice(name) })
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

// Refusal returns a refusal that keeps a member with those needs off the node, or nil.
func (n *Node) Refusal(needs *Needs) *Refusal {
	for i := range n.Refusals {
		if !n.Refusals[i].Over && n.Refusals[i].Covers(needs) {
			return &n.Refusals[i]
		}
	}
	return nil
}
