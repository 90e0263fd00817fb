package placement

import (
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
	"github.com/muster-scheduler/muster/internal/core/placement/victims"
)

// state is the parts of an engine that last from round to round.
type state struct {
	pool            *fit.Pool
	queues          *share.Queues
	budgets         victims.Budgets
	backfillInOrder bool

	// gangs is by id. A joiner is found through its gang.
	gangs map[string]*entry
	// gangsInQueue counts each queue's gangs. It has no zeros.
	gangsInQueue map[*share.Queue]int

	line        *line
	holders     *holders
	reservation *reservation
	nominations *nominations
	// limitReservations are those of the present round, or else of the last.
	limitReservations limitReservations
	// staleReasons has the entries whose reason for waiting the next round must check.
	staleReasons staleReasons

	// rounds counts the calls of Decide.
	rounds int
	// decidedAt is the release revision at the end of the last round.
	decidedAt int
}

func newState(settings model.PoolSettings) *state {
	s := &state{
		pool:              fit.NewPool(settings.Hierarchy),
		queues:            share.NewQueues(settings.Queues),
		backfillInOrder:   settings.BackfillInOrder,
		gangs:             map[string]*entry{},
		gangsInQueue:      map[*share.Queue]int{},
		limitReservations: limitReservations{},
	}
	s.nominations = &nominations{state: s}
	s.dropBookings()
	return s
}

// dropBookings empties the line and the holders. The entries keep what they had, so that they can be added again.
func (s *state) dropBookings() {
	s.line = newLine(s.queues, &s.staleReasons)
	s.holders = newHolders(s.pool)
	s.reservation = &reservation{line: s.line, holders: s.holders}
	s.holders.observer = s.reservation
	clear(s.limitReservations)
	s.decidedAt = 0
}

// shareOutPool tells the queues how much there is to share.
func (s *state) shareOutPool() {
	s.queues.SetTotal(s.pool.Total())
	s.queues.SetOccupied(s.pool.Occupied())
}

// remove takes an entry out of the line, or frees its room.
func (s *state) remove(g *entry) {
	if g.inLine() {
		s.line.remove(g)
		return
	}
	if g.nomination != nil {
		s.nominations.forget(g)
	}
	s.holders.update(g, func() { g.holding = holding{} })
	g.whenDue = fate{}
}

// fitsNow reports whether the gangs of a set fit in the present capacity. It remembers nothing.
func (s *state) fitsNow(set *equivalenceSet) bool {
	return set.results.blockedAt != s.holders.releaseRevision() && s.holders.present.Fits(set.request)
}

// place finds nodes for an entry in the present capacity, away from those on which it has failed if it can. It books nothing.
func (s *state) place(g *entry, want fit.Counts) []fit.Member {
	var avoid []*fit.Node
	for _, slot := range g.failedOn {
		avoid = append(avoid, s.pool.Node(slot.Cluster, slot.Node))
	}
	return s.holders.present.PlaceAvoiding(g.request, want, avoid)
}

// memo is a result, and the key that it was computed at. The zero key must never be asked for.
type memo[K comparable, V any] struct {
	key   K
	value V
}

// get calls compute unless the result for this key is known.
func (m *memo[K, V]) get(key K, compute func() V) V {
	if m.key != key {
		m.value = compute()
		m.key = key
	}
	return m.value
}
