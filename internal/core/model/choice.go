package model

// MaxChoiceRoles bounds the roles of a gang that has a [Choice], since each selection that is tried costs a pass over them.
const MaxChoiceRoles = 128

// Choice says which of a gang's Pods may make up its minimum, where more than one selection would do.
// It has either groups or Pods. The options are in order of preference, and no role is listed twice.
type Choice struct {
	// Min is how many of the groups, or how many of the Pods, must start.
	Min    int         `json:"min"`
	Groups []Choice    `json:"groups,omitempty"`
	Pods   []RoleCount `json:"pods,omitempty"`
}

// RoleCount is a number of Pods of one role.
type RoleCount struct {
	Role  int `json:"role"`
	Count int `json:"count"`
}

// IsMetBy reports whether a selection, which has a number of Pods for each role, reaches the minimum.
func (c *Choice) IsMetBy(counts []int) bool {
	started := 0
	for i := range c.Groups {
		if c.Groups[i].IsMetBy(counts) {
			started++
		}
	}
	for _, pods := range c.Pods {
		started += min(counts[pods.Role], pods.Count)
	}
	return started >= c.Min
}

// WithCounts returns a copy of the roles, in which each has the given number of members, and needs them all.
func WithCounts(roles []Role, counts []int) []Role {
	counted := make([]Role, len(roles))
	for i, role := range roles {
		role.Count, role.Min = counts[i], counts[i]
		counted[i] = role
	}
	return counted
}

// CountsOf returns each role's count.
func CountsOf(roles []Role) []int {
	counts := make([]int, len(roles))
	for i := range roles {
		counts[i] = roles[i].Count
	}
	return counts
}
