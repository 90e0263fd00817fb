package placement

import (
	"maps"
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// JoinerPlacement is the input for a gang whose joiners have been given slots.
type JoinerPlacement struct {
	Gang gang.Ref
	gang.PlaceJoiners
}

// joining is the part of an entry that makes it a joiner: one Pod, in line under
// its gang's name. Once placed it holds its seat until the record is next seen.
type joining struct {
	gang.Joiner
	parent *entry
	// turn orders a gang's joiners.
	turn int
	// home is the node of the rank that it inherits.
	home *node
	// It must share the gang's required label: with the value domain, or in a gang
	// of segments with the first of peers that has one.
	domain string
	peers  []*node
	// pins have, by label, the value of each of its groups that has members.
	pins map[string]string
}

// replaces reports whether the entry is a joiner without which its gang is short.
func (g *entry) replaces() bool { return g.joining != nil && g.Replaces }

// whole is the gang that an entry is, or is a joiner of.
func (g *entry) whole() *entry {
	if g.joining != nil {
		return g.parent
	}
	return g
}

// setJoiners keeps the joiners that still wait as they did, and replaces the rest.
func (e *Engine) setJoiners(g *entry, r *gang.Record) {
	var wanted []gang.Joiner
	if !g.stopping() {
		wanted = r.Joiners()
	}
	if len(wanted)+len(g.joiners) == 0 {
		return
	}
	e.lastingAt++ // whether a replacement is stranded depends on its gang's seats
	byUID, kept := make(map[string]gang.Joiner, len(wanted)), map[string]*entry{}
	homes := e.groupHomes(r)
	for _, j := range wanted {
		byUID[j.UID] = j
	}
	for _, j := range g.joiners {
		if j.waits() && byUID[j.UID] == j.Joiner && j.limit == g.limit && slices.Equal(j.peers, e.peers(r, j.Rank)) && maps.Equal(j.pins, homes.pins(r, j.Role)) {
			kept[j.UID] = j
		} else {
			e.forget(j)
		}
	}
	g.joiners = make([]*entry, 0, len(wanted))
	adrift := map[model.Group]bool{}
	for _, want := range wanted {
		j := kept[want.UID]
		// If a group or a segment has no known node, one joiner picks its domain, and the rest follow.
		homeless := slices.DeleteFunc(slices.Clone(r.Roles[want.Role].Groups), func(group model.Group) bool { return homes[group] != nil })
		if peers := e.peers(r, want.Rank); peers != nil && labelled(peers, r.Topology.Required) == nil {
			homeless = append(homeless, model.Group{Name: strconv.Itoa(want.Rank / r.Topology.Segment)})
		}
		if slices.ContainsFunc(homeless, func(group model.Group) bool { return adrift[group] }) {
			if j != nil {
				e.forget(j)
			}
			continue
		}
		for _, group := range homeless {
			adrift[group] = true
		}
		if j == nil {
			j = e.newJoiner(g, r, want, homes.pins(r, want.Role))
		}
		g.joiners = append(g.joiners, j)
	}
	g.told = r.JoinWait.Reason
	if len(g.joiners) > 0 {
		e.untold = append(e.untold, g)
	}
}

func (e *Engine) newJoiner(g *entry, r *gang.Record, want gang.Joiner, pins map[string]string) *entry {
	g.turns++
	j := &entry{
		Ref: g.Ref, name: g.name, attempt: g.attempt, revision: g.revision, roles: []model.Role{r.Roles[want.Role]},
		class: g.class, priority: g.priority, arrival: g.arrival, limit: g.limit, traits: g.traits,
		joining: &joining{Joiner: want, parent: g, turn: g.turns, domain: r.Domain, peers: e.peers(r, want.Rank), pins: pins},
	}
	j.roles[0].Count, j.roles[0].Min = 1, 1
	if want.Rank >= 0 {
		j.home = e.node(r.Members[want.Rank].Slot)
	}
	e.admit(j)
	e.enqueue(j)
	return j
}

func (g *entry) joiner(uid string) *entry {
	if i := slices.IndexFunc(g.joiners, func(j *entry) bool { return j.UID == uid }); i >= 0 {
		return g.joiners[i]
	}
	return nil
}

// firstJoiner is the one whose wait stands for the gang's, or nil.
func (g *entry) firstJoiner() (first *entry) {
	for _, j := range g.joiners {
		if j.waits() && (first == nil || inTurn(j, first) < 0) {
			first = j
		}
	}
	return first
}

// dropJoiners forgets a gang's joiners, or only those that are in line.
func (e *Engine) dropJoiners(g *entry, onlyInLine bool) {
	g.joiners = slices.DeleteFunc(g.joiners, func(j *entry) bool {
		if onlyInLine && j.kind == nil {
			return false
		}
		e.forget(j)
		return true
	})
}

// returnHome gives each replacement the room of its own gap, if that is usable,
// before another replacement or a preemptor can take it.
func (r *round) returnHome() {
	var replacements []*entry
	for _, k := range r.kinds {
		if k.replaces && !k.form.obstructed() && !k.form.skewed {
			replacements = append(replacements, k.inTurn...)
		}
	}
	slices.SortFunc(replacements, inTurn)
	for _, g := range replacements {
		if node := g.home.index; g.form.layout.around(node, 0) >= 0 && r.present.holds(g.form.shapes[0], node) > 0 {
			r.place(g, []pick{{0, node, 1}}, "")
		}
	}
}

// seatJoiner adds a placed joiner to its gang's one input.
func (r *round) seatJoiner(g *entry) {
	if r.slots[g.parent] == nil {
		if r.slots == nil {
			r.slots = map[*entry]map[string]gang.Slot{}
		}
		r.slots[g.parent] = map[string]gang.Slot{}
		r.Joined = append(r.Joined, JoinerPlacement{g.Ref, gang.PlaceJoiners{Attempt: g.attempt, Slots: r.slots[g.parent]}})
	}
	r.slots[g.parent][g.UID] = g.slots()[0]
}
