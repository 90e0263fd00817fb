package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// failures are a set's last attempts to start beside the reservations, and to find victims.
type failures struct{ failedStart, failedPreemption failure }

// failure is an attempt that need not be repeated until room is freed that was taken when it was made.
// Gangs that come and go afterwards cannot help it, so they cost it nothing.
type failure struct {
	failureKey
	// at is the holders' clock then. It is 0 if there is no failure to remember.
	at       int
	isListed bool
	// because has the heads whose reservations were in the way.
	because []*entry
}

// failureKey is all else that an attempt depended on.
type failureKey struct {
	// requests are those of the entry, and of the heads that it had to keep to. nodes are theirs.
	requests []*fit.Request
	nodes    []*fit.NodeSet
	// plans has the revisions of those heads' plans.
	plans []int
	terms failureTerms
}

type failureTerms struct {
	podRevision int
	// The rest is set only for a preemption. sharesAt and limitsAt are set only if shares or limits played a part.
	preemptor          share.Preemptor
	sharesAt, limitsAt int
}

func (r *round) failureKeyOf(g *entry, kept []*reservation) failureKey {
	key := failureKey{requests: []*fit.Request{g.request}, nodes: []*fit.NodeSet{g.request.NodeSets().All}, plans: revisionsOf(kept)}
	key.terms.podRevision = r.holders.podRevision()
	for _, reserved := range kept {
		key.requests = append(key.requests, reserved.head.request)
		if nodes := reserved.head.request.NodeSets().All; nodes != key.nodes[0] {
			key.nodes = append(key.nodes, nodes)
		}
	}
	return key
}

func (f *failure) standsFor(key failureKey) bool {
	return f.at != 0 && f.terms == key.terms && slices.Equal(f.plans, key.plans) && slices.Equal(f.nodes, key.nodes)
}

// failureList has the failures that may still stand.
type failureList []*failure

func (list *failureList) remember(f *failure, key failureKey, clock int) {
	f.failureKey = key
	f.at = clock
	if !f.isListed {
		f.isListed = true
		*list = append(*list, f)
	}
}

func (f *failure) isOn(matches func(*fit.NodeSet) bool) bool {
	return slices.ContainsFunc(f.nodes, matches)
}

// mayBeHelpedOn reports whether some amounts that have just been freed on a node may make a difference. They cannot if the node
// had more of each to spare than all the requests could ever take there.
func (f *failure) mayBeHelpedOn(n *fit.Node, freed, freeNow []int64) bool {
	if !f.isOn(func(nodes *fit.NodeSet) bool { return nodes.Contains(n) }) {
		return false
	}
	for r, amount := range freed {
		if amount <= 0 {
			continue
		}
		spare := freeNow[r] - amount
		for _, request := range f.requests {
			spare -= request.MostTakenOn(n, r)
		}
		if spare < 0 {
			return true
		}
	}
	return false
}

// forget drops the failures that match.
func (list *failureList) forget(matches func(*failure) bool) {
	for _, f := range *list {
		if matches(f) {
			*f = failure{}
		}
	}
	*list = slices.DeleteFunc(*list, func(f *failure) bool { return !f.isListed })
}

// obstacle is the reservation that kept an entry from room in which it fits.
type obstacle struct {
	// round is the one that found it.
	round       int
	reason      events.Reason
	reservedFor []*entry
}
