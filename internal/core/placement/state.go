package placement

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/predict"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
	"github.com/muster-scheduler/muster/internal/core/placement/victims"
)

// state is the parts of an engine that last from round to round.
type state struct {
	pool                          *fit.Pool
	queues                        *share.Queues
	budgets                       victims.Budgets
	history                       *predict.History
	backfillInOrder, isResponsive bool

	// gangs is by id. A joiner is found through its gang.
	gangs map[string]*entry
	// gangsInQueue counts each queue's gangs. It has no zeros.
	gangsInQueue map[*share.Queue]int

	// choosers are the gangs that have a choice, until their records show them placed. A fork has none, and keeps their selections.
	choosers sets.Set[*entry]

	line         *line
	holders      *holders
	reservations *reservations
	protections  *protections
	nominations  *nominations
	failed       failureList
	// staleReasons has the entries whose reason for waiting the next round must check.
	staleReasons staleReasons
	lateArrivals
	counters
}

type counters struct {
	// rounds counts the calls of Decide, and passes the times that they have gone down the line.
	rounds, passes int
	// decidedAt is the release revision at the end of the last round, and nodesSeenAt the node revision at its start.
	decidedAt, nodesSeenAt int
}

func newState(settings model.PoolSettings) *state {
	s := &state{
		pool:            fit.NewPool(settings.Hierarchy),
		queues:          share.NewQueues(settings.Queues),
		history:         predict.NewHistory(),
		backfillInOrder: settings.BackfillInOrder,
		isResponsive:    settings.Responsive,
		gangs:           map[string]*entry{},
		gangsInQueue:    map[*share.Queue]int{},
		choosers:        sets.New[*entry](),
	}
	s.nominations = &nominations{state: s}
	s.protections = &protections{state: s}
	s.reservations = &reservations{state: s}
	s.dropBookings()
	return s
}

// dropBookings empties the line and the holders. The entries keep what they had, so that they can be added again.
func (s *state) dropBookings() {
	s.queues.SetResources(s.pool.Resources())
	s.line = newLine(&s.staleReasons, s.isResponsive)
	s.holders = newHolders(s.pool, s.pool.NewCapacity(), s.queues, s)
	s.reservations.drop(func(*entry) bool { return true })
	s.reservations = &reservations{state: s}
	s.failed = nil
	s.decidedAt = 0
}

// remove takes an entry out of the line, or frees its room.
func (s *state) remove(g *entry) {
	if g.inLine() {
		s.leaveLine(g)
		return
	}
	if g.nomination != nil {
		s.nominations.forget(g)
	}
	s.holders.update(g, func() { g.holding = holding{} })
}

func (s *state) leaveLine(g *entry) {
	isIt := func(other *entry) bool { return other == g }
	if g.reservation != nil {
		s.reservations.drop(isIt)
	}
	if g.protection != nil {
		s.protections.drop(isIt)
	}
	s.line.remove(g)
	g.obstacle = obstacle{}
	g.askedForNodesAt = 0
}

// fitsNow reports whether the gangs of a set fit in the present capacity. It remembers nothing that a round would act on.
func (s *state) fitsNow(set *equivalenceSet) bool {
	present := s.holders.present
	return !set.results.notPlaced.Stands(present, set.request) && present.Fits(set.request)
}

// place finds nodes for an entry in the present capacity, away from those on which it has failed if it can. It books nothing.
func (s *state) place(g *entry, want fit.Counts) []fit.Member {
	var avoid []*fit.Node
	for _, slot := range g.failedOn {
		if n := s.pool.FindNode(slot.Cluster, slot.Node); n != nil {
			avoid = append(avoid, n)
		}
	}
	if members := s.placeWithRoomForFollowers(g, want, avoid); members != nil {
		return members
	}
	return s.holders.present.PlaceAvoiding(g.request, want, avoid)
}

// forgetUnused ends a round.
func (s *state) forgetUnused() {
	s.pool.ForgetUnusedNodes()
	forgotten := s.pool.ForgetNodeSets(s.nodeSetsInUse)
	if forgotten {
		s.holders.usage.dropForgotten()
	}
}

func (s *state) nodeSetsInUse() (inUse []*fit.NodeSet) {
	for _, section := range s.line.all {
		inUse = append(inUse, section.nodes.All, section.nodes.Scarcest)
	}
	for _, g := range s.protections.entries {
		for key := range g.protection.best {
			if key.nodes.All != nil {
				inUse = append(inUse, key.nodes.All, key.nodes.Scarcest)
			}
		}
	}
	return inUse
}
