package placement

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// status only reads the state.
func status(s *state, now time.Time) model.PoolStatus {
	status := model.PoolStatus{Shares: map[string]model.QueueShare{}}
	shares := s.queues.Shares(s.pool.Total(), s.pool.Occupied())
	for q := range s.gangsInQueue {
		status.Shares[q.Name()] = shares[q]
	}
	for _, g := range s.nominations.preemptors {
		nominated := model.Reservation{Gang: g.publicRef(), Nominated: true, Nodes: nodesByCluster(g.members), Due: now.UTC()}
		status.Reservations = append(status.Reservations, nominated)
	}
	status.Reservations = append(status.Reservations, describeReservations(s, instantOf(now))...)
	return status
}

func describeReservations(s *state, now instant) (described []model.Reservation) {
	if len(s.reservations.all) == 0 {
		return nil
	}
	plans := forkPlans(s, now)
	for _, original := range slices.SortedFunc(slices.Values(s.reservations.all), compareSerials) {
		r := plans.of(original.head)
		if !r.hasPlan() {
			continue
		}
		reserved := model.Reservation{Gang: r.head.publicRef(), Nodes: nodesByCluster(r.members)}
		if r.due.hasTime() && !r.isLowerBound {
			reserved.Due = max(r.due.at, now).time()
		}
		described = append(described, reserved)
	}
	return described
}

func nodesByCluster(members []fit.Member) map[string][]string {
	byCluster := map[string][]string{}
	for _, m := range members {
		byCluster[m.Node.Cluster()] = append(byCluster[m.Node.Cluster()], m.Node.Name())
	}
	for cluster, nodes := range byCluster {
		slices.Sort(nodes)
		byCluster[cluster] = slices.Compact(nodes)
	}
	return byCluster
}
