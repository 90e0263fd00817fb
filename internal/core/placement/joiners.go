package placement

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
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
		if j.isWaiting() && (first == nil || compareInQueue(j, first) < 0) {
			first = j
		}
	}
	return first
}

// setJoiners keeps the joiners that still wait as they did, and replaces the rest.
func (reg *registry) setJoiners(g *entry, r *gang.Record) {
	var wanted []gang.Joiner
	if !g.isStopping() {
		wanted = r.Joiners()
	}
	if len(wanted)+len(g.joiners) == 0 {
		return
	}
	domains := newGangDomains(r, reg.pool)
	wanted = withOneForEachUnknownDomain(wanted, domains)
	kept := reg.keepUnchangedJoiners(g, wanted, domains)
	g.joiners = make([]*entry, 0, len(wanted))
	for _, pod := range wanted {
		joiner := kept[pod.UID]
		if joiner == nil {
			joiner = reg.addJoiner(g, pod, domains)
		}
		g.joiners = append(g.joiners, joiner)
	}
	g.reportedReason = r.JoinWait.Reason
	if len(g.joiners) > 0 {
		reg.staleReasons.add(g)
	} else {
		reg.segmentedGangs.Delete(g)
	}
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

func (reg *registry) addJoiner(g *entry, pod gang.Joiner, domains gangDomains) *entry {
	role := domains.record.Roles[pod.Role]
	role.Count, role.Min = 1, 1
	joiner := &entry{
		Gang:        g.Gang,
		description: g.description,
		roles:       []model.Role{role},
		joining:     &joining{Joiner: pod, parent: g, confinement: domains.confinementOf(pod)},
	}
	g.lastJoiner++
	joiner.Joiner = g.lastJoiner
	joiner.Replacement = pod.Replaces
	if pod.Rank >= 0 {
		joiner.joining.gap = domains.record.Members[pod.Rank].Slot
	}
	if joiner.joining.segment != nil {
		reg.segmentedGangs.Insert(g)
	}
	reg.makeRequest(joiner)
	reg.line.add(joiner)
	return joiner
}

// followSegmentNodes makes again the request of each joiner whose segment's nodes have moved to another domain.
func (reg *registry) followSegmentNodes() {
	var moved []*entry
	for g := range reg.segmentedGangs {
		for _, joiner := range g.joiners {
			if joiner.isWaiting() && joiner.joining.segmentHasMoved(reg.pool) {
				moved = append(moved, joiner)
			}
		}
	}
	slices.SortFunc(moved, compareInQueue)
	for _, joiner := range moved {
		reg.remakeRequest(joiner)
	}
}
