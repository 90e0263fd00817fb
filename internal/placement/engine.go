package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/gang"
)

// Engine is one pool's nodes, the gangs that hold them, and the line. It is not
// safe for concurrent use.
type Engine struct {
	nodes  []*node // ready ones, in order of cluster and name
	byName map[nodeName]*node
	gangs  map[string]*entry
	line   []*entry
	// room counts the times that room may have appeared, and shape those that
	// the nodes changed. A gang is tried again only if one has moved on.
	room, shape int
}

type entry struct {
	gang.Ref
	name    string
	attempt int
	roles   []gang.Role
	held    []gang.Slot

	// The rest matter only while it is in line.
	class    int32
	priority float64
	arrival  uint64
	topology gang.Topology
	reason   events.Reason
	triedAt  int // the value of room
	lasting  gang.Wait
	judgedAt int // the value of shape that lasting is for
}

// Decision is the input for one gang's record. Exactly one of the two is set.
type Decision struct {
	Gang  gang.Ref
	Place *gang.Place
	Wait  *gang.Wait
}

// New returns an engine with no nodes and no gangs.
func New() *Engine {
	return &Engine{byName: map[nodeName]*node{}, gangs: map[string]*entry{}, room: 1, shape: 1}
}

// SetGang brings the engine up to date with a gang's record, which may be in
// any state. A record that refused a decision thereby frees its room.
func (e *Engine) SetGang(r *gang.Record) {
	old := e.gangs[r.ID]
	if old != nil && old.held == nil && r.InLine() && old.attempt == r.Attempt {
		return
	}
	next := &entry{
		Ref: r.Ref(), name: r.Name, attempt: r.Attempt, roles: r.Roles,
		class: r.Class.Value, priority: r.Priority, arrival: r.Arrival(), topology: r.Topology, reason: r.Reason,
	}
	if r.HoldsRoom() {
		for i := range r.Members {
			if !r.Members[i].State.Ended() {
				next.held = append(next.held, r.Members[i].Slot)
			}
		}
	}
	if old != nil && old.held != nil && slices.Equal(old.held, next.held) {
		return
	}
	e.RemoveGang(r.ID)
	switch {
	case r.InLine():
		i, _ := slices.BinarySearchFunc(e.line, next, inOrder)
		e.line = slices.Insert(e.line, i, next)
	case next.held == nil:
		return
	}
	e.gangs[r.ID] = next
	e.book(next, 1)
}

// RemoveGang forgets a gang and frees its room.
func (e *Engine) RemoveGang(id string) {
	g := e.gangs[id]
	if g == nil {
		return
	}
	delete(e.gangs, id)
	if g.held != nil {
		e.book(g, -1)
		e.room++
	} else if i, ok := slices.BinarySearchFunc(e.line, g, inOrder); ok {
		e.line = slices.Delete(e.line, i, i+1)
	}
}

func (e *Engine) book(g *entry, sign int) {
	for _, slot := range g.held {
		e.node(nodeName{slot.Cluster, slot.Node}).used.Add(g.roles[slot.Role].Needs.Requests, sign)
	}
}

// inOrder is the line's total order.
func inOrder(a, b *entry) int {
	return cmp.Or(
		cmp.Compare(b.class, a.class),       // the higher class
		cmp.Compare(a.priority, b.priority), // then Armada's priority, where lower goes first
		cmp.Compare(a.arrival, b.arrival),   // then the earlier submission
		cmp.Compare(a.ID, b.ID),             // then the order in their file
	)
}

// Decide goes down the line and places each gang that fits. Their room is held
// from now on. It gives a Wait only where the reason has changed.
func (e *Engine) Decide(time.Time) (decisions []Decision) {
	e.line = slices.DeleteFunc(e.line, func(g *entry) bool {
		if g.triedAt == e.room {
			return false
		}
		g.triedAt = e.room
		if place := e.place(g); place != nil {
			g.held = place.Slots
			e.book(g, 1)
			decisions = append(decisions, Decision{Gang: g.Ref, Place: place})
			return true
		}
		if e.reason(g) != g.reason {
			wait := e.wait(g)
			g.reason = wait.Reason
			decisions = append(decisions, Decision{Gang: g.Ref, Wait: &wait})
		}
		return false
	})
	return decisions
}

// SetNodes replaces a cluster's nodes. What is booked on a node that is absent
// stays booked, in case it returns.
func (e *Engine) SetNodes(cluster string, nodes []Node) {
	for name, n := range e.byName {
		if name.cluster == cluster {
			n.Ready = false
		}
	}
	for _, observed := range nodes {
		e.node(nodeName{cluster, observed.Name}).Node = observed
	}
	e.nodes = slices.DeleteFunc(slices.Collect(maps.Values(e.byName)), func(n *node) bool { return !n.Ready })
	slices.SortFunc(e.nodes, func(a, b *node) int {
		// Comparing lengths first puts a-2 before a-10.
		return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	e.room++
	e.shape++
}

func (e *Engine) node(name nodeName) *node {
	if e.byName[name] == nil {
		e.byName[name] = &node{cluster: name.cluster, used: gang.Resources{}}
	}
	return e.byName[name]
}
