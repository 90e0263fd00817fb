package placement

import (
	"iter"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// registry turns records into entries, and keeps the entries' requests valid.
type registry struct {
	*state
	// segmentedGangs has the gangs whose joiners depend on the labels of their segments' nodes, with their last records.
	segmentedGangs map[*entry]*gang.Record
	// nextPods has the last entry of each live workload that has gone on to its next Pods, since that has their place in line.
	nextPods map[string]*entry
	// rulesApplied is how many Pod rules have been tested against every entry and occupant.
	rulesApplied int
	// rulesInUse is how many Pod rules there were in the first round that had any, since the last reindex.
	rulesInUse int
}

func newRegistry(s *state) *registry {
	return &registry{state: s, segmentedGangs: map[*entry]*gang.Record{}, nextPods: map[string]*entry{}}
}

func (reg *registry) set(r *gang.Record) {
	g, bookedRanks := reg.gangs[r.ID], r.BookedRanks()
	isCurrent := g != nil && g.attempt == r.Attempt && g.generation == r.Generation
	if isCurrent && g.isWaiting() && r.InLine() {
		// A workload's record loses its reason if the workload is incomplete for a while.
		if g.adopted && g.reportedReason != r.Reason {
			g.reportedReason = r.Reason
			reg.staleReasons.add(g)
		}
		return
	}
	if isCurrent && !g.isWaiting() && len(bookedRanks) > 0 {
		reg.updateHolder(g, r, bookedRanks)
		return
	}

	reg.remove(r.ID)
	switch {
	case len(bookedRanks) > 0:
		reg.updateHolder(reg.add(r), r, bookedRanks)
	case r.InLine():
		added := reg.add(r)
		if !r.NextPodsAt.IsZero() {
			reg.placeLate(added, reg.nextPods[r.ID].ifSamePods(r))
			reg.nextPods[r.ID] = added
		}
		if r.Adoption.Choice != nil {
			added.choice = &choice{Choice: r.Adoption.Choice}
			reg.choosers.Insert(added)
		}
		reg.line.add(added)
	case r.State.Final():
		reg.forget(r.ID)
	}
}

// add returns an entry that is neither in line nor a holder yet.
func (reg *registry) add(r *gang.Record) *entry {
	g := newEntry(r, reg.queues.Get(r.Queue))
	reg.makeRequest(g)
	reg.gangs[g.ID] = g
	reg.lastArrival = max(reg.lastArrival, g.Arrival)
	reg.gangsInQueue[g.Queue]++
	return g
}

// forget is for a gang that has ended.
func (reg *registry) forget(id string) {
	reg.remove(id)
	delete(reg.nextPods, id)
}

func (reg *registry) remove(id string) {
	g := reg.gangs[id]
	if g == nil {
		return
	}
	delete(reg.gangs, id)
	reg.gangsInQueue[g.Queue]--
	if reg.gangsInQueue[g.Queue] == 0 {
		delete(reg.gangsInQueue, g.Queue)
	}
	for _, joiner := range g.joiners {
		reg.state.remove(joiner)
	}
	g.joiners = nil
	delete(reg.segmentedGangs, g)
	reg.choosers.Delete(g)
	reg.state.remove(g)
}

// updateHolder makes a holder's members, end, class and joiners those of its record.
func (reg *registry) updateHolder(g *entry, r *gang.Record, bookedRanks []int) {
	reg.choosers.Delete(g)
	g.followLeavingMembers(r)
	g.timeLimit = timeLimitOf(r)
	g.displacedBy = r.DisplacedBy
	if r.State == events.StateStopping {
		g.willRequeue = r.Outcome == events.StateQueued
	}
	end, joinedAt := g.endIn(r), joinTimesOf(r, bookedRanks)
	sameMembers := g.hasMembersOf(r, bookedRanks)
	sameTimes := end == g.end && maps.Equal(joinedAt, g.joinedAt)
	if !sameMembers || !sameTimes || g.Class != r.Class || g.declaredScope != r.Preempts {
		reg.holders.update(g, func() {
			g.Class = r.Class // a rollout can change the class and the scope
			g.declaredScope = r.Preempts
			g.placedAt = instantOf(r.PlacedAt)
			g.end = end
			g.joinedAt = joinedAt
			g.lender = r.Lender
			if !sameMembers {
				reg.readMembers(g, r, bookedRanks)
			}
		})
	}
	reg.releaseNewStorage(g, r)
	reg.setJoiners(g, r)
}

func (reg *registry) readMembers(g *entry, r *gang.Record, bookedRanks []int) {
	g.members = make([]fit.Member, 0, len(bookedRanks))
	if len(g.roles) != len(r.Roles) {
		g.roles = r.Roles
		reg.makeRequest(g)
	}
	for _, rank := range bookedRanks {
		g.members = append(g.members, withStatus(g.member(reg.pool, rank, r.Members[rank].Slot), r))
	}
}

// makeRequest gives an entry its request, and its members their shapes.
// If the entry is in line or a holder, the call must be inside the update method of the line or the holders.
func (reg *registry) makeRequest(g *entry) {
	roles, topology := g.roles, g.topology
	if g.joining != nil {
		roles, topology = g.joining.confine(g.roles, reg.pool)
	}
	if g.isProvisioned {
		roles = withoutNewStorage(roles)
	}
	g.request = reg.pool.Request(roles, topology)
	g.rulesKnown = reg.pool.RuleCount()
	g.members = slices.Clone(g.members)
	for i := range g.members {
		g.members[i].Shape = g.request.ShapeOf(int(g.members[i].Role))
	}
}

func (reg *registry) remakeRequest(g *entry) {
	remake := func() { reg.makeRequest(g) }
	if g.inLine() {
		reg.line.update(g, remake)
	} else {
		reg.holders.update(g, remake)
	}
}

// entries yields every gang and joiner, in no order.
func (reg *registry) entries() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, g := range reg.gangs {
			if !yield(g) {
				return
			}
			for _, joiner := range g.joiners {
				if !yield(joiner) {
					return
				}
			}
		}
	}
}

// maxUnusedRules is how many Pod rules may pile up, beyond twice those last in use, before a reindex drops the unused ones.
const maxUnusedRules = 256

// applyNewRules gives new Pod rules to the entries and occupants that were there before them.
// It is called once for each round, so that many new rules cost one pass.
func (reg *registry) applyNewRules() {
	if reg.rulesApplied > 0 && reg.pool.RuleCount() > 2*reg.rulesInUse+maxUnusedRules {
		reg.reindex()
	}
	known := reg.rulesApplied
	reg.rulesApplied = reg.pool.RuleCount()
	if known == 0 {
		reg.rulesInUse = reg.rulesApplied
	}
	if known == reg.rulesApplied {
		return
	}
	reg.pool.ApplyRulesToOccupants(known)
	var selected []*entry
	for g := range reg.entries() {
		if reg.pool.NewRulesSelect(max(known, g.rulesKnown), g.roles) {
			selected = append(selected, g)
		}
	}
	slices.SortFunc(selected, compareByArrival)
	for _, g := range selected {
		reg.remakeRequest(g)
	}
}

// reindex makes every request and booking again, which costs a pass over all nodes and gangs. It is needed only when a resource
// name is new to the pool, when the Pod rules have more than doubled, or when the order changes. A protected gang stays protected.
func (reg *registry) reindex() {
	holders, waiting := reg.holders.all(), reg.line.entries()
	slices.SortFunc(holders, compareByArrival)
	nodesBefore := map[*entry]fit.NodeSets{}
	for _, g := range waiting {
		if g.set.lane != nil {
			nodesBefore[g] = g.set.section().nodes
		}
	}

	reg.pool.Reindex()
	reg.dropBookings()
	for _, g := range holders {
		g.followers = nil
		reg.makeRequest(g)
		room := g.holding
		g.holding = holding{}
		g.bookings = nil
		reg.holders.update(g, func() { g.holding = room })
	}
	moved := moves{}
	for _, g := range waiting {
		reg.makeRequest(g)
		reg.line.add(g)
		if before, hadNodes := nodesBefore[g]; hadNodes && len(reg.protections.entries) > 0 {
			moved.add(before, g.request.NodeSets())
		}
	}
	reg.protections.followMoves(moved)
	reg.rulesApplied = 0
}
