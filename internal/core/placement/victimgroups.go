package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// victimGroups groups the holders that can be victims, so that each group is judged once. No group is empty.
type victimGroups map[share.Holder]*victimGroup

type victimGroup struct {
	gangs sets.Set[*entry]
	// requests counts the gangs by their requests.
	requests map[*fit.Request]int
	// held is what the gangs hold, and heldByExtras is the part of it that their extras hold.
	held, heldByExtras []int64
}

func (groups victimGroups) add(g *entry) {
	group := groups[g.asHolder()]
	if group == nil {
		resources := len(g.request.MinAmounts())
		group = &victimGroup{
			gangs:        sets.New[*entry](),
			requests:     map[*fit.Request]int{},
			held:         make([]int64, resources),
			heldByExtras: make([]int64, resources),
		}
		groups[g.asHolder()] = group
	}
	group.gangs.Insert(g)
	group.count(g, 1)
}

func (groups victimGroups) remove(g *entry) {
	group := groups[g.asHolder()]
	group.gangs.Delete(g)
	group.count(g, -1)
	if len(group.gangs) == 0 {
		delete(groups, g.asHolder())
	}
}

func (group *victimGroup) count(g *entry, sign int) {
	group.requests[g.request] += sign
	if group.requests[g.request] == 0 {
		delete(group.requests, g.request)
	}
	fit.AddAmounts(group.held, g.members, int64(sign))
	fit.AddAmounts(group.heldByExtras, yieldsExtras.of(g.members), int64(sign))
}

// yielded is what the group's gangs would give up. It is nil if that is nothing.
func (group *victimGroup) yielded(y yield) []int64 {
	switch y {
	case yieldsAll:
		return group.held
	case yieldsExtras:
		return group.heldByExtras
	default:
		return nil
	}
}

// yield is how much of a holder a preemptor may take, whatever the queues come to hold.
type yield uint8

const (
	yieldsNothing yield = iota
	yieldsExtras
	yieldsAll
)

func yieldOf(whole share.Holder, p share.Preemptor) yield {
	switch {
	case share.MayTake(p, whole, nil) != share.NoCause:
		return yieldsAll
	case share.MayTake(p, extrasOf(whole), nil) != share.NoCause:
		return yieldsExtras
	}
	return yieldsNothing
}

func (y yield) includes(m fit.Member) bool { return y == yieldsAll || (y == yieldsExtras && m.Extra) }

// of lists the members that are yielded. The caller must not change the result.
func (y yield) of(members []fit.Member) []fit.Member {
	switch {
	case y == yieldsAll:
		return members
	case !slices.ContainsFunc(members, y.includes):
		return nil
	}
	return slices.DeleteFunc(slices.Clone(members), func(m fit.Member) bool { return !y.includes(m) })
}
