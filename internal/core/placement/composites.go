package placement

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// A composite's later groups are gangs of their own, so that each starts whole. The gangs of one composite are siblings.
// If it may be disrupted only as a whole, they are also companions: a preemptor takes all of them or none.

// compositeIndex has the holders of each composite, by its UID.
type compositeIndex map[string]sets.Set[*entry]

func (g *entry) composite() string {
	if !g.adopted || len(g.roles) == 0 {
		return ""
	}
	return g.roles[0].Composite
}

func (index compositeIndex) add(g *entry) {
	composite := g.composite()
	if composite == "" || g.joining != nil || g.nomination != nil {
		return
	}
	if index[composite] == nil {
		index[composite] = sets.New[*entry]()
	}
	index[composite].Insert(g)
}

func (index compositeIndex) remove(g *entry) {
	composite := g.composite()
	index[composite].Delete(g)
	if len(index[composite]) == 0 {
		delete(index, composite)
	}
}

// runningWith lists the holders that an entry would be added to, the earliest first: the gangs of its composite, or else the gang that it joins.
func (index compositeIndex) runningWith(g *entry) []*entry {
	if composite := g.composite(); composite != "" {
		return slices.SortedFunc(maps.Keys(index[composite]), compareByArrival)
	}
	if g.joining != nil {
		return []*entry{g.wholeGang()}
	}
	return nil
}

// preemptedWith has the names that a holder's members are preempted with.
func (g *entry) preemptedWith() sets.Set[string] {
	names := sets.New[string]()
	for _, m := range g.members {
		names.Insert(g.roles[m.Role].PreemptedWith)
	}
	return names.Delete("")
}

// companionsOf lists a holder's companions that are not stopping, and theirs in turn.
func (index compositeIndex) companionsOf(g *entry) []*entry {
	if g.composite() == "" {
		return nil
	}
	siblings := slices.DeleteFunc(index.runningWith(g), func(other *entry) bool { return other == g })
	companions := model.Companions(g, siblings, (*entry).preemptedWith)
	return slices.DeleteFunc(companions, (*entry).isStopping)
}

// mergeCompanions leaves one source for each set of companions, and none if any of them must be spared. The sources must be sorted.
func (s *victimSearch) mergeCompanions() {
	if len(s.holders.composites) == 0 {
		return
	}
	merged := sets.New[*entry]()
	var kept []victimSource
	for _, source := range s.sources {
		if source.whole == share.NoCause {
			kept = append(kept, source)
			continue
		}
		companions := s.holders.composites.companionsOf(source.entry)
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
