package gang

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// HasClaims reports whether any member has volume claims or resource claims.
func (r *Record) HasClaims() bool {
	return slices.ContainsFunc(r.Roles, func(role model.Role) bool { return role.Needs.Claims })
}

// ClaimsRead gives a submitted gang its roles as a cluster has read their claims. An adopted
// gang gets that in its roster. The gang stays with one cluster's reading, unless that
// awaits something and another's does not.
type ClaimsRead struct {
	Attempt int
	Cluster string
	Roles   []model.Role
}

func (in ClaimsRead) apply(s *step) bool {
	awaits := func(role model.Role) bool { return role.Needs.Awaited != "" }
	elsewhere := slices.ContainsFunc(s.Roles, func(role model.Role) bool { return role.Needs.Cluster != "" && role.Needs.Cluster != in.Cluster })
	if !s.in(in.Attempt, events.StateQueued) || s.Adopted() || model.CountMembers(in.Roles) != s.Present() || same(in.Roles, s.Roles) ||
		elsewhere && (slices.ContainsFunc(in.Roles, awaits) || !slices.ContainsFunc(s.Roles, awaits)) {
		return false
	}
	s.Roles = in.Roles
	s.Generation++
	if s.InLine() {
		s.Run = Run{} // a Slurm job that was asked for may no longer suit
		s.queue()
	}
	return true
}
