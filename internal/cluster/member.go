package cluster

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/ids"
)

// Member is a member for a cluster to run.
type Member struct {
	Rank int
	Node string
	// Extra says that its failure to start is its own, and no Refusal.
	Extra bool
	// Template is shared by the members of a role.
	Template *gang.Template
	// TimeLimit is set if the member's own is not the gang's, which failure enforces.
	TimeLimit time.Duration

	record             *gang.Record
	roleRank, roleSize int
}

// Members are the members of the record's attempt that should run on a cluster.
func Members(r *gang.Record, cluster string) (members []Member, err error) {
	// An Armada gang has a role for each template, all with one name.
	sizes, ranks := map[string]int{}, map[string]int{}
	for i := range r.Members {
		sizes[r.Roles[r.Members[i].Role].Name]++
	}
	templates, gangLimit := make([]*gang.Template, len(r.Roles)), r.TimeLimit()
	for rank := range r.Members {
		m := &r.Members[rank]
		role := &r.Roles[m.Role]
		ranks[role.Name]++
		if m.Cluster != cluster || m.Preempted || m.State.Ended() {
			continue
		}
		if templates[m.Role] == nil {
			if err := json.Unmarshal(role.Template, &templates[m.Role]); err != nil {
				return nil, Refusal{Rank: rank, Why: "its template cannot be read: " + err.Error()}
			}
		}
		member := Member{
			Rank: rank, Node: m.Node, Extra: m.Extra, Template: templates[m.Role],
			record: r, roleRank: ranks[role.Name] - 1, roleSize: sizes[role.Name],
		}
		if role.TimeLimit != gangLimit {
			member.TimeLimit = role.TimeLimit
		}
		members = append(members, member)
	}
	return members, nil
}

// JobID is the member's id as an Armada job.
func (m Member) JobID() string { return ids.Job(m.record.ID, m.Rank) }

// Env is the variables that Muster gives the member. They go before its own,
// which may refer to them or replace them.
func (m Member) Env() (env []corev1.EnvVar) {
	r := m.record
	role := &r.Roles[r.Members[m.Rank].Role]
	set := func(name, value string) { env = append(env, corev1.EnvVar{Name: name, Value: value}) }
	set("ARMADA_JOB_ID", m.JobID())
	set("ARMADA_QUEUE", r.Queue)
	set("ARMADA_JOB_SET_ID", cmp.Or(role.JobSet, r.JobSet))
	if r.Size > 1 {
		set("ARMADA_GANG_ID", r.Name)
		set("ARMADA_GANG_CARDINALITY", strconv.Itoa(len(r.Members)))
		if r.Topology.Required != "" && r.Topology.Segment == 0 {
			set("ARMADA_GANG_NODE_UNIFORMITY_LABEL_NAME", r.Topology.Required)
			set("ARMADA_GANG_NODE_UNIFORMITY_LABEL_VALUE", r.Domain)
		}
	}
	set("MUSTER_GANG_ID", r.ID)
	set("MUSTER_RANK", strconv.Itoa(m.Rank))
	set("MUSTER_SIZE", strconv.Itoa(len(r.Members)))
	set("MUSTER_ROLE", role.Name)
	set("MUSTER_ROLE_RANK", strconv.Itoa(m.roleRank))
	set("MUSTER_ROLE_SIZE", strconv.Itoa(m.roleSize))
	set("MUSTER_ATTEMPT", strconv.Itoa(r.Attempt))
	set("MUSTER_NODE", m.Node)
	set("MUSTER_LEADER_ADDR", r.Leader.Addr)
	set("MUSTER_LEADER_PORT", strconv.Itoa(r.Leader.Port))
	return env
}
