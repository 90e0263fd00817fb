package victims

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// anyPart stands for all parts of a request, when each has room alone and it still does not fit.
const anyPart = -1

// roomSearch takes the steps that make room for one part of the request.
type roomSearch struct {
	*selection
	part int
	// missing is how many more members need room.
	missing int
	sources map[*fit.Node]*source
	// gains has the room that a candidate with several members makes in the whole scope, if it goes alone.
	gains map[*Candidate]int
}

// takeStepsForRoom serves one part at a time. Otherwise room for a small part that has plenty would count as a gain.
func (s *selection) takeStepsForRoom() {
	for part := range s.Request.Min() {
		s.takeStepsFor(part)
	}
	isShort := false
	for part := range s.Request.Min() {
		isShort = isShort || s.search.Missing(part, s.domain) > 0
	}
	if !isShort {
		s.takeStepsFor(anyPart)
	}
}

func (s *selection) takeStepsFor(part int) {
	r := &roomSearch{selection: s, part: part}
	r.countMissing()
	if r.missing == 0 {
		return
	}
	r.sources, r.gains = make(map[*fit.Node]*source, len(s.nodes)), map[*Candidate]int{}
	for _, n := range s.nodes {
		r.sources[n.Node] = &source{next: func() *step { return r.cheapestOn(n) }}
	}
	var o offers
	for _, n := range s.nodes {
		o.renew(r.sources[n.Node])
	}
	for r.missing > 0 {
		taken := s.takeCheapest(&o)
		if taken == nil {
			return
		}
		s.hasRoom = s.fits()
		r.countMissing()
		// The victims' other nodes are now cheaper to clear.
		if nodes := r.nodesOf(taken); len(nodes) > 1 {
			for _, n := range nodes {
				o.renew(r.sources[n])
			}
		}
	}
}

func (r *roomSearch) countMissing() {
	switch {
	case r.hasRoom:
		r.missing = 0
	case r.part == anyPart:
		r.missing = 1
	default:
		r.missing = r.search.Missing(r.part, r.domain)
	}
}

// nodesOf lists the nodes of the scope on which the candidates have members.
func (r *roomSearch) nodesOf(candidates []*Candidate) (nodes []*fit.Node) {
	seen := sets.New[*fit.Node]()
	for _, candidate := range candidates {
		for _, m := range candidate.Members {
			if !seen.Has(m.Node) && r.sources[m.Node] != nil {
				seen.Insert(m.Node)
				nodes = append(nodes, m.Node)
			}
		}
	}
	return nodes
}

func (r *roomSearch) roomOn(n *fit.Node) int {
	if r.part == anyPart {
		return r.search.RoomOn(n)
	}
	return r.search.RoomFor(r.part, n)
}

func (r *roomSearch) cheapestOn(n *node) (cheapest *step) {
	if r.missing == 0 {
		return nil
	}
	for _, holders := range n.inEachOrder() {
		var victims []*Candidate
		var gain int
		r.Capacity.Try(func() { victims, gain = r.fewestThatGain(n.Node, holders) })
		if victims == nil {
			continue
		}
		if found := r.price(n.Node, victims, gain); cheapest == nil || found.compare(cheapest) < 0 {
			cheapest = found
		}
	}
	return cheapest
}

func (r *roomSearch) price(n *fit.Node, victims []*Candidate, gainHere int) *step {
	gain := gainHere
	for _, candidate := range victims {
		if gain < r.missing && len(candidate.Members)+len(candidate.extras) > 1 {
			gain = max(gain, r.gainAlone(candidate))
		}
	}
	useful := float64(min(gain, r.missing))
	found := r.newStep(victims, useful)
	found.node = n
	if isLeft(r.excess) {
		found.netPrice = r.lossBeyondExcess(victims).per(useful)
		found.netPrice.overdraft = found.price.overdraft
	}
	return found
}

// gainAlone is worked out only once, or a candidate on a thousand nodes would be released a thousand times.
func (r *roomSearch) gainAlone(candidate *Candidate) int {
	gain, known := r.gains[candidate]
	if known {
		return gain
	}
	going := slices.DeleteFunc(append(slices.Clone(candidate.extras), candidate), func(c *Candidate) bool { return c.taken })
	nodes := r.nodesOf(going)
	for _, n := range nodes {
		gain -= r.roomOn(n)
	}
	r.Capacity.Try(func() {
		for _, c := range going {
			r.Capacity.Release(c.Members)
		}
		for _, n := range nodes {
			gain += r.roomOn(n)
		}
	})
	r.gains[candidate] = gain
	return gain
}

// fewestThatGain releases a node's holders in order until it has more room, and books again those that it can do without.
// It is for use inside Try, and returns nil if all are not enough.
func (r *roomSearch) fewestThatGain(n *fit.Node, holders []holder) (victims []*Candidate, gain int) {
	before := r.roomOn(n)
	released := r.releaseUntil(holders, func() bool { return r.roomOn(n) > before })
	victims = slices.Grow(victims, len(released))
	for i, h := range slices.Backward(released) {
		if i < len(released)-1 && (h.whole == nil || !slices.Contains(victims, h.whole)) {
			r.Capacity.Book(h.here)
			if r.roomOn(n) > before {
				continue
			}
			r.Capacity.Release(h.here)
		}
		victims = append(victims, h.Candidate)
	}
	slices.Reverse(victims)
	return victims, r.roomOn(n) - before
}

// releaseUntil leaves the holders that would break a budget until last. It returns nil if all are not enough.
func (r *roomSearch) releaseUntil(holders []holder, isEnough func() bool) []holder {
	released := make([]holder, 0, len(holders))
	var deferred []holder
	budgets := budgetAccount{base: &r.budgets}
	for _, h := range holders {
		if !r.isOpen(h.Candidate) {
			continue
		}
		if !budgets.allows(h.Candidate, r.Earlier) {
			deferred = append(deferred, h)
			continue
		}
		budgets.add(h.Candidate)
		r.Capacity.Release(h.here)
		released = append(released, h)
		if isEnough() {
			return released
		}
	}
	for i := 0; r.mayOverdraw && i < len(deferred); i++ {
		r.Capacity.Release(deferred[i].here)
		released = append(released, deferred[i])
		if isEnough() {
			return released
		}
	}
	return nil
}
