package query

import "github.com/muster-scheduler/muster/internal/core/gang"

// ClusterMembers asks a cluster's owner which of the installation's members are alive on some
// nodes. The answer is from the cluster itself, whatever the records say.
var ClusterMembers = Question[MembersRequest, []LiveMember]{"muster.owner.cluster.", "members"}

// MembersRequest names nodes of one cluster.
type MembersRequest struct {
	Nodes []string `json:"nodes"`
}

// LiveMember says that an attempt has a member on a node. There is one for each attempt.
type LiveMember struct {
	Gang    gang.Ref `json:"gang"`
	Attempt int      `json:"attempt"`
	Node    string   `json:"node"`
}
