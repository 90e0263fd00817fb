package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// line is the waiting entries. Their order across queues changes with every placement, so it is never stored.
type line struct {
	queues       *share.Queues
	staleReasons *staleReasons

	// sets is in no order.
	sets  []*equivalenceSet
	byKey map[setKey]*equivalenceSet
	// byQueue has each queue's feasible entries, in order.
	byQueue map[*share.Queue]*sortedList
	results map[*fit.Request]*fitResults
	// replacements counts the entries that replace a needed member.
	replacements int
	// unchecked has the sets whose feasibility must be worked out. Some may have become empty.
	unchecked []*equivalenceSet
	// checkedAt is the feasibility revision at which the other sets were checked.
	checkedAt int

	// head is nil if no entry waits for room that will come.
	head *entry
	// headRevision rises whenever the head changes.
	headRevision int
}

// equivalenceSet is the entries in line that differ only in their place and their time limit. If one does not fit, none does.
type equivalenceSet struct {
	setKey
	results *fitResults
	// infeasible is why the entries can never start, if so. They then have no position, and are no part of their queue's demand.
	infeasible events.Reason
	// inOrder and shortestFirst have the same entries.
	inOrder, shortestFirst sortedList
	// index is the set's place in line.sets.
	index int
	// checkedAt is the feasibility revision for which infeasible was worked out.
	checkedAt int

	stranded memo[strandedKey, bool]
	// failedVictimSearch is the last search that found no victims.
	failedVictimSearch victimSearchKey
}

type setKey struct {
	queue                  *share.Queue
	request                *fit.Request
	class                  int32
	scope                  model.PreemptionScope
	canBorrow, replacement bool
}

// fitResults is what rounds have found out about one request. The sets that have this request share it.
type fitResults struct {
	// blockedAt is the release revision at which the request did not fit.
	blockedAt int
	// fitsBesideHead is by the reservation's revision.
	fitsBesideHead memo[int, bool]
	sets           int
}

func newLine(queues *share.Queues, stale *staleReasons) *line {
	return &line{
		queues:       queues,
		staleReasons: stale,
		byKey:        map[setKey]*equivalenceSet{},
		byQueue:      map[*share.Queue]*sortedList{},
		results:      map[*fit.Request]*fitResults{},
	}
}

func (s *equivalenceSet) first() *entry { return s.inOrder.entries[0] }

func (s *equivalenceSet) isEmpty() bool { return len(s.inOrder.entries) == 0 }

// compare is the order of the line, as the queues stand now.
func (l *line) compare(a, b *entry) int { return l.queues.Compare(&a.Gang, &b.Gang) }

func (l *line) add(g *entry) {
	set := l.setFor(g)
	g.set = set
	set.inOrder.insert(g)
	set.shortestFirst.insert(g)
	if set.infeasible == "" {
		l.byQueue[g.Queue].insert(g)
		g.Queue.AddWaiting(g.request.MinAmounts(), 1)
	}
	if g.Replacement {
		l.replacements++
	}
	l.staleReasons.add(g)
}

func (l *line) remove(g *entry) {
	l.unlink(g)
	if l.head == g {
		l.setHead(nil)
	}
}

// update changes an entry's request. If the entry is the head, it stays the head.
func (l *line) update(g *entry, change func()) {
	l.unlink(g)
	change()
	l.add(g)
}

func (l *line) unlink(g *entry) {
	set := g.set
	g.set = nil
	set.inOrder.remove(g)
	set.shortestFirst.remove(g)
	if set.infeasible == "" {
		l.byQueue[g.Queue].remove(g)
		g.Queue.AddWaiting(g.request.MinAmounts(), -1)
	}
	if g.Replacement {
		l.replacements--
	}
	if set.isEmpty() {
		l.removeSet(set)
	}
}

func (l *line) setFor(g *entry) *equivalenceSet {
	key := setKey{
		queue:       g.Queue,
		request:     g.request,
		class:       g.Class.Value,
		scope:       g.declaredScope,
		canBorrow:   g.canBorrow(),
		replacement: g.Replacement,
	}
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
	set.inOrder.compare = compareInQueue
	set.shortestFirst.compare = compareShortestFirst
	if l.byQueue[g.Queue] == nil {
		l.byQueue[g.Queue] = &sortedList{compare: compareInQueue}
	}
	l.byKey[key] = set
	l.sets = append(l.sets, set)
	l.unchecked = append(l.unchecked, set)
	return set
}

func (l *line) removeSet(set *equivalenceSet) {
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

func (l *line) setHead(g *entry) {
	if l.head == g {
		return
	}
	l.head = g
	l.headRevision++
	if g == nil {
		l.queues.SetHead(nil)
		return
	}
	l.queues.SetHead(g.Queue)
	l.staleReasons.add(g)
}

// setInfeasible records why a set's entries can never start, or with an empty reason that they can.
func (l *line) setInfeasible(set *equivalenceSet, reason events.Reason) {
	wasFeasible := set.infeasible == ""
	set.infeasible = reason
	switch {
	case wasFeasible && reason != "":
		for _, g := range slices.Backward(set.inOrder.entries) {
			l.byQueue[set.queue].remove(g)
		}
		set.queue.AddWaiting(set.request.MinAmounts(), -len(set.inOrder.entries))
	case !wasFeasible && reason == "":
		for _, g := range set.inOrder.entries {
			l.byQueue[set.queue].insert(g)
		}
		set.queue.AddWaiting(set.request.MinAmounts(), len(set.inOrder.entries))
	}
}

// first is the first feasible entry, or nil.
func (l *line) first() (first *entry) {
	for _, queue := range l.byQueue {
		if len(queue.entries) > 0 && (first == nil || l.compare(queue.entries[0], first) < 0) {
			first = queue.entries[0]
		}
	}
	return first
}

// position is 1 more than the number of feasible entries that go before g.
func (l *line) position(g *entry) int {
	position := 1
	for _, queue := range l.byQueue {
		ahead, _ := slices.BinarySearchFunc(queue.entries, g, l.compare)
		position += ahead
	}
	return position
}

// upTo lists the feasible entries from the front of the line to last, in order.
func (l *line) upTo(last *entry) (front []*entry) {
	for _, queue := range l.byQueue {
		for _, g := range queue.entries {
			if l.compare(g, last) > 0 {
				break
			}
			front = append(front, g)
		}
	}
	slices.SortFunc(front, l.compare)
	return front
}
