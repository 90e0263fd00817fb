package gang_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// In each of these tests a gang's members end, the gang is preempted, and only then does the report of their ends come.

var preemptGang = gang.Preempt{Attempt: 1, By: "other"}

func TestAPreemptedGangThatWasNeverSeenToRunKeepsItsSuccess(t *testing.T) {
	t.Run("once it is bound", func(t *testing.T) {
		s := queued(t, spec(2, model.FailGang), workers(2, 2))
		s.bind()
		s.now = s.now.Add(time.Hour)
		s.give(preemptGang, "preempting")
		s.give(s.ran(0, 0, 5, 40), "members")
		s.give(s.ran(1, 0, 10, 50), "members running succeeded")
		assert.InDelta(t, 40, *s.last().DurationSeconds, 0)
		for _, e := range s.Outbox[1:] {
			assert.Empty(t, e.Data.Reason)
			assert.Empty(t, e.Data.PreemptedBy)
		}
	})
	t.Run("if bind died before it said so", func(t *testing.T) {
		s := binding(t, workers(1, 1))
		s.now = s.now.Add(time.Minute)
		s.give(preemptGang, "preempting")
		s.give(s.ran(0, 0, 5, 40), "members bound running succeeded")
	})
	t.Run("if it is reported before it is bound", func(t *testing.T) {
		s := binding(t, workers(1, 1))
		s.give(s.report(events.MemberSucceeded, 0), "members")
		s.give(preemptGang, "nothing")
		s.give(gang.Bound{Attempt: 1, Cluster: "c"}, "bound running succeeded")
	})
	t.Run("but not past its time limit", func(t *testing.T) {
		role := workers(1, 1)
		role.TimeLimit = time.Minute
		s := queued(t, spec(1, model.FailGang), role)
		s.bind()
		s.now = s.now.Add(time.Hour)
		s.give(preemptGang, "preempting")
		s.give(s.ran(0, 0, 5, 70), "members running failed")
		assert.Equal(t, events.ReasonTimeLimitExceeded, s.Reason)
	})
}

// binding returns a gang whose members may have been started, though no cluster has said so.
func binding(t *testing.T, role model.Role) *driver {
	s := queued(t, spec(role.Count, model.FailGang), role)
	s.give(s.place(), "placed")
	s.give(gang.Prepared{Attempt: 1, Cluster: "c"}, "")
	return s
}

func TestAPreemptedGangKeepsTheSuccessOfARoleThatEndsIt(t *testing.T) {
	launcher := model.Role{Name: "launcher", Count: 1, Min: 1, EndsGang: true}
	t.Run("if the role had ended", func(t *testing.T) {
		s := running(t, spec(2, model.FailGang), launcher, workers(1, 1))
		unheard := s.report(events.MemberSucceeded, 0)
		s.give(preemptGang, "preempting")
		s.give(unheard, "members")
		s.give(s.report(events.MemberStopped, 1), "members succeeded")
		assert.Equal(t, events.ReasonRoleEnded, s.Reason)
		assert.Empty(t, s.last().PreemptedBy)
	})
	t.Run("not if it ended after the preemption, perhaps because of it", func(t *testing.T) {
		s := running(t, spec(2, model.FailGang), launcher, workers(1, 1))
		s.give(preemptGang, "preempting")
		s.give(s.report(events.MemberSucceeded, 0), "members")
		s.give(s.report(events.MemberStopped, 1), "members failed")
		assert.Equal(t, events.ReasonPreempted, s.Reason)
	})
	t.Run("not if a worker had failed first", func(t *testing.T) {
		s := running(t, spec(2, model.Continue), launcher, workers(1, 1))
		unheard := both(s.report(events.MemberFailed, 1), s.report(events.MemberSucceeded, 0))
		s.give(preemptGang, "preempting")
		s.give(unheard, "members failed")
		assert.Equal(t, events.ReasonPreempted, s.Reason)
	})
	t.Run("not if a worker never started", func(t *testing.T) {
		s := queued(t, spec(2, model.FailGang), launcher, workers(1, 1))
		s.bind()
		s.give(s.report(events.MemberSucceeded, 0), "members")
		s.give(preemptGang, "preempting")
		neverStarted := gang.Change{Rank: 1, Status: gang.Status{State: events.MemberStopped, EndedAt: s.now}}
		s.give(gang.Report{Attempt: 1, Changes: []gang.Change{neverStarted}}, "members failed")
		assert.Equal(t, events.ReasonPreempted, s.Reason)
	})
}
