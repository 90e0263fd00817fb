package gang

import (
	"fmt"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// submitted is the source of a gang whose members Muster creates, from its roles' templates.
type submitted struct{}

func (submitted) enforcesTimeLimit() bool { return true }
func (submitted) canChangeCluster() bool  { return true }
func (submitted) fillsGaps() bool         { return false }

// fillSlots has nothing to add, since a slot and its role's template are all that a member needs.
func (submitted) fillSlots(*step) {}

// resetRoles has nothing to do, since every attempt has the same roles.
func (submitted) resetRoles(*step) {}

// minimum counts the members that are still to be submitted as needed.
func (submitted) minimum(r *Record) int {
	extras := 0
	for i := range r.Roles {
		extras += r.Roles[i].Count - r.Roles[i].Min
	}
	return r.Size - extras
}

func (submitted) queue(s *step) {
	if s.hasUnreadClaims() {
		s.putOnHold(Hold{Kind: HoldUnreadClaims}, events.ReasonClaimsNotReady, model.ClaimsUnread)
		s.emit(events.Waiting)
		return
	}
	s.enter(events.StateQueued, "", "")
	s.emit(events.Queued)
}

// expireUnplaced acts on the assembly timeout, which is the only deadline that such a gang has.
func (submitted) expireUnplaced(s *step) {
	message := fmt.Sprintf("only %d of %d members were submitted within %s", s.Present(), s.Size, s.AssemblyTimeout)
	s.finish(events.StateFailed, events.ReasonAssemblyTimeout, message)
}

// timesStartOf leaves out a stuck member, whose report has already said why it cannot start.
func (submitted) timesStartOf(_ *Record, m *Member) bool { return m.staying() && !m.Stuck() }
