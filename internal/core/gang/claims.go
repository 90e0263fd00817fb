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

func (r *Record) hasUnreadClaims() bool {
	return slices.ContainsFunc(r.Roles, func(role model.Role) bool { return role.Needs.HasUnreadClaims() })
}

// ClaimsRead gives a submitted gang its roles again, with what a cluster has found their claims to ask of
// a node. An adopted gang gets the same in its roster.
type ClaimsRead struct {
	Attempt int
	Cluster string
	Roles   []model.Role
}

func (in ClaimsRead) apply(s *step) bool {
	if s.Adopted() || !s.isIn(in.Attempt, events.StateQueued) {
		return false
	}
	if model.CountMembers(in.Roles) != s.Present() || equal(in.Roles, s.Roles) || !in.mayReplace(s.Roles) {
		return false
	}
	s.Roles = in.Roles
	s.Generation++
	switch {
	case s.Hold.Kind == HoldUnreadClaims:
		s.liftHold()
	case s.InLine():
		s.Run = Run{}       // a Slurm job that was asked for may no longer suit
		s.source().queue(s) // the event has the pool's owner read the roles again
	}
	return true
}

// mayReplace keeps a pool's clusters from overwriting one another for ever. A gang stays with the
// cluster that read its claims first, unless that cluster cannot meet them and this one can.
func (in ClaimsRead) mayReplace(stored []model.Role) bool {
	readElsewhere := slices.ContainsFunc(stored, func(role model.Role) bool {
		return role.Needs.Cluster != "" && role.Needs.Cluster != in.Cluster
	})
	if !readElsewhere {
		return true
	}
	return awaitsClaim(stored) && !awaitsClaim(in.Roles)
}

func awaitsClaim(roles []model.Role) bool {
	return slices.ContainsFunc(roles, func(role model.Role) bool { return role.Needs.Awaited != "" })
}
