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
	for q := range s.gangsInQueue {
		status.Shares[q.Name()] = q.Share()
	}
	for _, g := range s.nominations.preemptors {
		nominated := model.Reservation{Gang: g.publicRef(), Nominated: true, Nodes: nodesByCluster(g.members), Due: now.UTC()}
		status.Reservations = append(status.Reservations, nominated)
	}
	s.reservation.peek(func() {
		head := s.line.head
		members := s.reservation.capacity.Place(head.request, head.request.Min())
		reserved := model.Reservation{Gang: head.publicRef(), Nodes: nodesByCluster(members)}
		if due := s.reservation.due; due != never {
			reserved.Due = max(due, instantOf(now)).time()
		}
		status.Reservations = append(status.Reservations, reserved)
	})
	return status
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
