package model

import "slices"

// Piece is the members that one submission brings to one gang.
type Piece struct {
	// Spec has no name if the gang is to be named after its id.
	Spec  Spec   `json:"spec"`
	Roles []Role `json:"roles"`
	// ClientIDs has one for each member of a joinable gang, and one for the whole
	// of any other. It is empty if none is set.
	ClientIDs []string `json:"clientIds,omitempty"`
	// Form, Path and Line say how and where the piece is written in its job file.
	Form string `json:"-"`
	Path string `json:"path,omitempty"`
	Line int    `json:"line"`
}

// Without returns the piece's roles, less the members at the sorted indexes.
func (p Piece) Without(members []int) []Role {
	if len(members) == 0 {
		return p.Roles
	}
	var roles []Role
	first := 0
	for _, role := range p.Roles {
		from, _ := slices.BinarySearch(members, first)
		first += role.Count
		to, _ := slices.BinarySearch(members, first)
		role.Count -= to - from
		if role.Count > 0 {
			role.Min = role.Count
			roles = append(roles, role)
		}
	}
	return roles
}
