package placement

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// joining is the part of an entry that makes it a joiner: one Pod, in line under its gang's name.
// Once placed, a joiner holds its room until its gang's record is next seen.
type joining struct {
	gang.Joiner
	parent *entry
	// gap is the slot of the rank that the Pod inherits, if any.
	gap gang.Slot
	confinement
}

func (g *entry) joiner(uid string) *entry {
	if i := slices.IndexFunc(g.joiners, func(j *entry) bool { return j.joining.UID == uid }); i >= 0 {
		return g.joiners[i]
	}
	return nil
}

// firstWaitingJoiner is the joiner whose wait stands for the gang's, or nil.
func (g *entry) firstWaitingJoiner() (first *entry) {
	for _, j := range g.joiners {
		if j.isWaiting() && (first == nil || compareByArrival(j, first) < 0) {
			first = j
		}
	}
	return first
}

// setJoiners makes a holder's joiners those of its record.
func (reg *registry) setJoiners(g *entry, r *gang.Record) {
	delete(reg.segmentedGangs, g)
	reg.readJoiners(g, r)
	if len(g.joiners) == 0 {
		return
	}
	g.reportedReason = r.JoinWait.Reason
	g.reportedPods = r.JoinWait.Pods
	if slices.ContainsFunc(g.joiners, func(j *entry) bool { return j.joining.segment != nil }) {
		reg.segmentedGangs[g] = new(*r)
	}
}

// readJoiners keeps the joiners that still wait as they did, and replaces the rest.
func (reg *registry) readJoiners(g *entry, r *gang.Record) {
	var wanted []gang.Joiner
	if !g.isStopping() {
		wanted = r.Joiners()
	}
	if len(wanted)+len(g.joiners) == 0 {
		return
	}
	domains := newGangDomains(r, reg.pool)
	wanted = withOneForEachUnknownDomain(wanted, domains)
	former := map[string]*entry{}
	for _, joiner := range g.joiners {
		former[joiner.joining.UID] = joiner
	}
	kept := reg.keepUnchangedJoiners(g, wanted, domains)
	g.joiners = make([]*entry, 0, len(wanted))
	for _, pod := range wanted {
		joiner := kept[pod.UID]
		switch {
		case joiner == nil:
			joiner = reg.addJoiner(g, pod, domains, former[pod.UID])
		case joiner.joining.segmentHasMoved(reg.pool):
			reg.remakeRequest(joiner)
		}
		g.joiners = append(g.joiners, joiner)
	}
	reg.staleReasons.add(g)
}

// withOneForEachUnknownDomain lets only one joiner into the line for each group or segment that has no known node.
// That joiner picks the domain, and the rest follow once it is placed.
func withOneForEachUnknownDomain(joiners []gang.Joiner, domains gangDomains) []gang.Joiner {
	beingPicked := sets.New[model.Group]()
	admitted := joiners[:0]
	for _, pod := range joiners {
		unknown := domains.groupsWithNoNode(pod.Role)
		if segment, isUnknown := domains.segmentWithNoNode(pod.Rank); isUnknown {
			unknown = append(unknown, model.Group{Name: strconv.Itoa(segment)})
		}
		if !beingPicked.HasAny(unknown...) {
			beingPicked.Insert(unknown...)
			admitted = append(admitted, pod)
		}
	}
	return admitted
}

// keepUnchangedJoiners removes the other joiners of a gang, and returns the unchanged ones by UID.
func (reg *registry) keepUnchangedJoiners(g *entry, wanted []gang.Joiner, domains gangDomains) map[string]*entry {
	if len(g.joiners) == 0 {
		return nil
	}
	wantedByUID := make(map[string]gang.Joiner, len(wanted))
	for _, pod := range wanted {
		wantedByUID[pod.UID] = pod
	}
	kept := map[string]*entry{}
	for _, joiner := range g.joiners {
		j := joiner.joining
		isSamePod := joiner.isWaiting() && wantedByUID[j.UID] == j.Joiner && joiner.timeLimit == g.timeLimit
		if isSamePod && slices.Equal(j.segment, domains.segmentOf(j.Rank)) && maps.Equal(j.groupValues, domains.groupValuesOf(j.Role)) {
			kept[j.UID] = joiner
		} else {
			reg.state.remove(joiner)
		}
	}
	return kept
}

// addJoiner is given the entry that the same Pod had until now, if any.
func (reg *registry) addJoiner(g *entry, pod gang.Joiner, domains gangDomains, former *entry) *entry {
	joiner := &entry{
		Gang:        g.Gang,
		description: g.description,
		roles:       domains.rolesOfJoiner(pod.Role),
		joining:     &joining{Joiner: pod, parent: g, confinement: domains.confinementOf(pod)},
	}
	joiner.Replacement = pod.Replaces
	joiner.GivesWay = joiner.isExtra() && share.GivesWayToMinimums(extrasOf(g.asHolder()))
	joiner.arrivedAt = g.arrivedAt
	reg.placeLate(joiner, former)
	if pod.Rank >= 0 {
		joiner.joining.gap = domains.record.Members[pod.Rank].Slot
	}
	reg.makeRequest(joiner)
	reg.line.add(joiner)
	return joiner
}

// followSegmentNodes reads again the joiners of each gang that has a segment whose nodes have moved to another domain, or are gone.
func (reg *registry) followSegmentNodes() {
	hasMoved := func(j *entry) bool { return j.joining.segmentHasMoved(reg.pool) }
	isPlaced := func(j *entry) bool { return !j.isWaiting() }
	var moved []*entry
	for g := range reg.segmentedGangs {
		// If a joiner has been placed, the last record is out of date, and the next one is about to be set.
		if slices.ContainsFunc(g.joiners, hasMoved) && !slices.ContainsFunc(g.joiners, isPlaced) {
			moved = append(moved, g)
		}
	}
	slices.SortFunc(moved, compareByArrival)
	for _, g := range moved {
		reg.readJoiners(g, reg.segmentedGangs[g])
	}
}
