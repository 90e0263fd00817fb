package model

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Refusal keeps members off a node whose kubelet has refused one like them. The node's
// cluster reports it until its time is over, so the engine needs no clock for it.
type Refusal struct {
	// Reason is the kubelet's.
	Reason string `json:"reason"`
	// It covers the members that have all of Features and ask for at least Requests,
	// or with Exact, for just those.
	Requests Resources   `json:"requests,omitempty"`
	Exact    bool        `json:"exact,omitempty"`
	Features []string    `json:"features,omitempty"`
	Until    metav1.Time `json:"until"`
	// Inherent says that the cause is in the member's own spec. Such a refusal is still
	// reported once it is Over, since other nodes may refuse the member too.
	Inherent bool `json:"inherent,omitempty"`
	Over     bool `json:"over,omitempty"`
}

// Covers reports whether a member is like the one that was refused.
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

// Refusal is the one that keeps a member off the node, or nil.
func (n *Node) Refusal(needs *Needs) *Refusal {
	for i := range n.Refusals {
		if !n.Refusals[i].Over && n.Refusals[i].Covers(needs) {
			return &n.Refusals[i]
		}
	}
	return nil
}
