package query

import "github.com/muster-scheduler/muster/internal/core/gang"

// MembersRequest names nodes of one cluster.
type MembersRequest struct {
	Nodes []string `json:"nodes"`
}

// LiveMember says that an attempt has a member on a node. An attempt is listed once, however many members it has.
type LiveMember struct {
	Gang    gang.Ref `json:"gang"`
	Attempt int      `json:"attempt"`
	Node    string   `json:"node"`
}
