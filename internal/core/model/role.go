package model

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"
)

// Role is a set of members that are made from one template. The first Min are needed,
// and the rest are extras.
type Role struct {
	Name      string        `json:"name"`
	Count     int           `json:"count"`
	Min       int           `json:"min"`
	EndsGang  bool          `json:"endsGang,omitempty"`
	TimeLimit time.Duration `json:"timeLimit,omitempty"`
	JobSet    string        `json:"jobSet,omitempty"`
	Needs     Needs         `json:"needs"`
	// Admitted is set in a submitted gang once a start has been undone because of it. Needs includes it.
	Admitted *Admitted `json:"admitted,omitempty"`
	// Groups are the groups that the role's members are in, the widest first.
	Groups []Group `json:"groups,omitempty"`
	// Namespace and Labels are those of the members' Pods. Other Pods' affinities,
	// and disruption budgets, select by them.
	Namespace string            `json:"namespace,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Class is set only in an adopted gang. The gang's class is the highest of its Pods' classes.
	Class PriorityClass `json:"class,omitzero"`
	// Composite is the UID of the topmost composite that the role's Pods are in, if any. PodGroup then names their own group.
	Composite string `json:"composite,omitempty"`
	PodGroup  string `json:"podGroup,omitempty"`
	// PreemptedWith, if set, is the same in the roles of all the gangs that may be preempted only together.
	PreemptedWith string `json:"preemptedWith,omitempty"`
	// Template is a [Template] in JSON. Only a cluster needs to decode it.
	Template json.RawMessage `json:"template,omitempty"`
}

// Group is a subset of a gang's members whose nodes must all have the same value of a label.
// Its name tells it from the gang's other groups.
type Group struct {
	Name  string `json:"name"`
	Label string `json:"label"`
	// UntilAllocated marks a group that lasts only until the resource claim which its members share has been allocated.
	UntilAllocated bool `json:"untilAllocated,omitempty"`
}

// PermanentGroups are the role's groups, without those that end once a resource claim is allocated.
func (r *Role) PermanentGroups() []Group {
	return slices.DeleteFunc(slices.Clone(r.Groups), func(g Group) bool { return g.UntilAllocated })
}

// AppendRole adds a role to the list. If the last role has no extras and differs from the new one only in its counts,
// that role grows instead. So an Armada gang of identical jobs has one template.
func AppendRole(roles []Role, role Role) []Role {
	if len(roles) == 0 {
		return append(roles, role)
	}
	last := &roles[len(roles)-1]
	withSameCounts := role
	withSameCounts.Count, withSameCounts.Min = last.Count, last.Min
	if last.Min != last.Count || !reflect.DeepEqual(*last, withSameCounts) {
		return append(roles, role)
	}
	last.Count += role.Count
	last.Min += role.Min
	return roles
}

// CountMembers adds up the roles' counts.
func CountMembers(roles []Role) int {
	count := 0
	for i := range roles {
		count += roles[i].Count
	}
	return count
}
