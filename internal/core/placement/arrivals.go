package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// lateArrivals gives a place in line to the Pods that a workload makes after it has started: its joiners, and an attempt of
// nothing but its next Pods. They arrive when they appear. If they kept their gang's arrival, a sweep would pass later gangs
// for as long as it ran. A record does not store such a place, so to a new engine they all arrive last.
type lateArrivals struct {
	// lastArrival is the latest of any gang, and lastNumber that of the last late arrival.
	lastArrival uint64
	lastNumber  int
	// unplaced have appeared since the last round.
	unplaced []*entry
}

// placeLate must be called before the entry is put in line. former stood for the same Pods until now, and may be nil.
func (l *lateArrivals) placeLate(g, former *entry) {
	l.lastNumber++
	g.LateArrival = l.lastNumber
	switch {
	case g.Replacement:
		return
	case former != nil && former.hasLatePlace:
		g.Arrival, g.LateArrival, g.arrivedAt, g.hasLatePlace = former.Arrival, former.LateArrival, former.arrivedAt, true
	default:
		l.unplaced = append(l.unplaced, g)
	}
}

// ifSamePods returns the entry, which may be nil, unless its workload has gone on to its next Pods since.
func (g *entry) ifSamePods(r *gang.Record) *entry {
	if g == nil || !g.nextPodsAt.Equal(r.NextPodsAt) {
		return nil
	}
	return g
}

// placeLateArrivals begins a round. It waits until then so that the order in which records are loaded makes no difference.
func (s *state) placeLateArrivals(now instant) {
	slices.SortFunc(s.unplaced, compareByArrival)
	for _, g := range s.unplaced {
		if !g.inLine() {
			continue
		}
		s.lastNumber++
		s.line.update(g, func() { g.Arrival, g.LateArrival, g.arrivedAt, g.hasLatePlace = s.lastArrival, s.lastNumber, now, true })
	}
	s.unplaced = nil
}
