package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Member is a member for a cluster to start.
type Member struct {
	Handle
	// Extra says that the gang can do without the member.
	Extra bool
	// Template is shared, and must not be changed. It is nil if the member's Pod exists already.
	Template *model.Template
	// TimeLimit is set if the member's own limit differs from the gang's, which the service failure enforces.
	TimeLimit time.Duration
	// Record is the gang's record.
	Record *gang.Record

	roleRank, roleSize int
}

// Members returns the members of the record's attempt that have yet to start on a cluster.
func Members(r *gang.Record, cluster string) ([]Member, error) {
	var members []Member
	roleRanks, roleSizes := ranksInRoles(r)
	templates := make([]*model.Template, len(r.Roles))
	gangTimeLimit := r.TimeLimit()
	for _, h := range Handles(r, cluster) {
		m := &r.Members[h.Rank]
		if h.Stopping || m.State != events.MemberPending || m.Leaving {
			continue
		}
		role := &r.Roles[m.Role]
		if templates[m.Role] == nil && m.Pod.UID == "" {
			template, err := decodeTemplate(role.Template)
			if err != nil {
				return nil, StartFailures{{Rank: h.Rank, Why: "its template cannot be read: " + err.Error()}}
			}
			templates[m.Role] = template
		}
		member := Member{
			Handle:   h,
			Extra:    m.Extra,
			Template: templates[m.Role],
			Record:   r,
			roleRank: roleRanks[h.Rank],
			roleSize: roleSizes[role.Name],
		}
		if role.TimeLimit != gangTimeLimit {
			member.TimeLimit = role.TimeLimit
		}
		members = append(members, member)
	}
	return members, nil
}

// ranksInRoles returns each member's rank within its role, and each role's size. It goes by the
// role's name, because an Armada gang has a role for each different template, all with one name.
func ranksInRoles(r *gang.Record) (ranks []int, sizes map[string]int) {
	ranks = make([]int, len(r.Members))
	sizes = map[string]int{}
	for rank := range r.Members {
		name := r.Roles[r.Members[rank].Role].Name
		ranks[rank] = sizes[name]
		sizes[name]++
	}
	return ranks, sizes
}

// decodedTemplates caches the last few, since a start needs each twice, and many gangs have the same template.
var decodedTemplates = lru.New(32)

func decodeTemplate(encoded []byte) (*model.Template, error) {
	key := sha256.Sum256(encoded)
	if cached, ok := decodedTemplates.Get(key); ok {
		return cached.(*model.Template), nil
	}
	template := new(model.Template)
	if err := json.Unmarshal(encoded, template); err != nil {
		return nil, err
	}
	decodedTemplates.Add(key, template)
	return template, nil
}

// JobID is the member's id as an Armada job.
func (m Member) JobID() string { return ids.Job(m.Record.ID, m.Rank) }

// Role returns the member's role.
func (m Member) Role() *model.Role { return &m.Record.Roles[m.Record.Members[m.Rank].Role] }

// Env returns the variables that Muster gives the member. They go before the member's own,
// which may refer to them or replace them.
func (m Member) Env(leader gang.Leader) []corev1.EnvVar {
	var env []corev1.EnvVar
	r, role := m.Record, m.Role()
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
	set("MUSTER_LEADER_ADDR", leader.Addr)
	set("MUSTER_LEADER_PORT", strconv.Itoa(leader.Port))
	return env
}
