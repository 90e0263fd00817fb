package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
)

// booking is a member taking room, or with a sign of -1 giving it back.
type booking struct {
	at    time.Time
	sign  int64
	run   *history.Run
	needs history.Resources
}

// noDoubleBooking: no node ever holds more than it has. A member holds its room from its
// placement, not just from its start, so a slow start cannot hide room that was given twice.
func noDoubleBooking(w *world, f *Finding) {
	bookings := map[*history.Node][]booking{}
	for g, a := range w.attempts {
		for _, r := range a.runs {
			node, role, from := w.nodes[nodeName{r.Cluster, r.Node}], g.asked.Role(r.Rank), r.Start
			if a.placed != nil && a.placed.StoredAt.Before(from) {
				from = a.placed.StoredAt
			}
			if node == nil || node.Pool != g.asked.Pool {
				f.breach(g.id, "rank %d of attempt %d ran on %s/%s, which is no node of the pool %s", r.Rank, a.number, r.Cluster, r.Node, g.asked.Pool)
			} else if role != nil && w.end(r).After(from) {
				bookings[node] = append(bookings[node], booking{from, 1, r, role.Needs}, booking{w.end(r), -1, r, role.Needs})
			}
		}
	}
	for i := range w.Setup.Nodes {
		node := &w.Setup.Nodes[i]
		f.saw("nodes used", len(bookings[node]) > 0)
		checkNode(f, node, bookings[node])
	}
}

func checkNode(f *Finding, node *history.Node, bookings []booking) {
	slices.SortStableFunc(bookings, func(a, b booking) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.sign, b.sign)) })
	held, holders := history.Resources{}, map[*history.Run]bool{}
	for _, b := range bookings {
		var over string
		var full bool
		for name, amount := range b.needs {
			held[name] += b.sign * amount
			if held[name] > node.Capacity[name] {
				over = max(over, name)
			}
			full = full || held[name] == node.Capacity[name]
		}
		if b.sign < 0 {
			delete(holders, b.run)
			continue
		}
		f.saw("bookings", true)
		f.saw("bookings that filled a node", full)
		if over != "" {
			var others []string
			for r := range holders {
				others = append(others, fmt.Sprintf("%s attempt %d rank %d", r.Gang, r.Attempt, r.Rank))
			}
			slices.Sort(others)
			f.breach(b.run.Gang, "with rank %d of attempt %d at %s, %s/%s held %g %s of %g; also there: %q",
				b.run.Rank, b.run.Attempt, b.at, node.Cluster, node.Name, float64(held[over])/1000, over, float64(node.Capacity[over])/1000, others)
		}
		holders[b.run] = true
	}
}
