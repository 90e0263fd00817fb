package members

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// confirmAdmitted checks the placement again if admission has added to the Pods, which are given by rank.
// Otherwise some kubelets would refuse their Pods while the others ran theirs.
func (s *Starter) confirmAdmitted(ctx context.Context, a cluster.Attempt, members []cluster.Member, pods []*corev1.Pod) error {
	admitted := map[int]*model.Admitted{}
	for _, m := range members {
		role := m.Record.Members[m.Rank].Role
		if admitted[role] != nil {
			continue
		}
		ofPod := model.AdmittedOf(pods[m.Rank])
		if len(ofPod.HostPorts) > len(m.Role().Needs.HostPorts) { // only a new placement can find these free
			admitted[role] = ofPod
			return cluster.NeedsChanged{Rank: m.Rank, Why: "admission added a host port to its Pod", Admitted: admitted}
		}
		if ofPod.AddsTo(&m.Role().Needs) {
			admitted[role] = ofPod
		}
	}
	if len(admitted) == 0 {
		return nil
	}
	err := s.Room.Confirm(ctx, a, withAdmitted(members, admitted))
	if failures, ok := errors.AsType[cluster.StartFailures](err); ok {
		return cluster.NeedsChanged{Rank: failures[0].Rank, Why: "admission added to its Pod, and " + failures[0].Why, Admitted: admitted}
	}
	return err
}

// withAdmitted returns the members as they would be if their record had what was admitted.
func withAdmitted(members []cluster.Member, admitted map[int]*model.Admitted) []cluster.Member {
	record := *members[0].Record
	record.Roles = model.RolesWithAdmitted(record.Roles, admitted)
	members = slices.Clone(members)
	for i := range members {
		members[i].Record = &record
	}
	return members
}
