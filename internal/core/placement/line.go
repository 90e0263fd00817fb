package placement

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// line is the waiting entries. Their order across queues changes with every placement, so it is never stored.
type line struct {
	sections
	staleReasons *staleReasons
	// isResponsive says that the order within a queue depends on predicted run times.
	isResponsive bool

	// sets is in no order.
	sets    []*equivalenceSet
	byKey   map[setKey]*equivalenceSet
	results map[*fit.Request]*fitResults
	// length counts the entries, replacements those that replace a needed member, and adopted those of workloads.
	length, replacements, adopted int
	// revision rises whenever an entry joins or leaves.
	revision int
	// unchecked has the sets whose feasibility and section must be worked out. Some may have become empty.
	unchecked []*equivalenceSet
	// checkedAt is the feasibility revision at which the other sets were checked.
	checkedAt int
}

// equivalenceSet is the entries in line that differ only in their place and their time limit. If one does not fit, none does.
type equivalenceSet struct {
	setKey
	results *fitResults
	// infeasible is why the entries can never start, if so. They then have no position, and are no part of their queue's demand.
	infeasible events.Reason
	// lane is nil if the set is infeasible, or has not been checked yet.
	lane *lane
	// inOrder and shortestFirst have the same entries.
	inOrder, shortestFirst sortedList[*entry]
	// index is the set's place in line.sets, and indexInLane that in its lane.
	index, indexInLane int
	// checkedAt is the feasibility revision for which infeasible was worked out.
	checkedAt int
	// isSkipped says that the set would wait for good, or is held back by its queue's limits, in the present pass.
	isSkipped bool
	// firstBeyondHeadroom is the first entry that its queue's limits would keep waiting, however many nodes there were, or nil.
	firstBeyondHeadroom *entry

	// withVictimsGone is for the present capacity without all that the set's first entry may preempt.
	withVictimsGone fit.Miss
	waitsForGood    memo[waitsForGoodKey, bool]
	limitsFreeAt    memo[limitsFreeKey, moment]
	predicted       memo[int, time.Duration]
	failures
}

type setKey struct {
	queue                                   *share.Queue
	request                                 *fit.Request
	class                                   int32
	scope                                   model.PreemptionScope
	canBorrow, replacement, extra, givesWay bool
	// submitter and timeLimit are set only in the responsive order, so that a set's entries have the same prediction.
	submitter string
	timeLimit time.Duration
}

// fitResults is what rounds have found out about one request. The sets that have this request share it.
type fitResults struct {
	// blockedAt is when the request did not fit, and mayFitAt when it may have.
	blockedAt releaseKey
	mayFitAt  checkKey
	// notPlaced is for the present capacity, and eventually for the permanent one.
	notPlaced  fit.Miss
	eventually fit.Memo
	sets       int
}

func newLine(stale *staleReasons, isResponsive bool) *line {
	return &line{
		sections:     newSections(),
		staleReasons: stale,
		isResponsive: isResponsive,
		byKey:        map[setKey]*equivalenceSet{},
		results:      map[*fit.Request]*fitResults{},
	}
}

func (s *equivalenceSet) first() *entry { return s.inOrder.entries[0] }

func (s *equivalenceSet) isEmpty() bool { return len(s.inOrder.entries) == 0 }

// section must be asked only of a set that has a lane.
func (s *equivalenceSet) section() *section { return s.lane.section }

func (l *line) add(g *entry) {
	set := l.setFor(g)
	g.set = set
	set.inOrder.insert(g)
	set.shortestFirst.insert(g)
	l.count(g, 1)
	l.staleReasons.add(g)
}

// remove is for state.leaveLine, and for a change to an entry that will be added again.
func (l *line) remove(g *entry) {
	set := g.set
	set.inOrder.remove(g)
	set.shortestFirst.remove(g)
	l.count(g, -1)
	g.set = nil
	if set.isEmpty() {
		l.removeSet(set)
	}
}

func (l *line) count(g *entry, sign int) {
	l.length += sign
	l.revision++
	if g.set.infeasible == "" {
		g.Queue.AddWaiting(g.request.MinAmounts(), sign)
	}
	if g.adopted {
		l.adopted += sign
	}
	if g.Replacement {
		l.replacements += sign
	}
	if g.set.lane != nil {
		l.laneChanged(g.set.lane)
	}
}

// update changes an entry's request or its place. A head stays a head.
func (l *line) update(g *entry, change func()) {
	l.remove(g)
	change()
	l.add(g)
}

// entries lists the entries in the order that they would have in one queue.
func (l *line) entries() (all []*entry) {
	for _, set := range l.sets {
		all = append(all, set.inOrder.entries...)
	}
	slices.SortFunc(all, compareByArrival)
	return all
}

func (l *line) keyOf(g *entry) setKey {
	key := setKey{
		queue:       g.Queue,
		request:     g.request,
		class:       g.Class.Value,
		scope:       g.declaredScope,
		canBorrow:   g.canBorrow(),
		replacement: g.Replacement,
		extra:       g.isExtra(),
		givesWay:    g.GivesWay,
	}
	if l.isResponsive {
		key.submitter = g.submitter
		key.timeLimit = g.timeLimit
	}
	return key
}

func (l *line) setFor(g *entry) *equivalenceSet {
	key := l.keyOf(g)
	if set := l.byKey[key]; set != nil {
		return set
	}
	results := l.results[g.request]
	if results == nil {
		results = &fitResults{}
		l.results[g.request] = results
	}
	results.sets++
	set := &equivalenceSet{setKey: key, results: results, index: len(l.sets)}
	set.inOrder.compare = compareByArrival
	set.shortestFirst.compare = compareShortestFirst
	l.byKey[key] = set
	l.sets = append(l.sets, set)
	l.unchecked = append(l.unchecked, set)
	return set
}

func (l *line) removeSet(set *equivalenceSet) {
	l.leaveLane(set)
	last := l.sets[len(l.sets)-1]
	last.index = set.index
	l.sets[set.index] = last
	l.sets = slices.Delete(l.sets, len(l.sets)-1, len(l.sets))
	delete(l.byKey, set.setKey)
	set.results.sets--
	if set.results.sets == 0 {
		delete(l.results, set.request)
	}
}

// setInfeasible records why a set's entries can never start, or with an empty reason that they can.
func (l *line) setInfeasible(set *equivalenceSet, reason events.Reason) {
	wasFeasible := set.infeasible == ""
	set.infeasible = reason
	switch {
	case wasFeasible && reason != "":
		set.queue.AddWaiting(set.request.MinAmounts(), -len(set.inOrder.entries))
		l.leaveLane(set)
	case !wasFeasible && reason == "":
		set.queue.AddWaiting(set.request.MinAmounts(), len(set.inOrder.entries))
	}
}
