package placement

import (
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// plane is what is free on each node, at one time. It can be less than nothing
// where a claim overlaps its victims.
type plane struct {
	*inventory
	free  []int64   // by node, then resource
	sum   []float64 // by resource, of those that have a total
	marks marks
	// vacant is set for the empty pool.
	vacant bool
	// log lists the nodes that changed, after the first dropped changes.
	log     []int32
	dropped int
	views   map[viewKey]*view
}

type viewKey struct {
	*shape
	*tree
}

func emptyPlane(inv *inventory) *plane {
	return (&plane{inventory: inv, free: inv.allocatable, sum: inv.total}).clone()
}

func (p *plane) clone() *plane {
	c := &plane{inventory: p.inventory, free: slices.Clone(p.free), sum: slices.Clone(p.sum), views: map[viewKey]*view{}}
	for _, counts := range p.marks {
		c.marks = append(c.marks, maps.Clone(counts))
	}
	return c
}

func (p *plane) on(node int) []int64 {
	return p.free[node*len(p.resources):][:len(p.resources)]
}

// book takes asks from a node, that many times; a negative count gives back.
func (p *plane) book(node int, asks []int64, count int) {
	free := p.on(node)
	for r, amount := range asks {
		was := max(free[r], 0)
		free[r] -= amount * int64(count)
		p.sum[r] += float64(max(free[r], 0) - was)
	}
	p.touch(node)
}

func (p *plane) touch(node int) {
	// A view that is further behind than this is as quick to count again.
	if keep := len(p.nodes) + shelfSize; len(p.log) >= 2*keep {
		p.dropped, p.log = p.dropped+keep, slices.Delete(p.log, 0, keep)
	}
	p.log = append(p.log, int32(node))
}

func (p *plane) bookSeats(seats []seat, count int) {
	for i := range seats {
		s := &seats[i]
		if s.node.index >= 0 {
			p.book(s.node.index, s.shape.asks, count)
		}
		if s.shape.ties != nil {
			p.mark(s.shape.ties.marks, s.node, count)
		}
	}
}

// lacks reports whether the whole plane has too little for a gang's minimum. It
// needs no view, which matters when thousands of different requests wait.
func (p *plane) lacks(f *form) bool {
	for r, amount := range f.asks {
		if p.total[r] > 0 && amount > p.sum[r]+slack*p.total[r] {
			return true
		}
	}
	return false
}

// holds is how many more members of a shape a node has room for.
func (p *plane) holds(s *shape, node int) int {
	if s.lacking || !s.filter.allows(node) {
		return 0
	}
	room := s.roomIn(p.on(node))
	if room > 0 && s.ties != nil {
		return p.admits(s.ties, node, room)
	}
	return room
}

func (s *shape) roomIn(amounts []int64) int {
	most := int64(model.MaxSize)
	for r, free := range amounts {
		switch amount := s.asks[r]; {
		case amount == 0 || free>>17 >= amount: // more than MaxSize fit, and dividing is slow
		case free < amount:
			return 0
		default:
			most = min(most, free/amount)
		}
	}
	return int(most)
}

// view counts the room for one shape on a plane, in each domain of a tree.
type view struct {
	viewKey
	plane  *plane
	seen   int     // how many of the plane's changes
	byNode []int32 // by position
	room   [][]int // by level, then domain
	// most is no less than the room of a level's roomiest domain, and roomiest
	// is where the last search found that. Both save scanning a level.
	most     []int
	roomiest int
	// sizes has, for each shelf, bit n set if one of its nodes has room for n; the
	// last bit stands for any more. It is worked out when asked for, if 0.
	sizes []uint64
	// These are for a shape with ties.
	anchorsAt int
	overlaps  map[overlap]int
}

// maxViewNodes bounds the memory of a plane's views.
const maxViewNodes = 1 << 24

func (p *plane) view(s *shape, l *tree) *view {
	key := viewKey{s, l}
	if p.views[key] == nil {
		for other := range p.views { // any will do; no decision depends on which are kept
			if len(p.views)*(len(p.nodes)+1024) <= maxViewNodes {
				break
			}
			delete(p.views, other)
		}
		v := &view{viewKey: key, plane: p, seen: -1, byNode: make([]int32, len(l.nodes)), sizes: make([]uint64, len(l.levels[l.shelves()].labelled))}
		for _, level := range l.levels {
			v.room, v.most = append(v.room, make([]int, len(level.labelled))), append(v.most, 0)
		}
		p.views[key] = v
	}
	return p.views[key]
}

// sync catches up with the plane. Call it before reading any count.
func (v *view) sync() *view {
	p := v.plane
	if v.ties != nil && v.anchorsMoved() || v.seen < p.dropped {
		for position := range v.nodes {
			v.recount(position)
		}
	} else {
		for _, node := range p.log[v.seen-p.dropped:] {
			if position := v.position[node]; position >= 0 {
				v.recount(position)
			}
		}
	}
	v.seen = p.dropped + len(p.log)
	return v
}

func (v *view) recount(position int) {
	change := v.plane.holds(v.shape, v.nodes[position]) - int(v.byNode[position])
	if change == 0 {
		return
	}
	v.byNode[position] += int32(change)
	spreads := v.spreads()
	for i := range v.levels {
		room := &v.room[i][v.levels[i].of[position]]
		if spreads {
			*room += v.spreadChange(i, position, change)
		} else {
			*room += change
		}
		v.most[i] = max(v.most[i], *room)
	}
	v.sizes[v.levels[v.shelves()].of[position]] = 0
}

// in is the room in a domain.
func (v *view) in(d domain) int { return v.sync().room[d.level][d.index] }

// anyHas reports whether some domain of a level has room for that many.
func (v *view) anyHas(level, members int) bool {
	if v.sync().most[level] < members {
		return false
	}
	if room := v.room[level]; v.roomiest >= len(room) || room[v.roomiest] < members {
		v.most[level] = 0
		for d, here := range room {
			if here > v.most[level] {
				v.most[level], v.roomiest = here, d
			}
		}
	}
	return v.most[level] >= members
}

// leastSize is the lowest bit of a shelf's sizes. The shelf must have room.
func (v *view) leastSize(shelf int) uint64 {
	if v.sizes[shelf] == 0 {
		from, to := v.span(domain{v.shelves(), shelf})
		for _, room := range v.byNode[from:to] {
			v.sizes[shelf] |= 1 << min(room, 63) &^ 1
		}
	}
	return v.sizes[shelf] & -v.sizes[shelf]
}
