package placement

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Decisions are what one round decided. A gang is in at most one of Placed, Joined and Waiting.
type Decisions struct {
	// Placed gangs hold their room from now on.
	Placed []Placement
	// Joined gangs have joiners that hold their room from now on.
	Joined []JoinerPlacement
	// Preemptions are new. Each preemptor's room is held from now on.
	Preemptions []Nomination
	// Waiting gangs have a new reason, which [Engine.ExplainQuickly] puts into words.
	Waiting []gang.Ref

	// WakeAt is when the next round should run even if nothing changes, or zero. It replaces that of any earlier round.
	// It is the first due time that this round weighed a gang against, or when a gang's arrival takes over from its score.
	WakeAt time.Time
}

// Empty reports whether nothing was decided for any gang. WakeAt may still be set.
func (d Decisions) Empty() bool {
	return len(d.Placed)+len(d.Joined)+len(d.Preemptions)+len(d.Waiting) == 0
}

// Placement is the input for a placed gang's record.
type Placement struct {
	Gang gang.Ref
	gang.Place
}

// JoinerPlacement is the input for a gang whose joiners have been given slots.
type JoinerPlacement struct {
	Gang gang.Ref
	gang.PlaceJoiners
}

// decisionLog collects a round's decisions.
type decisionLog struct {
	Decisions
	// started has each entry that was given room. Some may have lost it again.
	started []*entry
	// joinerSlots has the slots of each element of Joined, by gang.
	joinerSlots map[*entry]map[string]gang.Slot
}

// addPlacement records an entry that has just been given its room.
func (d *decisionLog) addPlacement(g *entry) {
	d.started = append(d.started, g)
	if g.joining != nil {
		d.addJoiner(g)
		return
	}
	place := gang.Place{Attempt: g.attempt, Generation: g.generation, Slots: g.slots(), Lender: g.lender}
	if g.topology.Required != "" && g.topology.Segment == 0 {
		place.Domain, _ = g.members[0].Node.Label(g.topology.Required)
	}
	d.Placed = append(d.Placed, Placement{g.ref(), place})
}

// addJoiner adds a joiner to its gang's one input.
func (d *decisionLog) addJoiner(g *entry) {
	slots := d.joinerSlots[g.wholeGang()]
	if slots == nil {
		if d.joinerSlots == nil {
			d.joinerSlots = map[*entry]map[string]gang.Slot{}
		}
		slots = map[string]gang.Slot{}
		d.joinerSlots[g.wholeGang()] = slots
		d.Joined = append(d.Joined, JoinerPlacement{g.ref(), gang.PlaceJoiners{Attempt: g.attempt, Slots: slots}})
	}
	slots[g.joining.UID] = g.slots()[0]
}

// revisePlacement follows a gang that has lost some or all of the room that this round gave it.
func (d *decisionLog) revisePlacement(g *entry) {
	i := slices.IndexFunc(d.Placed, func(p Placement) bool { return p.Gang.ID == g.ID })
	if g.isHolder() {
		d.Placed[i].Slots = g.slots()
	} else {
		d.Placed = slices.Delete(d.Placed, i, i+1)
	}
}

// dropJoiner follows a joiner that has lost the room that this round gave it.
func (d *decisionLog) dropJoiner(g *entry) {
	slots := d.joinerSlots[g.wholeGang()]
	delete(slots, g.joining.UID)
	if len(slots) == 0 {
		delete(d.joinerSlots, g.wholeGang())
		d.Joined = slices.DeleteFunc(d.Joined, func(joined JoinerPlacement) bool { return joined.Gang.ID == g.ID })
	}
}
