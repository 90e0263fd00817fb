package placement

import (
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// releaseNewStorage ends a holder's booking of storage once it is bound. Its volumes then exist, and their driver
// reports that much less. To go on booking them would count them twice, and promise that preemption frees them.
func (reg *registry) releaseNewStorage(g *entry, r *gang.Record) {
	if g.isProvisioned || !r.FullyBound() || !slices.ContainsFunc(g.roles, needsNewStorage) {
		return
	}
	reg.holders.update(g, func() {
		g.isProvisioned = true
		reg.makeRequest(g)
	})
}

func needsNewStorage(role model.Role) bool {
	for name := range role.Needs.Requests {
		if model.IsNewStorage(name) {
			return true
		}
	}
	return false
}

func withoutNewStorage(roles []model.Role) []model.Role {
	roles = slices.Clone(roles)
	for i := range roles {
		requests := maps.Clone(roles[i].Needs.Requests)
		maps.DeleteFunc(requests, func(name string, _ int64) bool { return model.IsNewStorage(name) })
		roles[i].Needs.Requests = requests
	}
	return roles
}
