package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// entry is one attempt of a gang, or one of its joiners. It is either in line, or holds seats.
type entry struct {
	gang.Ref
	name     string
	attempt  int
	revision int
	roles    []model.Role
	topology model.Topology
	class    model.PriorityClass
	priority float64
	arrival  uint64
	limit    time.Duration // forever if it has none
	failedOn []gang.Slot
	told     events.Reason
	traits

	form  *form
	rules int // how many there were when it was given its form
	queue *queue
	kind  *kind // while it is in line
	holding

	// A gang has joiners, and has had turns of them in all. A joiner has joining.
	joiners []*entry
	turns   int
	*joining
}

// traits are those of a gang that its joiners share, beside its class.
type traits struct {
	reach            model.PreemptionScope
	adopted, service bool
}

// waits reports whether it is in line or has a claim.
func (g *entry) waits() bool { return g.kind != nil || g.claim != nil }

// kind is the gangs in line that differ only in their turn and time limit. If
// one does not fit, none does.
type kind struct {
	kindKey
	inTurn, shortest []*entry
	index            int // in Engine.kinds
	// lasting is set if its gangs can never start. They then stand outside their
	// queue's line and demand.
	lasting   *gang.Wait
	passedAt  int // the round in which it was stranded, or its queue's limit held it back
	verdict   verdict
	noVictims victimSearch
}

type kindKey struct {
	queue             *queue
	form              *form
	class             int32
	reach             model.PreemptionScope
	borrows, replaces bool
}

// inTurn orders the gangs of one queue.
func inTurn(a, b *entry) int {
	switch {
	case a.replaces() != b.replaces(): // the rest of its gang idles without it
		return firstIf(a.replaces(), b.replaces())
	case a.class.Value != b.class.Value: // then the higher class
		return cmp.Compare(b.class.Value, a.class.Value)
	case a.priority != b.priority: // then Armada's priority, where lower goes first
		return cmp.Compare(a.priority, b.priority)
	}
	return byArrival(a, b)
}

func byArrival(a, b *entry) int {
	if a.arrival != b.arrival {
		return cmp.Compare(a.arrival, b.arrival)
	}
	if order := cmp.Compare(a.ID, b.ID); order != 0 { // the gangs of one file have ids in its order
		return order
	} else if a.joining == nil || b.joining == nil {
		return firstIf(a.joining == nil, b.joining == nil)
	}
	return cmp.Compare(a.turn, b.turn)
}

// firstIf orders what something is true of before what it is not.
func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// inLine is the line's total order: within a class, the queue that holds the
// least for its weight goes first.
//
// The gang's own size is left out of that, unlike in Armada. With it, a large
// gang would stay behind any stream of small ones from another queue.
func (e *Engine) inLine(a, b *entry) int {
	if a.class.Value == b.class.Value && a.queue != b.queue && !a.replaces() && !b.replaces() {
		if order := cmp.Compare(e.standing(a.queue), e.standing(b.queue)); order != 0 {
			return order
		}
	}
	return inTurn(a, b)
}

func shortestFirst(a, b *entry) int {
	if a.limit != b.limit {
		return cmp.Compare(a.limit, b.limit)
	}
	return inTurn(a, b)
}

func (e *Engine) enqueue(g *entry) {
	key := kindKey{g.queue, g.form, g.class.Value, g.reachNow(), g.borrows(), g.replaces()}
	k := e.kindOf[key]
	if k == nil {
		k = &kind{kindKey: key, index: len(e.kinds)}
		e.kindOf[key], e.kinds = k, append(e.kinds, k)
	}
	g.kind, k.inTurn, k.shortest = k, insert(k.inTurn, g, inTurn), insert(k.shortest, g, shortestFirst)
	if k.lasting == nil {
		g.queue.join(g)
	}
	e.untold = append(e.untold, g)
	e.version++
}

func (e *Engine) dequeue(g *entry) {
	k := g.kind
	g.kind, k.inTurn, k.shortest = nil, remove(k.inTurn, g, inTurn), remove(k.shortest, g, shortestFirst)
	if k.lasting == nil {
		g.queue.leave(g)
	}
	if len(k.inTurn) == 0 {
		last := e.kinds[len(e.kinds)-1]
		e.kinds[k.index], last.index = last, k.index
		e.kinds = e.kinds[:len(e.kinds)-1]
		delete(e.kindOf, k.kindKey)
	}
	if e.head == g {
		e.setHead(nil)
	}
	e.version++
}

// insert and remove keep a list sorted. Gangs mostly join at the end and leave
// from the front, and both of those are quick.
func insert(list []*entry, g *entry, order func(a, b *entry) int) []*entry {
	if len(list) == 0 || order(list[len(list)-1], g) < 0 {
		return append(list, g)
	}
	i, _ := slices.BinarySearchFunc(list, g, order)
	return slices.Insert(list, i, g)
}

func remove(list []*entry, g *entry, order func(a, b *entry) int) []*entry {
	i := 0
	if list[0] != g {
		i, _ = slices.BinarySearchFunc(list, g, order)
	}
	if i > len(list)/2 {
		return slices.Delete(list, i, i+1)
	}
	copy(list[1:], list[:i])
	list[0] = nil
	return list[1:]
}
