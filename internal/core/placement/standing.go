package placement

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// Standing is how a pool is shared out, and whom its room is kept for.
type Standing struct {
	Shares       map[string]Share `json:"shares"`
	Reservations []Reservation    `json:"reservations"`
}

// Share is a queue's dominant share of the pool: what it holds, and what it is owed.
type Share struct {
	Held float64 `json:"held"`
	Fair float64 `json:"fair"`
}

// Reservation is a preemptor's claim, or else where the head of the line would
// start if every holder ran to its time limit.
type Reservation struct {
	Gang  events.GangRef `json:"gang"`
	Claim bool           `json:"claim,omitempty"`
	// Nodes are by cluster.
	Nodes map[string][]string `json:"nodes"`
	// Due is zero if it is not known.
	Due time.Time `json:"due,omitzero"`
}

// Standing changes no decision.
func (e *Engine) Standing(now time.Time) Standing {
	e.applyRules()
	e.fairSum()
	s := Standing{Shares: map[string]Share{}}
	for name, q := range e.queues {
		if q.gangs > 0 {
			s.Shares[name] = Share{Held: q.cost * q.weight, Fair: q.fair * q.weight}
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

func reserved(g *entry, seats []seat, due time.Time) Reservation {
	r := Reservation{Gang: events.GangRef{ID: g.ID, Queue: g.Queue, Name: g.name}, Claim: g.claim != nil, Nodes: map[string][]string{}, Due: due.UTC()}
	for _, s := range seats {
		r.Nodes[s.node.cluster] = append(r.Nodes[s.node.cluster], s.node.Name)
	}
	for cluster, nodes := range r.Nodes {
		slices.Sort(nodes)
		r.Nodes[cluster] = slices.Compact(nodes)
	}
	return r
}
