package placement

import (
	"fmt"
	"maps"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// gangDomains says in which domains a started gang's groups and segments lie.
type gangDomains struct {
	record *gang.Record
	pool   *fit.Pool
	// groups has the label value of each group that has members, or room kept for them.
	groups map[model.Group]string
	// joinerRoles has, by role, the roles of a joiner: that role alone, with one member. Joiners share them.
	joinerRoles map[int][]model.Role
}

func newGangDomains(r *gang.Record, pool *fit.Pool) gangDomains {
	d := gangDomains{record: r, pool: pool, groups: map[model.Group]string{}, joinerRoles: map[int][]model.Role{}}
	for i := range r.Members {
		m := &r.Members[i]
		needsNoRoom := m.Extra || m.Released || m.State == events.MemberSucceeded
		if m.State.Ended() && needsNoRoom {
			continue
		}
		for _, group := range r.Roles[m.Role].Groups {
			if value, ok := pool.Node(m.Cluster, m.Node).Label(group.Label); ok {
				d.groups[group] = value
			}
		}
	}
	return d
}

func (d gangDomains) rolesOfJoiner(role int) []model.Role {
	if d.joinerRoles[role] == nil {
		single := d.record.Roles[role]
		single.Count, single.Min = 1, 1
		d.joinerRoles[role] = []model.Role{single}
	}
	return d.joinerRoles[role]
}

func (d gangDomains) groupsWithNoNode(role int) (groups []model.Group) {
	for _, group := range d.record.Roles[role].Groups {
		if _, known := d.groups[group]; !known {
			groups = append(groups, group)
		}
	}
	return groups
}

// groupValuesOf has, by label, the value of each of a role's groups that has a node.
func (d gangDomains) groupValuesOf(role int) (values map[string]string) {
	for _, group := range d.record.Roles[role].Groups {
		value, known := d.groups[group]
		if !known {
			continue
		}
		if values == nil {
			values = map[string]string{}
		}
		values[group.Label] = value
	}
	return values
}

type nodeName struct{ cluster, node string }

// segmentOf lists the nodes of a rank's segment, the rank's own first. It is nil unless segments are required.
func (d gangDomains) segmentOf(rank int) []nodeName {
	r := d.record
	size := r.Topology.Segment
	if size == 0 || r.Topology.Required == "" || rank < 0 {
		return nil
	}
	nodes := []nodeName{{r.Members[rank].Cluster, r.Members[rank].Node}}
	first := rank - rank%size
	for other := first; other < min(first+size, len(r.Members)); other++ {
		nodes = append(nodes, nodeName{r.Members[other].Cluster, r.Members[other].Node})
	}
	return nodes
}

// segmentWithNoNode returns the number of a rank's segment, and true if none of its nodes has the required label.
func (d gangDomains) segmentWithNoNode(rank int) (int, bool) {
	nodes := d.segmentOf(rank)
	if nodes == nil {
		return 0, false
	}
	return rank / d.record.Topology.Segment, !firstValue(nodes, d.record.Topology.Required, d.pool).known
}

func (d gangDomains) confinementOf(pod gang.Joiner) confinement {
	return confinement{
		rule:        d.record.Topology,
		gangValue:   d.record.Domain,
		segment:     d.segmentOf(pod.Rank),
		groupValues: d.groupValuesOf(pod.Role),
	}
}

// confinement is where a joiner must go to keep its gang's topology rules.
type confinement struct {
	rule model.Topology
	// gangValue is the value of the required label that a gang without segments shares.
	gangValue string
	// segment has the nodes of the joiner's segment, and segmentValue is the value that they had at the last call of confine.
	segment      []nodeName
	segmentValue labelValue
	groupValues  map[string]string
}

type labelValue struct {
	value string
	known bool
}

// firstValue is the value of a label on the first of the nodes that has it.
func firstValue(nodes []nodeName, label string, pool *fit.Pool) labelValue {
	for _, name := range nodes {
		if value, ok := pool.Node(name.cluster, name.node).Label(label); ok {
			return labelValue{value: value, known: true}
		}
	}
	return labelValue{}
}

func (c *confinement) segmentHasMoved(pool *fit.Pool) bool {
	return firstValue(c.segment, c.rule.Required, pool) != c.segmentValue
}

// confine returns what a joiner with these roles asks for. Each domain that is known becomes a node selector.
func (c *confinement) confine(roles []model.Role, pool *fit.Pool) ([]model.Role, model.Topology) {
	if c.rule.Required == "" && c.groupValues == nil {
		return roles, model.Topology{}
	}
	role := roles[0]
	groups := role.Groups
	role.Groups = nil
	for _, group := range groups {
		if value, known := c.groupValues[group.Label]; known {
			requireLabel(&role.Needs, group.Label, value)
		} else {
			role.Groups = append(role.Groups, group)
		}
	}
	label := c.rule.Required
	c.segmentValue = firstValue(c.segment, label, pool)
	switch {
	case c.segmentValue.known:
		requireLabel(&role.Needs, label, c.segmentValue.value)
	case label != "" && c.rule.Segment == 0:
		requireLabel(&role.Needs, label, c.gangValue)
	default: // any node that has the label will do
		return []model.Role{role}, model.Topology{Required: label}
	}
	return []model.Role{role}, model.Topology{}
}

// requireLabel makes the needs unsupported if they ask for another value already.
func requireLabel(needs *model.Needs, label, value string) {
	var asked string
	if label == model.ClusterLabel {
		asked = needs.Cluster
		needs.Cluster = value
	} else {
		asked = needs.NodeSelector[label]
		selector := map[string]string{}
		maps.Copy(selector, needs.NodeSelector)
		selector[label] = value
		needs.NodeSelector = selector
	}
	if asked != "" && asked != value {
		needs.Unsupported = fmt.Sprintf("it asks for %s=%s, and must join its gang in %s=%s", label, asked, label, value)
	}
}
