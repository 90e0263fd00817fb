package share

import (
	"cmp"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Gang is what the order of the line depends on.
type Gang struct {
	ID    string
	Queue *Queue
	Class model.PriorityClass
	// Priority is Armada's: within a queue and class, lower goes first.
	Priority float64
	Arrival  uint64
	// LateArrival numbers, from 1, those that have no arrival of their own, such as joiners. They follow the gang whose arrival they have.
	LateArrival int
	// Replacement marks a joiner without which its gang is below its minimum.
	Replacement bool
	// GivesWay marks a joiner that will be an extra, and that any minimum of its class could then preempt.
	GivesWay bool
}

// ComparePrecedence puts replacements first, then the higher class, and within a class those last that give way.
// Where it finds no difference, the queues' costs come next.
func ComparePrecedence(a, b *Gang) int {
	switch {
	case a.Replacement && !b.Replacement: // the rest of its gang idles without it
		return -1
	case b.Replacement && !a.Replacement:
		return 1
	case a.Class.Value != b.Class.Value:
		return cmp.Compare(b.Class.Value, a.Class.Value)
	case a.GivesWay && !b.GivesWay:
		return 1
	case b.GivesWay && !a.GivesWay:
		return -1
	}
	return 0
}

// CostsMatter reports whether the order of two gangs depends on what their queues hold.
func CostsMatter(a, b *Gang) bool {
	return a.Queue != b.Queue && !a.Replacement && ComparePrecedence(a, b) == 0
}

// CompareInQueue orders the gangs of one queue, in a pool that goes by arrival.
func CompareInQueue(a, b *Gang) int {
	if order := ComparePrecedence(a, b); order != 0 {
		return order
	}
	if a.Priority != b.Priority {
		return cmp.Compare(a.Priority, b.Priority)
	}
	return CompareArrival(a, b)
}

// CompareArrival puts the earlier gang first. The gangs of one file arrive together, and have ids in the file's order.
func CompareArrival(a, b *Gang) int {
	if a.Arrival != b.Arrival {
		return cmp.Compare(a.Arrival, b.Arrival)
	}
	return cmp.Or(cmp.Compare(a.LateArrival, b.LateArrival), cmp.Compare(a.ID, b.ID))
}
