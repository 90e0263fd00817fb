package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/gang"
)

// Settings are a pool's.
type Settings struct {
	// Hierarchy lists topology labels from the widest to the narrowest.
	Hierarchy []string
	// BackfillInOrder backfills in the order of the line, not the shortest first.
	BackfillInOrder bool
	Queues          map[string]QueueSettings
}

// QueueSettings are a queue's. The weight is 1 if it is not set.
type QueueSettings struct {
	Weight float64
	Limits gang.Resources
}

// Engine is one pool's nodes, the gangs that hold them, and the line. It is not
// safe for concurrent use.
type Engine struct {
	settings Settings
	clusters map[string]*cluster
	gangs    map[string]*entry
	// These count changes, to date what has been worked out: any at all, those
	// that may have made room, and calls of Decide.
	version, freed, rounds int
	derived
}

// derived is all that is built again when the nodes change.
type derived struct {
	*catalogue
	present *plane
	empty   *plane // made when first needed
	future  *future

	queues map[string]*queue
	kinds  []*kind
	kindOf map[kindKey]*kind
	untold []*entry // they may need to be told why they wait

	holders  []*entry // by end
	yielding map[yieldKey]map[*entry]bool
	claims   []*entry

	// head is the first gang in line that does not fit. Room is gathered for it
	// once some has been freed that was not enough.
	head      *entry
	gathering bool
	decidedAt int // the freed of the last round

	fair memo[float64]
}

// New returns an engine with no nodes and no gangs.
func New(settings Settings) *Engine {
	e := &Engine{settings: settings, clusters: map[string]*cluster{}, gangs: map[string]*entry{}}
	e.rebuild()
	return e
}

func (e *Engine) rebuild() {
	old, inv := e.derived, newInventory(e.clusters, e.settings.Hierarchy)
	e.derived = derived{
		catalogue: newCatalogue(inv), present: emptyPlane(inv), claims: old.claims,
		queues: map[string]*queue{}, kindOf: map[kindKey]*kind{}, yielding: map[yieldKey]map[*entry]bool{},
	}
	e.version++
	e.freed++
	for _, g := range old.holders {
		e.admit(g)
		for i := range g.seats {
			g.seats[i].shape = g.form.shapes[g.form.roles[g.seats[i].role].part]
		}
		e.hold(g)
	}
	waiting := slices.DeleteFunc(slices.Collect(maps.Values(e.gangs)), (*entry).holds)
	slices.SortFunc(waiting, inTurn)
	for _, g := range waiting {
		e.admit(g)
		e.enqueue(g)
	}
	// A change of nodes must not cost the head what has been gathered for it.
	e.head, e.gathering = old.head, old.gathering
	for name, was := range old.queues {
		q := e.queue(name)
		q.peak, q.trough = max(q.cost, was.peak), min(q.cost, was.trough)
	}
}

func (e *Engine) admit(g *entry) {
	g.form, g.queue = e.form(g.roles, g.topology), e.queue(g.Queue)
	g.queue.gangs++
}

// SetGang brings the engine up to date with a gang's record, which may be in
// any state. A record that refused a decision thereby frees its room.
func (e *Engine) SetGang(r *gang.Record) {
	g, running := e.gangs[r.ID], r.HoldsRoom() && slices.ContainsFunc(r.Members, func(m gang.Member) bool { return !m.State.Ended() })
	if g != nil && g.attempt == r.Attempt {
		if waits := !g.holds() || g.claim != nil; waits && r.InLine() {
			return
		} else if !waits && running {
			e.update(g, r)
			return
		}
	}
	e.RemoveGang(r.ID)
	if !r.InLine() && !running {
		return
	}
	g = &entry{
		Ref: r.Ref(), name: r.Name, attempt: r.Attempt, roles: r.Roles, topology: r.Topology, class: r.Class, priority: r.Priority,
		arrival: r.Arrival(), limit: cmp.Or(r.TimeLimit(), forever), failedOn: r.FailedOn, told: r.Reason,
	}
	e.gangs[g.ID] = g
	if e.admit(g); running {
		e.update(g, r)
	} else {
		e.enqueue(g)
	}
}

// update makes a holder's seats and end those of its record.
func (e *Engine) update(g *entry, r *gang.Record) {
	since := instant(r.PlacedAt.UnixNano())
	end := since.add(g.limit)
	if r.State == events.StateStopping || g.stopping() { // a victim's record may not show it yet
		end = soon
	} else if !r.StartedAt.IsZero() {
		end = instant(r.StartedAt.UnixNano()).add(g.limit)
	}
	same, live := true, 0
	for rank := range r.Members {
		m := &r.Members[rank]
		if m.State.Ended() {
			continue
		} else if m.Preempted {
			g.markLeaving(int32(rank))
		}
		same = same && live < len(g.seats) && g.seats[live].node.Name == m.Node && g.seats[live].node.cluster == m.Cluster
		live++
	}
	if same = same && live == len(g.seats); same && end == g.end {
		return
	}

	if g.holds() {
		e.release(g)
	}
	if !same {
		e.freed++
		g.seats = make([]seat, 0, live)
		for rank := range r.Members {
			if m := &r.Members[rank]; !m.State.Ended() {
				g.seats = append(g.seats, e.seat(g, rank, m.Slot, m.Extra))
			}
		}
	}
	g.since, g.end, g.lender = since, end, r.Lender
	e.hold(g)
}

func (e *Engine) seat(g *entry, rank int, slot gang.Slot, extra bool) seat {
	return seat{
		node: e.node(slot), shape: g.form.shapes[g.form.roles[slot.Role].part],
		rank: int32(rank), role: int32(slot.Role), extra: extra,
	}
}

// RemoveGang forgets a gang and frees its room.
func (e *Engine) RemoveGang(id string) {
	g := e.gangs[id]
	if g == nil {
		return
	}
	delete(e.gangs, id)
	if g.holds() {
		e.vacate(g)
	} else {
		e.dequeue(g)
	}
	if g.queue.gangs--; g.queue.gangs == 0 && e.head == nil { // otherwise its peak still counts
		delete(e.queues, g.Queue)
	}
}

// vacate takes away a gang's seats, or its claim.
func (e *Engine) vacate(g *entry) {
	e.release(g)
	if g.claim != nil {
		e.claims = slices.DeleteFunc(e.claims, func(other *entry) bool { return other == g })
	}
	g.holding = holding{}
	e.freed++
}
