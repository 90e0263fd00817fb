package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Engine is one pool's nodes, the gangs that hold them, and the line. It is not
// safe for concurrent use.
type Engine struct {
	settings    model.PoolSettings
	clusters    map[string]*cluster
	gangs       map[string]*entry
	occupancies []*occupancy
	// These count changes, to date what has been worked out: any at all, those
	// that may have made room, and calls of Decide.
	version, freed, rounds int
	// These count changes to the lasting pool, and to where affinities and spread constraints are met.
	lastingAt, anchored int
	derived
}

// derived is all that is built again when the nodes change.
type derived struct {
	*catalogue
	present *plane
	empty   *plane // made when first needed
	future  *future
	lasting *plane // made when first needed

	// occupied is what occupants hold, by resource.
	occupied      []int64
	occupiedNodes int
	// applied is how many of the rules every gang and occupant has been tried
	// against, and liveRules how many there were after the rebuild.
	applied, liveRules int

	queues map[string]*queue
	kinds  []*kind
	kindOf map[kindKey]*kind
	untold []*entry // they may need to be told why they wait

	holders   []*entry // by end
	yielding  map[yieldKey]map[*entry]bool
	shrinking map[*entry]bool // they have Pods that are being deleted
	claims    []*entry

	// head is the first gang in line that does not fit. Room is gathered for it
	// once some has been freed that was not enough.
	head      *entry
	gathering bool
	decidedAt int // the freed of the last round

	fair memo[float64]
}

// New returns an engine with no nodes and no gangs.
func New(settings model.PoolSettings) *Engine {
	e := &Engine{settings: settings, clusters: map[string]*cluster{}, gangs: map[string]*entry{}}
	e.rebuild()
	return e
}

func (e *Engine) rebuild() {
	old, inv := e.derived, newInventory(e.clusters, e.settings.Hierarchy)
	e.derived = derived{
		catalogue: newCatalogue(inv), present: emptyPlane(inv), claims: old.claims,
		queues: map[string]*queue{}, kindOf: map[kindKey]*kind{}, yielding: map[yieldKey]map[*entry]bool{},
		shrinking: map[*entry]bool{}, occupied: make([]int64, len(inv.resources)),
	}
	e.version++
	e.freed++
	for _, o := range e.occupancies {
		o.load = load{}
		e.occupy(o)
	}
	for _, g := range old.holders {
		e.admit(g)
		e.hold(g)
	}
	waiting := slices.DeleteFunc(slices.Collect(e.entries), (*entry).holds)
	slices.SortFunc(waiting, inTurn)
	for _, g := range waiting {
		e.admit(g)
		e.enqueue(g)
	}
	e.liveRules = len(e.rules)
	// A change of nodes must not cost the head what has been gathered for it.
	e.head, e.gathering = old.head, old.gathering
	for name, was := range old.queues {
		q := e.queue(name)
		q.peak, q.trough = max(q.cost, was.peak), min(q.cost, was.trough)
	}
}

// entries yields every gang and joiner, in no order.
func (e *Engine) entries(yield func(*entry) bool) {
	for _, g := range e.gangs {
		if !yield(g) || slices.ContainsFunc(g.joiners, func(j *entry) bool { return !yield(j) }) {
			return
		}
	}
}

func (e *Engine) admit(g *entry) {
	e.reform(g)
	g.queue = e.queue(g.Queue)
	g.queue.gangs++
}

// reform gives an entry that is neither booked nor in line its form, and its seats their shapes.
func (e *Engine) reform(g *entry) {
	roles, topology := g.roles, g.topology
	if g.joining != nil {
		roles, topology = g.confined()
	}
	g.form = e.form(roles, topology)
	g.rules = len(e.rules)
	for i := range g.seats {
		g.seats[i].shape = g.form.shapes[g.form.roles[g.seats[i].role].part]
	}
}

// RemoveGang forgets a gang and frees its room.
func (e *Engine) RemoveGang(id string) {
	if g := e.gangs[id]; g != nil {
		delete(e.gangs, id)
		e.dropJoiners(g, false)
		e.forget(g)
	}
}

func (e *Engine) forget(g *entry) {
	if g.holds() {
		e.vacate(g)
	} else {
		e.dequeue(g)
	}
	g.queue.gangs--
	if g.queue.gangs == 0 && e.head == nil { // otherwise its peak still counts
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
