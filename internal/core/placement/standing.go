package placement

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Status changes no decision.
func (e *Engine) Status(now time.Time) model.PoolStatus {
	e.applyRules()
	e.fairSum()
	s := model.PoolStatus{Shares: map[string]model.QueueShare{}}
	for name, q := range e.queues {
		if q.gangs > 0 {
			s.Shares[name] = model.QueueShare{Held: q.cost * q.weight, Fair: q.fair * q.weight}
		}
	}
	for _, g := range e.claims {
		s.Reservations = append(s.Reservations, reserved(g, g.seats, now))
	}
	if f := e.reservation(); f != nil {
		head, due := f.try(f.head.form), time.Time{}
		head.fit(f.head.form.least)
		defer head.undo(0)
		if f.due != never {
			due = time.Unix(0, max(int64(f.due), now.UnixNano()))
		}
		s.Reservations = append(s.Reservations, reserved(f.head, e.seats(f.head.form, head.picks), due))
	}
	return s
}

func reserved(g *entry, seats []seat, due time.Time) model.Reservation {
	r := model.Reservation{Gang: events.GangRef{ID: g.ID, Queue: g.Queue, Name: g.name}, Nominated: g.claim != nil, Nodes: map[string][]string{}, Due: due.UTC()}
	for _, s := range seats {
		r.Nodes[s.node.cluster] = append(r.Nodes[s.node.cluster], s.node.Name)
	}
	for cluster, nodes := range r.Nodes {
		slices.Sort(nodes)
		r.Nodes[cluster] = slices.Compact(nodes)
	}
	return r
}
