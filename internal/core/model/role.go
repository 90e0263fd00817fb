package model

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"
)

// Role is a run of members made from one template. The first Min are needed,
// and the rest are extras.
type Role struct {
	Name      string        `json:"name"`
	Count     int           `json:"count"`
	Min       int           `json:"min"`
	EndsGang  bool          `json:"endsGang,omitempty"`
	TimeLimit time.Duration `json:"timeLimit,omitempty"`
	JobSet    string        `json:"jobSet,omitempty"`
	Needs     Needs         `json:"needs"`
	// Groups are those that its members are in, the widest first.
	Groups []Group `json:"groups,omitempty"`
	// Namespace and Labels are the members' Pods', which other Pods' affinities
	// and disruption budgets select by.
	Namespace string            `json:"namespace,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Class is set in an adopted gang, whose own is that of its highest Pod.
	Class PriorityClass `json:"class,omitzero"`
	// Template is a [Template] in JSON. Only a cluster needs to decode it.
	Template json.RawMessage `json:"template,omitempty"`
}

// Group is those of a gang's members that must share the value of a node label.
// The name tells it from the gang's other groups.
type Group struct {
	Name  string `json:"name"`
	Label string `json:"label"`
	// UntilAllocated marks one that lasts only until the resource claim which they share has its devices.
	UntilAllocated bool `json:"untilAllocated,omitempty"`
}

// AppendRole adds a role, or grows the last one if the two differ only in
// count. So an Armada gang of identical jobs has one template.
func AppendRole(roles []Role, role Role) []Role {
	if len(roles) > 0 {
		last, same := &roles[len(roles)-1], role
		same.Count, same.Min = last.Count, last.Min
		if last.Min == last.Count && reflect.DeepEqual(*last, same) {
			last.Count, last.Min = last.Count+role.Count, last.Min+role.Min
			return roles
		}
	}
	return append(roles, role)
}

// CountMembers counts the members of roles.
func CountMembers(roles []Role) (n int) {
	for i := range roles {
		n += roles[i].Count
	}
	return n
}

// PermanentGroups are the role's groups, without those that end once a resource claim is allocated.
func (r *Role) PermanentGroups() []Group {
	return slices.DeleteFunc(slices.Clone(r.Groups), func(g Group) bool { return g.UntilAllocated })
}
