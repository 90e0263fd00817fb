package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Handle is enough to find a member on its cluster.
type Handle struct {
	Rank      int
	Node      string
	Namespace string
	// Pod is set in an adopted gang.
	Pod gang.Pod
	// Prepared says that the cluster has had the member, so that one it lacks is gone.
	Prepared bool
	// Stopping says that its gang wants it gone, and Why puts the cause into words.
	Stopping  bool
	Preempted bool
	Why       string
}

// Handles are those of the record's members on a cluster that have not ended.
func Handles(r *gang.Record, cluster string) (handles []Handle) {
	prepared := slices.Contains(r.Prepared, cluster)
	for rank := range r.Members {
		m := &r.Members[rank]
		if m.Cluster != cluster || m.State.Ended() {
			continue
		}
		h := Handle{
			Rank: rank, Node: m.Node, Namespace: r.Roles[m.Role].Namespace, Pod: m.Pod, Prepared: prepared,
			// A workload's owner may mend a stuck Pod in place.
			Stopping: r.State == events.StateStopping || m.Preempted || m.Stuck() && m.Extra && !r.Adopted(),
		}
		switch {
		case r.State == events.StateStopping:
			h.Preempted, h.Why = r.Reason == events.ReasonPreempted, r.Message
		case m.Preempted:
			h.Preempted, h.Why = true, "preempted, as a member beyond its gang's minimum"
		case h.Stopping:
			h.Why = "it could not start: " + m.Message
		}
		handles = append(handles, h)
	}
	return handles
}

// Member is a member for a cluster to run.
type Member struct {
	Handle
	// Extra says that the gang can do without it.
	Extra bool
	// Template is shared, and must not be changed. An adopted gang has none.
	Template *model.Template
	// TimeLimit is set if the member's own is not the gang's, which failure enforces.
	TimeLimit time.Duration

	// Record is its gang's.
	Record *gang.Record

	roleRank, roleSize int
}

// Members are the members of the record's attempt that have yet to start on a cluster.
func Members(r *gang.Record, cluster string) (members []Member, err error) {
	// An Armada gang has a role for each template, all with one name.
	sizes := map[string]int{}
	roleRanks := make([]int, len(r.Members))
	for i := range r.Members {
		name := r.Roles[r.Members[i].Role].Name
		roleRanks[i], sizes[name] = sizes[name], sizes[name]+1
	}
	templates, gangLimit := make([]*model.Template, len(r.Roles)), r.TimeLimit()
	for _, h := range Handles(r, cluster) {
		m := &r.Members[h.Rank]
		role := &r.Roles[m.Role]
		if h.Stopping || m.State != events.MemberPending || m.Leaving {
			continue
		}
		if templates[m.Role] == nil && !r.Adopted() {
			templates[m.Role], err = decodeTemplate(role.Template)
			if err != nil {
				return nil, StartFailures{{Rank: h.Rank, Why: "its template cannot be read: " + err.Error()}}
			}
		}
		member := Member{Handle: h, Extra: m.Extra, Template: templates[m.Role], Record: r, roleRank: roleRanks[h.Rank], roleSize: sizes[role.Name]}
		if role.TimeLimit != gangLimit {
			member.TimeLimit = role.TimeLimit
		}
		members = append(members, member)
	}
	return members, nil
}

// decoded has the last few templates, since each is needed twice for a start, and many gangs have the same.
var decoded = lru.New(32)

func decodeTemplate(encoded []byte) (template *model.Template, err error) {
	key := sha256.Sum256(encoded)
	if known, ok := decoded.Get(key); ok {
		return known.(*model.Template), nil
	}
	err = json.Unmarshal(encoded, &template)
	if err == nil {
		decoded.Add(key, template)
	}
	return template, err
}

// JobID is the member's id as an Armada job.
func (m Member) JobID() string { return ids.Job(m.Record.ID, m.Rank) }

// Role is the member's.
func (m Member) Role() *model.Role { return &m.Record.Roles[m.Record.Members[m.Rank].Role] }

// Env is the variables that Muster gives the member. They go before its own,
// which may refer to them or replace them.
func (m Member) Env(leader gang.Leader) (env []corev1.EnvVar) {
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
