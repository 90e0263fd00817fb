package model

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// Piece is the members that one submission brings to one gang.
type Piece struct {
	// Spec has no name if the gang is to be named after its id.
	Spec  Spec   `json:"spec"`
	Roles []Role `json:"roles"`
	// ClientIDs has an entry for each member if the gang is MultiPiece, and otherwise
	// one for the whole gang. It is empty if no clientId is set.
	ClientIDs []string `json:"clientIds,omitempty"`
	// Form, Path and Line say how and where the piece is written in its job file.
	Form string `json:"-"`
	Path string `json:"path,omitempty"`
	Line int    `json:"line"`
}

// Without returns the piece's roles, less some members. Those are given by their indexes in the piece, in ascending order.
func (p Piece) Without(members []int) []Role {
	if len(members) == 0 {
		return p.Roles
	}
	var roles []Role
	end := 0 // the index that follows the role's last member
	for _, role := range p.Roles {
		end += role.Count
		removed, _ := slices.BinarySearch(members, end)
		members = members[removed:]
		role.Count -= removed
		role.Min = role.Count
		if role.Count > 0 {
			roles = append(roles, role)
		}
	}
	return roles
}

// CheckSize says why the gang cannot have that many members, or returns nil.
func (s Spec) CheckSize(members int) error {
	if members <= s.Size {
		return nil
	}
	return fmt.Errorf("cannot submit more jobs to gang than specified in gang cardinality: "+
		"gang %s would have %d members, and its cardinality is %d", s.Name, members, s.Size)
}

// CheckAgrees names the first setting in which a later piece's spec differs from the gang's, or returns nil.
func (s Spec) CheckAgrees(other Spec) error {
	if name, expected, got := firstDifference(s.gangWideSettings(), other.gangWideSettings(), "none"); name != "" {
		return fmt.Errorf("inconsistent %s in gang %s: expected %s but got %s", name, s.Name, expected, got)
	}
	if name, expected, got := s.Placeholder.FirstDifference(other.Placeholder); name != "" {
		return fmt.Errorf("inconsistent %s in gang %s: expected %s but got %s; %s", name, s.Name, expected, got, SamePlaceholderAdvice)
	}
	return nil
}

// gangWideSettings are those in which all the pieces of a gang must agree.
func (s Spec) gangWideSettings() []setting {
	return []setting{
		{"gang cardinality", strconv.Itoa(s.Size)},
		{"PriorityClassName", s.Class.Name},
		{"nodeUniformityLabel", s.Topology.Required},
		{"preferred-topology", s.Topology.Preferred},
		{"segment", strconv.Itoa(s.Topology.Segment)},
		{"pool", s.Pool},
		{"on-member-failure", string(s.OnMemberFailure)},
		{"on-preemption", string(s.OnPreemption)},
		{"max-restarts", strconv.Itoa(s.MaxRestarts)},
	}
}

// setting is a name and a value, both as a message would show them.
type setting struct{ name, value string }

// firstDifference compares two lists of the same settings. It shows an empty value as ifEmpty.
func firstDifference(ours, theirs []setting, ifEmpty string) (name, ourValue, theirValue string) {
	for i := range ours {
		if ours[i] != theirs[i] {
			return ours[i].name, cmp.Or(ours[i].value, ifEmpty), cmp.Or(theirs[i].value, ifEmpty)
		}
	}
	return "", "", ""
}
