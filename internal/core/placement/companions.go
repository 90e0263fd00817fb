package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// A composite's later groups are gangs of their own, so that each starts whole. If the composite may be
// disrupted only as a whole, those gangs are companions: a preemptor takes all of them or none.

// companionIndex has the holders by each name that their members' roles are preempted with.
type companionIndex map[string]sets.Set[*entry]

// preemptedWith lists the names that a holder's members are preempted with.
func (g *entry) preemptedWith() (names []string) {
	if !g.adopted || g.joining != nil || g.nomination != nil {
		return nil
	}
	for _, m := range g.members {
		if name := g.roles[m.Role].PreemptedWith; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (index companionIndex) add(g *entry) {
	for _, name := range g.preemptedWith() {
		if index[name] == nil {
			index[name] = sets.New[*entry]()
		}
		index[name].Insert(g)
	}
}

func (index companionIndex) remove(g *entry) {
	for _, name := range g.preemptedWith() {
		index[name].Delete(g)
		if len(index[name]) == 0 {
			delete(index, name)
		}
	}
}

// of lists a holder's companions that are not stopping, and theirs in turn, the earliest first.
func (index companionIndex) of(g *entry) []*entry {
	if len(index) == 0 {
		return nil
	}
	found, seen := []*entry{g}, sets.New(g)
	for i := 0; i < len(found); i++ {
		for _, name := range found[i].preemptedWith() {
			for other := range index[name].Difference(seen) {
				seen.Insert(other)
				found = append(found, other)
			}
		}
	}
	companions := slices.DeleteFunc(found[1:], (*entry).isStopping)
	slices.SortFunc(companions, compareByArrival)
	return companions
}

// mergeCompanions leaves one source for each set of companions, and none if any of them must be spared. The sources must be sorted.
func (s *victimSearch) mergeCompanions() {
	if len(s.holders.companions) == 0 {
		return
	}
	merged := sets.New[*entry]()
	var kept []victimSource
	for _, source := range s.sources {
		if source.whole == share.NoCause {
			kept = append(kept, source)
			continue
		}
		companions := s.holders.companions.of(source.entry)
		if !merged.Has(source.entry) && !slices.ContainsFunc(companions, s.mustSpareCompanion) {
			source.companions = companions
			kept = append(kept, source)
		}
		merged.Insert(companions...)
	}
	s.sources = kept
}

func (s *victimSearch) mustSpareCompanion(g *entry) bool {
	return !g.canBeVictim() || s.mustSpare(g) || s.sourceOf(g).whole == share.NoCause
}
