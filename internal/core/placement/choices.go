package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/selection"
)

// A gang with a choice, such as a composite that needs two of three groups, stands in line with one selection at a time.
// So the rest of a round need know nothing of choices. The selection is changed only between passes.

// choice is the part of an entry that has one.
type choice struct {
	*model.Choice
	// selectedAt is when the selection was last checked, and fittedThen says that it could have started then.
	selectedAt selectionKey
	fittedThen bool
	// fullest asks for the selection and for all else that fitted beside it. It is nil if nothing else did.
	fullest *fit.Request
}

// selectionKey changes whenever another selection may have come to fit.
type selectionKey struct {
	request            *fit.Request
	releases, settings int
}

// reselect updates the selection of each entry in line that has a choice, and reports whether any has changed.
func (r *round) reselect() (anyChanged bool) {
	if len(r.choosers) == 0 {
		return false
	}
	for _, g := range slices.SortedFunc(maps.Keys(r.choosers), compareByArrival) {
		if !g.inLine() || r.selectionStands(g) {
			continue
		}
		changed := r.selectFor(g)
		anyChanged = anyChanged || changed
	}
	if anyChanged {
		feasibility{r.state}.checkAll()
	}
	return anyChanged
}

func (s *state) selectionKeyOf(g *entry) selectionKey {
	return selectionKey{g.request, s.holders.releaseRevision() + s.pool.NodeRevision(), s.queues.SettingsRevision()}
}

func (s *state) selectionStands(g *entry) bool {
	if g.choice.selectedAt != s.selectionKeyOf(g) {
		return false
	}
	return !g.choice.fittedThen || s.couldStartNow(g, cmp.Or(g.choice.fullest, g.request))
}

func (s *state) couldStartNow(g *entry, request *fit.Request) bool {
	return g.Queue.WithinLimits(g.Queue.Held(), request.MinAmounts()) && s.holders.present.Fits(request)
}

// selectFor reports whether it changed the entry's selection.
func (s *state) selectFor(g *entry) (changed bool) {
	selector := selectorOf(g)
	if counts := s.betterSelection(g, selector); counts != nil {
		s.leaveLine(g)
		s.setSelection(g, counts)
		s.line.add(g)
		changed = true
	}
	// The choice is replaced, and not changed, since forks share it.
	g.choice = &choice{Choice: g.choice.Choice, selectedAt: s.selectionKeyOf(g), fittedThen: s.couldStartNow(g, g.request)}
	// Some of the members of a placement may not keep its spread or its affinities by themselves.
	if g.choice.fittedThen && !g.request.HasSpread() && !g.request.HasAffinity() {
		minimum := model.CountsOf(g.roles)
		fullest := selector.Fullest(minimum, func(counts []int) bool { return s.couldStartNow(g, s.requestFor(g, counts)) })
		if !slices.Equal(fullest, minimum) {
			g.choice.fullest = s.requestFor(g, fullest)
		}
	}
	return changed
}

// betterSelection returns one that could start sooner than the entry's own, or nil.
func (s *state) betterSelection(g *entry, selector *selection.Selector) []int {
	if !selector.HasAlternatives() {
		return nil
	}
	withoutVictims := s.capacityWithoutVictimsOf(g)
	withinLimits := func(request *fit.Request) bool { return g.Queue.WithinLimits(nil, request.MinAmounts()) }
	soonestFirst := []func(*fit.Request) bool{
		func(request *fit.Request) bool { return s.couldStartNow(g, request) },
		func(request *fit.Request) bool {
			return withoutVictims != nil && withinLimits(request) && withoutVictims.Fits(request)
		},
		func(request *fit.Request) bool { return withinLimits(request) && s.holders.permanent().Fits(request) },
		func(request *fit.Request) bool {
			return withinLimits(request) && request.BlockingNeeds() == nil && request.Infeasibility() == ""
		},
	}
	for _, couldStart := range soonestFirst {
		if couldStart(g.request) {
			return nil
		}
		if counts := selector.Minimum(func(counts []int) bool { return couldStart(s.requestFor(g, counts)) }); counts != nil {
			return counts
		}
	}
	return nil
}

// capacityWithoutVictimsOf is the present capacity without all that an entry may preempt, whatever the shares. It is nil if that is nothing.
func (s *state) capacityWithoutVictimsOf(g *entry) (capacity *fit.Capacity) {
	for key, group := range s.holders.possibleVictims {
		yield := yieldOf(key, g.asPreemptor())
		if yield == yieldsNothing {
			continue
		}
		if capacity == nil {
			capacity = s.holders.present.Snapshot()
		}
		for holder := range group.gangs {
			capacity.Release(yield.of(holder.members))
		}
	}
	return capacity
}

func selectorOf(g *entry) *selection.Selector {
	type kind struct {
		shape       *fit.Shape
		groupLabels string
	}
	numbers := map[kind]int{}
	roles := make([]selection.Role, len(g.roles))
	for i := range g.roles {
		k := kind{shape: g.request.ShapeOf(i)}
		for _, group := range g.roles[i].Groups {
			k.groupLabels += fmt.Sprintf("%q", group.Label)
		}
		if _, known := numbers[k]; !known {
			numbers[k] = len(numbers)
		}
		roles[i] = selection.Role{Kind: numbers[k], Size: k.shape.Size()}
	}
	return selection.New(g.choice.Choice, roles)
}

func (s *state) requestFor(g *entry, counts []int) *fit.Request {
	return s.pool.Request(model.WithCounts(g.roles, counts), g.topology)
}

// setSelection is for an entry that is neither in line nor a holder.
func (s *state) setSelection(g *entry, counts []int) {
	g.roles = model.WithCounts(g.roles, counts)
	g.request = s.pool.Request(g.roles, g.topology)
}
