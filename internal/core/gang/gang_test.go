package gang_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
)

var (
	epoch  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	gangID = ids.Gang(ids.Submission(epoch, 1), 0)
)

// driver gives one gang its inputs, a second apart.
type driver struct {
	t *testing.T
	gang.Record
	now time.Time
}

func spec(size int, policy model.FailurePolicy) model.Spec {
	return model.Spec{
		Queue: "q", Name: "g", Size: size, OnMemberFailure: policy, OnPreemption: model.Fail, MaxRestarts: 2,
		AssemblyTimeout: time.Minute, StartTimeout: time.Minute,
	}
}

func workers(count, least int) model.Role {
	return model.Role{Name: "worker", Count: count, Min: least}
}

func queued(t *testing.T, spec model.Spec, roles ...model.Role) *driver {
	s := &driver{t: t, now: epoch}
	s.give(gang.AddPiece{ID: gangID, Arrival: 1, Spec: spec, Roles: roles}, "queued")
	return s
}

func running(t *testing.T, spec model.Spec, roles ...model.Role) *driver {
	s := queued(t, spec, roles...)
	s.start()
	return s
}

// give applies an input and expects events of those kinds, or "nothing" if it must not apply.
func (s *driver) give(in gang.Input, want string) {
	s.t.Helper()
	s.now = s.now.Add(time.Second)
	next, applied := gang.Apply(s.Record, in, s.now)
	got := []string{"nothing"}
	s.Record = next
	if applied {
		got = nil
		for _, e := range next.Outbox {
			got = append(got, string(e.Kind))
		}
	}
	require.Equal(s.t, want, strings.Join(got, " "))
}

func (s *driver) slots() (slots []gang.Slot) {
	for i, role := range s.Roles {
		for range role.Count {
			slots = append(slots, gang.Slot{Role: i, Cluster: "c", Node: fmt.Sprint("n", len(slots))})
		}
	}
	return slots
}

func (s *driver) bind() {
	s.t.Helper()
	s.give(s.place(), "placed")
	s.give(gang.Prepared{Attempt: s.Attempt, Cluster: "c"}, "")
	s.give(gang.Bound{Attempt: s.Attempt, Cluster: "c"}, "bound")
}

func (s *driver) start() {
	s.t.Helper()
	s.bind()
	s.give(s.report(events.MemberRunning, s.ranks()...), "running members")
}

func (s *driver) ranks() (ranks []int) {
	for rank := range s.Members {
		ranks = append(ranks, rank)
	}
	return ranks
}

// report has the members end in the order given.
func (s *driver) report(state events.MemberState, ranks ...int) gang.Report {
	report := gang.Report{Attempt: s.Attempt}
	for _, rank := range ranks {
		s.now = s.now.Add(time.Millisecond)
		change := gang.Change{Rank: rank, Status: gang.Status{State: state, Started: true, EndedAt: s.now}}
		if state == events.MemberFailed {
			change.ExitCode = new(7)
		}
		report.Changes = append(report.Changes, change)
	}
	return report
}

func (s *driver) last() events.Gang { return s.Outbox[len(s.Outbox)-1].Data }

func both(a, b gang.Report) gang.Report {
	return gang.Report{Attempt: a.Attempt, Changes: append(b.Changes, a.Changes...)}
}

func TestAssembly(t *testing.T) {
	piece := func(n uint64, size, members int) gang.AddPiece {
		return gang.AddPiece{ID: gangID, Arrival: n, Spec: spec(size, model.Continue), Roles: []model.Role{workers(members, members)}}
	}
	t.Run("pieces complete a gang, which takes its place from the last", func(t *testing.T) {
		s := &driver{t: t, now: epoch}
		s.give(piece(4, 3, 2), "waiting")
		deadline := s.Deadline
		s.give(piece(4, 3, 2), "nothing")
		s.give(piece(5, 3, 2), "nothing")
		s.give(piece(6, 4, 1), "nothing")
		s.give(piece(9, 3, 1), "queued")
		s.give(gang.Expire{Deadline: deadline}, "nothing")
		assert.Equal(t, []model.Role{workers(3, 3)}, s.Roles)
		assert.EqualValues(t, 9, s.Arrival())
	})
	t.Run("a missing member fails the gang", func(t *testing.T) {
		s := &driver{t: t, now: epoch}
		s.give(piece(1, 3, 2), "waiting")
		s.give(gang.Expire{Deadline: s.Deadline}, "failed")
		assert.Equal(t, events.ReasonAssemblyTimeout, s.Reason)
		assert.Contains(t, s.Message, "2 of 3 members")
	})
}

func TestPlacementMustHoldTheMinimum(t *testing.T) {
	s := queued(t, spec(4, model.FailGang), model.Role{Name: "leader", Count: 1, Min: 1}, workers(3, 2))
	all := s.slots()
	s.give(gang.Place{Attempt: 1, Slots: all[:2]}, "nothing")
	s.give(gang.Place{Attempt: 1, Slots: all[1:]}, "nothing")
	s.give(gang.Place{Attempt: 1, Slots: append(all, all[3])}, "nothing")
	s.give(gang.Place{Attempt: 2, Slots: all}, "nothing")
	s.give(gang.Place{Attempt: 1, Slots: all[:3]}, "placed")
	assert.Len(t, s.Members, 3)
}

func TestUnschedulableOnlyWhenTheReasonChanges(t *testing.T) {
	s := queued(t, spec(1, model.FailGang), workers(1, 1))
	s.give(gang.Wait{Attempt: 1, Reason: events.ReasonInsufficientResources, Message: "a"}, "unschedulable")
	s.give(gang.Wait{Attempt: 1, Reason: events.ReasonInsufficientResources, Message: "b"}, "nothing")
	s.give(gang.Abandon{}, "nothing")
	s.give(gang.Wait{Attempt: 1, Reason: events.ReasonNeverFits, Message: "c"}, "unschedulable")
	s.give(gang.Abandon{}, "failed")
	assert.Equal(t, "c", s.Message)
}

func TestNoClusterBindsUntilAllArePrepared(t *testing.T) {
	s := queued(t, spec(2, model.FailGang), workers(2, 2))
	s.give(gang.Place{Attempt: 1, Slots: []gang.Slot{{Cluster: "east"}, {Cluster: "west"}}}, "placed")
	s.give(gang.Prepared{Attempt: 1, Cluster: "east", Leader: gang.Leader{Port: 1}}, "")
	s.give(gang.Bound{Attempt: 1, Cluster: "east"}, "nothing")
	s.give(gang.Prepared{Attempt: 1, Cluster: "west", Leader: gang.Leader{Port: 2}}, "binding")
	s.give(gang.Bound{Attempt: 1, Cluster: "east"}, "")
	s.give(gang.Bound{Attempt: 1, Cluster: "west"}, "bound")
	assert.Equal(t, 1, s.Leader.Port)
}

func TestAGangThatEndsAtOnceStillRuns(t *testing.T) {
	s := queued(t, spec(2, model.FailGang), workers(2, 2))
	s.bind()
	s.give(s.report(events.MemberFailed, 1), "members")
	s.give(s.report(events.MemberSucceeded, 0), "running members failed")
}

func TestAFailedStartIsUndoneUnderEveryPolicy(t *testing.T) {
	for policy, end := range map[model.FailurePolicy]string{model.Continue: "failed", model.FailGang: "failed", model.RestartGang: "requeued"} {
		multiPiece := spec(2, policy)
		multiPiece.MultiPiece = true
		s := queued(t, multiPiece, workers(2, 2))
		s.bind()
		s.give(gang.Report{Attempt: 1, Changes: []gang.Change{{Rank: 1, Status: gang.Status{State: events.MemberFailed}}}}, "members stopping")
		assert.Equal(t, events.ReasonStartFailed, s.Reason)
		assert.Equal(t, policy != model.RestartGang, strings.Contains(s.Message, "Job has fail fast flag set - this job will no longer be retried"))
		s.give(s.report(events.MemberStopped, 0), "members "+end)
	}
}

func TestAFullDiskPutsOffTheStartTimeout(t *testing.T) {
	s := queued(t, spec(1, model.FailGang), workers(1, 1))
	s.give(s.place(), "placed")
	first := s.Deadline
	s.give(gang.DiskFull{Attempt: 1, Cluster: "c"}, "")
	s.give(gang.DiskFull{Attempt: 1, Cluster: "c"}, "nothing")
	s.give(gang.Expire{Deadline: first}, "nothing")
	s.give(gang.Expire{Deadline: s.Deadline}, "stopping")
}

func TestFailurePolicies(t *testing.T) {
	t.Run("continue leaves the others running", func(t *testing.T) {
		s := running(t, spec(3, model.Continue), workers(3, 3))
		s.give(s.report(events.MemberFailed, 2, 1), "members")
		s.give(s.report(events.MemberSucceeded, 0), "members failed")
		assert.Equal(t, "rank 2 (worker) on n2 exited with code 7", s.Message)
		assert.Equal(t, 2, s.last().FirstFailure.Rank)
	})
	t.Run("continue does not outlast a lost cluster", func(t *testing.T) {
		s := running(t, spec(2, model.Continue), workers(2, 2))
		s.give(gang.ClusterLost{Attempt: 1, Cluster: "c"}, "members failed")
		assert.Contains(t, s.Message, "Lease expired")
	})
	t.Run("fail-gang ends only when the others are gone", func(t *testing.T) {
		s := running(t, spec(2, model.FailGang), workers(2, 2))
		s.give(s.report(events.MemberFailed, 1), "members stopping")
		s.give(gang.Cancel{}, "nothing")
		s.give(s.report(events.MemberStopped, 0), "members failed")
	})
	t.Run("an extra's failure is not the gang's", func(t *testing.T) {
		s := running(t, spec(2, model.FailGang), workers(2, 1))
		s.give(s.report(events.MemberFailed, 1), "members")
		s.give(s.report(events.MemberSucceeded, 0), "members succeeded")
	})
	t.Run("restarts back off and run out", func(t *testing.T) {
		s := running(t, spec(1, model.RestartGang), workers(1, 1))
		for _, pause := range []time.Duration{time.Second, 2 * time.Second} {
			s.give(s.report(events.MemberFailed, 0), "members requeued")
			assert.Equal(t, pause, s.Deadline.Sub(s.now))
			s.give(gang.Place{Attempt: s.Attempt, Slots: s.slots()}, "nothing")
			s.give(gang.Expire{Deadline: s.Deadline}, "queued")
			s.start()
		}
		s.give(s.report(events.MemberFailed, 0), "members failed")
		assert.Equal(t, 3, s.Attempt)
	})
	t.Run("a cancel overrides a restart", func(t *testing.T) {
		s := running(t, spec(2, model.RestartGang), workers(2, 2))
		s.give(s.report(events.MemberFailed, 1), "members stopping")
		s.give(gang.Cancel{}, "stopping")
		s.give(s.report(events.MemberStopped, 0), "members cancelled")
	})
	t.Run("a time limit spares members that are found to have ended within it", func(t *testing.T) {
		for late, outcome := range map[time.Duration]string{0: "members succeeded", time.Second: "members failed"} {
			s := running(t, spec(1, model.FailGang), model.Role{Count: 1, Min: 1, TimeLimit: time.Hour})
			report := s.report(events.MemberSucceeded, 0)
			report.Changes[0].EndedAt = s.Deadline.Add(late)
			s.give(gang.Expire{Deadline: s.Deadline}, "stopping")
			s.give(report, outcome)
		}
	})
	t.Run("a time limit is never restarted", func(t *testing.T) {
		s := running(t, spec(1, model.RestartGang), model.Role{Count: 1, Min: 1, TimeLimit: time.Hour})
		assert.Equal(t, time.Hour, s.Deadline.Sub(s.now))
		s.give(gang.Expire{Deadline: s.Deadline}, "stopping")
		s.give(s.report(events.MemberStopped, 0), "members failed")
		assert.Equal(t, events.ReasonTimeLimitExceeded, s.Reason)
	})
}

func TestEndsGang(t *testing.T) {
	roles := []model.Role{{Name: "launcher", Count: 1, Min: 1, EndsGang: true}, workers(2, 2)}
	t.Run("its success stops the rest", func(t *testing.T) {
		s := running(t, spec(3, model.FailGang), roles...)
		s.give(both(s.report(events.MemberSucceeded, 0), s.report(events.MemberFailed, 1)), "members stopping")
		s.give(s.report(events.MemberStopped, 2), "members succeeded")
	})
	t.Run("a failure before it still counts", func(t *testing.T) {
		s := running(t, spec(3, model.FailGang), roles...)
		s.give(both(s.report(events.MemberFailed, 1), s.report(events.MemberSucceeded, 0, 2)), "members failed")
	})
	t.Run("its failure stops the rest, even under continue", func(t *testing.T) {
		s := running(t, spec(3, model.Continue), roles...)
		s.give(s.report(events.MemberFailed, 0), "members stopping")
		s.give(s.report(events.MemberStopped, 1, 2), "members failed")
	})
}

func TestPreemption(t *testing.T) {
	t.Run("of a needed member stops the gang", func(t *testing.T) {
		s := running(t, spec(3, model.RestartGang), workers(3, 2))
		s.give(gang.Preempt{Attempt: 1, Ranks: []int{1}, By: "other"}, "preempting")
		s.give(s.report(events.MemberStopped, 0, 1, 2), "members failed")
		assert.Equal(t, events.ReasonPreempted, s.last().Reason)
		assert.Equal(t, "other", s.last().PreemptedBy)
	})
	t.Run("takes no success away", func(t *testing.T) {
		s := running(t, spec(3, model.FailGang), workers(3, 2))
		unheard := s.report(events.MemberSucceeded, 0, 1)
		s.give(gang.Preempt{Attempt: 1, By: "other"}, "preempting")
		s.give(unheard, "members")
		s.give(s.report(events.MemberStopped, 2), "members succeeded")
		assert.Empty(t, s.last().PreemptedBy)
	})
	t.Run("of an extra does not", func(t *testing.T) {
		s := running(t, spec(3, model.FailGang), workers(3, 2))
		s.give(gang.Preempt{Attempt: 1, Ranks: []int{2}}, "preempting")
		s.give(gang.Preempt{Attempt: 1, Ranks: []int{2}}, "nothing")
		s.give(s.report(events.MemberStopped, 2), "members")
		s.give(s.report(events.MemberSucceeded, 0, 1), "members succeeded")
	})
	t.Run("requeues with no backoff and spends no restart", func(t *testing.T) {
		requeue := spec(1, model.FailGang)
		requeue.OnPreemption = model.Requeue
		s := running(t, requeue, workers(1, 1))
		s.give(gang.Preempt{Attempt: 1}, "preempting")
		s.give(s.report(events.MemberStopped, 0), "members requeued queued")
		assert.Zero(t, s.Restarts)
		s.start()
		s.give(gang.Preempt{Attempt: 1}, "nothing")
	})
}
