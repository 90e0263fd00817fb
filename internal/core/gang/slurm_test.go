package gang_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

func allocated(t *testing.T, policy model.FailurePolicy) *driver {
	in := roster(1, gang.PhaseOpen, "a")
	in.Spec.Placeholder, in.Spec.OnMemberFailure = &model.Placeholder{CPUs: 1}, policy
	s := adopted(t, in, "queued")
	s.give(gang.Allocate{Attempt: 1, Generation: s.Generation, Job: 7}, "")
	return s
}

func TestOnlyItsOwnJobPlacesOrEndsAGang(t *testing.T) {
	s := allocated(t, model.Continue)
	s.give(s.place(), "nothing")
	s.give(gang.Revoke{Attempt: 1, Job: 6}, "nothing")
	s.give(gang.Revoke{Attempt: 1, Job: 7, Reason: events.ReasonAllocationEnded}, "failed")
	assert.Equal(t, "7", s.last().SlurmJobID)
	assert.True(t, s.RevokedForGood())
}

func TestAGangThatLeavesTheLineLetsItsJobGo(t *testing.T) {
	s := allocated(t, model.Continue)
	s.give(roster(2, gang.PhaseOpen, "a"), "waiting")
	assert.Empty(t, s.SlurmJobID())
}

func TestWhatFollowsARevocation(t *testing.T) {
	for reason, want := range map[events.Reason]struct {
		kind           string
		revokedForGood bool
	}{
		events.ReasonPreempted: {"preempting", true}, events.ReasonAllocationEnded: {"stopping", true},
		events.ReasonTimeLimitExceeded: {"stopping", true}, events.ReasonMemberLost: {"stopping", false},
	} {
		s := allocated(t, model.RestartGang)
		place := s.place()
		place.SlurmJob = 7
		s.give(place, "placed")
		s.give(gang.Revoke{Attempt: 1, Job: 7, Reason: reason}, want.kind)
		assert.Equal(t, want.revokedForGood, s.RevokedForGood(), reason)
	}
}

func TestAGangMayRestartAfterAJobThatNobodyEnded(t *testing.T) {
	for policy, want := range map[model.FailurePolicy]events.State{model.RestartGang: events.StateQueued, model.Continue: events.StateFailed} {
		s := allocated(t, policy)
		place := s.place()
		place.SlurmJob = 7
		s.give(place, "placed")
		s.give(gang.LoseAllocation{Attempt: 1, Job: 7}, "stopping")
		assert.Equal(t, want, s.Outcome, policy)
	}
}

func TestSlurmsFirstEstimateIsTold(t *testing.T) {
	s, wait := allocated(t, model.Continue), gang.Wait{Attempt: 1, Reason: "SlurmResources"}
	s.give(wait, "unschedulable")
	wait.EstimatedStart = epoch
	s.give(wait, "unschedulable")
	s.give(wait, "nothing")
}
