package victims

import (
	"container/heap"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// step is some candidates that together bring the request closer to starting.
type step struct {
	victims []*Candidate
	// price is their loss for each unit of what they gain, counting no more than is still needed.
	// netPrice leaves out what the excess calls for anyway, so that one victim serves both needs.
	price, netPrice loss
	// node is where they make room. It is nil for a step that is only for the excess.
	node *fit.Node
}

func (a *step) compare(b *step) int {
	if order := a.netPrice.compare(b.netPrice); order != 0 {
		return order
	}
	if order := a.price.compare(b.price); order != 0 {
		return order
	}
	if a.node != b.node {
		return b.node.Compare(a.node)
	}
	return smallestFirst(a.victims[0], b.victims[0])
}

func (s *selection) newStep(victims []*Candidate, gain float64) *step {
	l := lossOf(victims)
	l.overdraft = s.budgets.overdraft(victims, s.Earlier)
	if s.ignoresWork {
		l.work = 0
	}
	return &step{victims: victims, price: l.per(gain), netPrice: l.per(gain)}
}

// source offers one step at a time: a node, or a list of candidates that are alike.
type source struct {
	// next works out the cheapest step as things stand, or returns nil if there is none.
	next func() *step
	// offered is what next last returned.
	offered *step
}

type offer struct {
	*step
	from *source
}

// offers is a heap with the cheapest step first.
type offers []offer

func (o offers) Len() int           { return len(o) }
func (o offers) Less(i, j int) bool { return o[i].compare(o[j].step) < 0 }
func (o offers) Swap(i, j int)      { o[i], o[j] = o[j], o[i] }
func (o *offers) Push(x any)        { *o = append(*o, x.(offer)) }

func (o *offers) Pop() any {
	last := (*o)[len(*o)-1]
	*o = (*o)[:len(*o)-1]
	return last
}

// renew asks a source for its step. Any that it offered before no longer counts.
func (o *offers) renew(from *source) {
	from.offered = from.next()
	if from.offered != nil {
		heap.Push(o, offer{from.offered, from})
	}
}

// takeCheapest takes the cheapest step, and returns its victims and their extras. It returns nil if no step is left.
// Steps get dearer as less is needed, so each is worked out again at its turn.
func (s *selection) takeCheapest(o *offers) []*Candidate {
	for o.Len() > 0 {
		old := heap.Pop(o).(offer)
		if old.step != old.from.offered {
			continue
		}
		present := old.from.next()
		if present != nil && present.compare(old.step) <= 0 {
			before := len(s.taken)
			s.takeAllowed(present.victims)
			o.renew(old.from)
			return s.taken[before:]
		}
		if present != nil && s.passedOver == nil && compareAmounts(present.price.size, old.price.size) > 0 {
			s.passedOver = old.victims
		}
		o.renew(old.from)
	}
	return nil
}
