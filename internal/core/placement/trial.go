package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// trial puts one gang's members on a plane. What it has put stays booked until undo.
type trial struct {
	*plane
	form   *form
	layout *layout
	views  []*view // by part
	picks  []pick
	// segment is the size of the segments that it keeps together, or 0.
	segment int
	// budget is what is left for searching, and gaveUp that it has ever run out.
	budget int
	gaveUp bool
	// grouped is the most groups that it has found room for.
	grouped int
}

// pick is some members of one part, on one node.
type pick struct{ part, node, count int }

func (p *plane) try(f *form) *trial {
	t := &trial{plane: p, form: f, layout: f.layout, views: make([]*view, len(f.shapes)), budget: searchBudget}
	for part, s := range f.shapes {
		t.views[part] = p.view(s, t.layout.tree)
	}
	if f.topology.Required != "" {
		t.segment = f.topology.Segment
	}
	return t
}

func (t *trial) put(part, node, count int) {
	t.bookMembers(node, t.form.shapes[part], count)
	t.picks = append(t.picks, pick{part, node, count})
}

// undo takes back all but the first keep picks.
func (t *trial) undo(keep int) {
	t.bookPicks(t.form, t.picks[keep:], -1)
	t.picks = t.picks[:keep]
}

func (p *plane) bookPicks(f *form, picks []pick, sign int) {
	for _, pick := range picks {
		p.bookMembers(pick.node, f.shapes[pick.part], sign*pick.count)
	}
}

func (p *plane) bookMembers(node int, s *shape, count int) {
	p.book(node, s.asks, count)
	if s.ties != nil {
		p.mark(s.ties.marks, p.nodes[node], count)
	}
}

// fill puts members of one part in a domain that has room for them, on as few of
// its subdomains as it can: the roomiest whole, and the rest in the tightest.
func (t *trial) fill(part int, d domain, members int) {
	if d.level == t.layout.deepest() || members == 1 {
		t.fillNodes(part, d, members)
		return
	}
	from, to := t.layout.inside(d, d.level+1)
	for members > 0 {
		room, best := t.views[part].sync().room[d.level+1], from
		for child := from; child < to; child++ {
			if fits := room[best] >= members; !fits && room[child] > room[best] || fits && room[child] >= members && room[child] < room[best] {
				best = child
			}
		}
		count := min(members, room[best])
		t.fill(part, domain{d.level + 1, best}, count)
		members -= count
	}
}

// fillNodes uses the fullest nodes first, and among those the fullest shelf's,
// so that whole nodes and racks stay free.
func (t *trial) fillNodes(part int, d domain, members int) {
	v, shelves := t.views[part], t.layout.shelves()
	from, to := t.layout.inside(d, shelves)
	for members > 0 {
		room, best, least := v.sync().room[shelves], -1, uint64(math.MaxUint64)
		for shelf := from; shelf < to; shelf++ {
			if room[shelf] == 0 {
				continue
			}
			if size := v.leastSize(shelf); size < least || size == least && room[shelf] < room[best] {
				best, least = shelf, size
			}
		}
		first, end := t.layout.span(domain{shelves, best})
		tightest := int32(math.MaxInt32)
		for _, room := range v.byNode[first:end] {
			if room > 0 {
				tightest = min(tightest, room)
			}
		}
		for position := first; position < end && members > 0; position++ {
			if v.byNode[position] == tightest {
				count := min(members, int(tightest))
				t.put(part, t.layout.nodes[position], count)
				members -= count
				if v.spreads() {
					break // the counts of the nodes around it are out of date
				}
			}
		}
	}
}

// seat is one member's room.
type seat struct {
	node       *node
	shape      *shape
	rank, role int32
	extra      bool
	// gap marks one with no Pod, kept for a replacement, and going one whose Pod is being deleted.
	gap, going bool
}

// seats deals each part's nodes to its roles, needed members first, and returns
// them in rank order.
func (inv *inventory) seats(f *form, picks []pick) []seat {
	total, byPart := 0, make([][]pick, len(f.shapes))
	for _, p := range picks {
		total, byPart[p.part] = total+p.count, append(byPart[p.part], p)
	}
	seats := make([]seat, 0, total)
	deal := func(role, members int, extra bool) {
		part := f.roles[role].part
		for ; members > 0 && len(byPart[part]) > 0; members-- {
			next := &byPart[part][0]
			seats = append(seats, seat{node: inv.nodes[next.node], shape: f.shapes[part], role: int32(role), extra: extra})
			next.count--
			if next.count == 0 {
				byPart[part] = byPart[part][1:]
			}
		}
	}
	for i, role := range f.roles {
		deal(i, role.min, false)
	}
	if total > len(seats) {
		for i, role := range f.roles {
			deal(i, role.count-role.min, true)
		}
		slices.SortStableFunc(seats, func(a, b seat) int { return cmp.Compare(a.role, b.role) })
	}
	for rank := range seats {
		seats[rank].rank = int32(rank)
	}
	return seats
}

func (g *entry) slots() []gang.Slot {
	slots := make([]gang.Slot, len(g.seats))
	for i, s := range g.seats {
		slots[i] = gang.Slot{Role: int(s.role), Cluster: s.node.cluster, Node: s.node.Name}
	}
	if g.joining != nil {
		slots[0].Role = g.Role
	}
	return slots
}
