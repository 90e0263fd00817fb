package gang

import (
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Upgrade fills in what an earlier release did not store. The store calls it on each live record that it reads.
func (r *Record) Upgrade() {
	if r.State != events.StateQueued || r.OnHold() {
		return
	}
	// A record that has no Hold field shows a hold only in its reason.
	switch {
	case r.Reason == events.ReasonBackoff:
		r.Hold = Hold{Kind: HoldBackoff, Until: r.Deadline}
	case r.Reason == events.ReasonClaimsNotReady && r.Message == model.ClaimsUnread:
		r.Hold = Hold{Kind: HoldUnreadClaims}
	}
}
