package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// SetGang brings the engine up to date with a gang's record, which may be in
// any state. A record that refused a decision thereby frees its room.
func (e *Engine) SetGang(r *gang.Record) {
	g, seated := e.gangs[r.ID], r.BookedRanks()
	if g != nil && g.attempt == r.Attempt && g.revision == r.Generation {
		if g.waits() && r.InLine() {
			if g.adopted && g.told != r.Reason { // it has been incomplete in between
				g.told, e.untold = r.Reason, append(e.untold, g)
			}
			return
		} else if !g.waits() && len(seated) > 0 {
			e.update(g, r, seated)
			return
		}
	}
	e.RemoveGang(r.ID)
	if !r.InLine() && len(seated) == 0 {
		return
	}
	g = &entry{
		Ref: r.Ref(), name: r.Name, attempt: r.Attempt, revision: r.Generation, roles: r.Roles, topology: r.Topology,
		class: r.Class, priority: r.Priority, arrival: r.Arrival(), limit: limitOf(r), failedOn: r.FailedOn, told: r.Reason,
		traits: traits{reach: r.Preempts, adopted: r.Adopted(), service: r.LongRunning},
	}
	e.gangs[g.ID] = g
	e.admit(g)
	if len(seated) > 0 {
		e.update(g, r, seated)
	} else {
		e.enqueue(g)
	}
}

func limitOf(r *gang.Record) time.Duration {
	if r.LongRunning {
		return forever
	}
	return cmp.Or(r.TimeLimit(), forever)
}

// update makes a holder's seats, end and joiners those of its record.
func (e *Engine) update(g *entry, r *gang.Record, seated []int) {
	g.noteLeaving(r)
	g.limit = limitOf(r)
	from := slices.MaxFunc([]time.Time{r.PlacedAt, r.StartedAt, r.JoinedAt}, time.Time.Compare)
	end := instant(from.UnixNano()).add(g.limit)
	if r.State == events.StateStopping || g.stopping() { // a victim's record may not show it yet
		end = soon
	}
	same := len(g.roles) == len(r.Roles) && slices.EqualFunc(g.seats, seated, func(s seat, rank int) bool {
		m := &r.Members[rank]
		return s.node.Name == m.Node && s.node.cluster == m.Cluster && int(s.rank) == rank && int(s.role) == m.Role &&
			s.extra == (m.Extra && !r.PreemptedWhole) && s.gap == m.State.Ended() && s.going == going(m)
	})
	if !same || end != g.end || g.class != r.Class || g.reach != r.Preempts {
		if g.holds() {
			e.release(g)
		}
		if g.class != r.Class || g.reach != r.Preempts { // a rollout has changed them
			g.class, g.reach = r.Class, r.Preempts
			e.freed++
		}
		if !same {
			e.reseat(g, r, seated)
		}
		g.since, g.end, g.lender = instant(r.PlacedAt.UnixNano()), end, r.Lender
		e.hold(g)
	}
	e.setJoiners(g, r)
}

func going(m *gang.Member) bool { return m.Leaving && !m.State.Ended() }

// noteLeaving follows who is on the way out. An adopted gang's ranks pass from Pod
// to Pod, and a newcomer must not be taken for the victim that had its rank.
func (g *entry) noteLeaving(r *gang.Record) {
	if g.adopted {
		maps.DeleteFunc(g.leaving, func(rank int32, _ bool) bool {
			m := &r.Members[rank]
			return m.Pod.UID != g.pods[rank] || m.State.Ended() || !m.Extra
		})
		g.pods, g.keepsGaps = g.pods[:0], false
		for i := range r.Members {
			m := &r.Members[i]
			g.pods = append(g.pods, m.Pod.UID)
			g.keepsGaps = g.keepsGaps || !m.State.Ended() && !m.Leaving && !r.Adoption.Phase.Over()
		}
	}
	for rank := range r.Members {
		if m := &r.Members[rank]; m.Preempted && !m.State.Ended() {
			g.markLeaving(int32(rank))
		}
	}
}

func (e *Engine) reseat(g *entry, r *gang.Record, seated []int) {
	e.freed++
	g.seats = make([]seat, 0, len(seated))
	if len(g.roles) != len(r.Roles) {
		g.roles = r.Roles
		e.reform(g)
	}
	for _, rank := range seated {
		m := &r.Members[rank]
		s := e.seat(g, rank, m.Slot)
		s.extra, s.gap, s.going = m.Extra && !r.PreemptedWhole, m.State.Ended(), going(m)
		g.seats = append(g.seats, s)
	}
}

func (e *Engine) seat(g *entry, rank int, slot gang.Slot) seat {
	if g.joining != nil {
		slot.Role = 0 // it has only its own
	}
	return seat{node: e.node(slot), shape: g.form.shapes[g.form.roles[slot.Role].part], rank: int32(rank), role: int32(slot.Role)}
}
