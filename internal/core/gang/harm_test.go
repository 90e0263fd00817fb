package gang_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// ran is the report of a member's whole life, in seconds after the placement.
func (s *driver) ran(rank, code int, from, to time.Duration) gang.Report {
	status := gang.Status{
		State: events.MemberSucceeded, Started: true, ExitCode: &code,
		StartedAt: s.PlacedAt.Add(from * time.Second), EndedAt: s.PlacedAt.Add(to * time.Second),
	}
	if code != 0 {
		status.State = events.MemberFailed
	}
	return gang.Report{Attempt: s.Attempt, Changes: []gang.Change{{Rank: rank, Status: status}}}
}

func TestTimesAcrossAnOutageAreTheMembersOwn(t *testing.T) {
	for name, test := range map[string]struct {
		code   int
		end    time.Duration
		want   string
		reason events.Reason
	}{
		"in time":             {0, 50, "succeeded", ""},
		"past its limit":      {0, 70, "failed", events.ReasonTimeLimitExceeded},
		"a failure in time":   {1, 50, "failed", events.ReasonMemberFailed},
		"a failure, too late": {1, 70, "failed", events.ReasonTimeLimitExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			role := workers(1, 1)
			role.TimeLimit = time.Minute
			s := queued(t, spec(1, model.FailGang), role)
			s.bind()
			s.now = s.now.Add(time.Hour)
			s.give(s.ran(0, test.code, 5, test.end), "running members "+test.want)
			assert.Equal(t, test.reason, s.Reason)
			assert.Equal(t, s.PlacedAt.Add(5*time.Second), s.StartedAt)
			assert.InDelta(t, float64(test.end-5), *s.last().DurationSeconds, 0)
		})
	}
}

func TestOnlyTheClusterCanCallAStartStalled(t *testing.T) {
	s := queued(t, spec(3, model.Continue), workers(3, 2))
	s.bind()
	s.give(gang.Expire{Deadline: s.PlacedAt.Add(s.StartTimeout)}, "nothing")
	s.give(s.report(events.MemberRunning, 0), "members")
	assert.Equal(t, []int{1, 2}, s.Starting("c"))

	stalled := func(rank int) gang.Stalled {
		return gang.Stalled{Attempt: 1, Members: []gang.Stall{{Rank: rank, Message: "FailedMount"}}}
	}
	s.give(stalled(0), "nothing")
	s.give(stalled(2), "members")
	assert.True(t, s.Members[2].Stuck(), "an extra is stopped alone")
	s.give(stalled(1), "stopping")
	assert.Equal(t, events.ReasonStartTimeout, s.Reason)
	assert.Contains(t, s.Message, "FailedMount")
}

func withStrays(in gang.Roster, attempt int, names ...string) gang.Roster {
	in.Spec.Workload.Cluster, in.StraysOf = "c", attempt
	for _, name := range names {
		in.Strays = append(in.Strays, gang.RosterPod{Pod: gang.Pod{Name: name, UID: name}, Node: "node-" + name})
	}
	return in
}

func TestAWorkloadsStraysAreTakenIn(t *testing.T) {
	s := adopted(t, withStrays(roster(2, "", "d"), 0, "a", "b", "c"), "queued placed bound members joining")
	assert.Equal(t, []int{0, 1, 2}, s.BookedRanks())
	assert.Equal(t, "node-c", s.Members[2].Node)
	assert.True(t, s.Members[2].Extra)
	s.give(s.pods(gang.Status{State: events.MemberRunning, Started: true}, "a", "b", "c"), "running members")

	// The record is from when they waited.
	s = adopted(t, withStrays(roster(2, "", "a", "b"), 0), "queued")
	stale := s.place()
	s.give(withStrays(roster(2, ""), 2, "a", "b"), "nothing")
	s.give(withStrays(roster(2, ""), 1, "a", "b"), "placed bound members")
	s.give(stale, "nothing")

	// The record is from before one was replaced.
	s = runningJob(t, "", "a", "b")
	s.give(s.pods(deleted, "b"), "members")
	s.give(withStrays(roster(2, ""), 1, "a", "b2"), "members")
	assert.Equal(t, []int{0, 2}, s.BookedRanks())
	assert.True(t, s.Deadline.IsZero())
}

func TestASubmittedGangTakesUpTheAttemptThatRuns(t *testing.T) {
	s := queued(t, spec(3, model.RestartGang), workers(3, 2))
	s.give(gang.Resume{Attempt: 2, Cluster: "c", Nodes: []string{"x", "", "z"}}, "nothing")
	resume := gang.Resume{Attempt: 2, Cluster: "c", Nodes: []string{"x", "y", ""}, PlacedAt: s.now}
	s.give(resume, "placed bound members")
	s.give(resume, "nothing")
	assert.Equal(t, []any{2, []int{0, 1}}, []any{s.Attempt, s.BookedRanks()})
	s.give(s.report(events.MemberRunning, 0, 1), "running members")
}

func TestOnlyTheRecordsWordGivesAMemberUp(t *testing.T) {
	assert.False(t, new(gang.Record).GaveUp(1, 0, ""), "the store does not know the gang")
	s := queued(t, spec(1, model.FailGang), workers(1, 1))
	assert.False(t, s.GaveUp(1, 0, ""), "the store knows only that it waited")
	s.start()
	s.give(gang.ClusterLost{Attempt: 1, Cluster: "c"}, "members failed")
	assert.True(t, s.GaveUp(1, 0, ""))
	assert.False(t, s.GaveUp(2, 0, ""), "the store does not know the attempt")

	s = runningJob(t, "", "a")
	s.give(gang.Cancel{}, "stopping")
	s.give(gang.ClusterLost{Attempt: 1, Cluster: "c"}, "members cancelled")
	assert.True(t, s.GaveUp(1, 0, "a"))
	assert.False(t, s.GaveUp(1, 0, "a2"))
}

func TestSilenceAloneEndsOnlyAGangThatIsStopping(t *testing.T) {
	s := running(t, spec(1, model.FailGang), workers(1, 1))
	silence := gang.ClusterLost{Attempt: 1, Cluster: "c", OnlyIfStopping: true}
	s.give(silence, "nothing")
	s.give(gang.Cancel{}, "stopping")
	s.give(silence, "members cancelled")
}

func TestAnOutageDoesNotFailAStart(t *testing.T) {
	s := queued(t, spec(1, model.FailGang), workers(1, 1))
	s.give(s.place(), "placed")
	s.now = s.now.Add(time.Hour)
	s.give(gang.Expire{Deadline: s.Deadline}, "stopping")
	assert.Equal(t, events.StateQueued, s.Outcome)
}

func TestMembersAtWorkDoNotOutlastTheirGangsPolicy(t *testing.T) {
	stillStarting := gang.Stalled{Attempt: 1}
	s := queued(t, spec(2, model.FailGang), workers(2, 2))
	s.bind()
	s.give(s.ran(0, 1, 1, 2), "members")
	s.give(stillStarting, "nothing")
	s.now = s.now.Add(time.Minute)
	s.give(stillStarting, "stopping")
	assert.Equal(t, events.ReasonMemberFailed, s.Reason)

	role := workers(1, 1)
	role.TimeLimit = time.Hour
	s = queued(t, spec(1, model.Continue), role)
	s.bind()
	s.now = s.now.Add(time.Hour)
	s.give(stillStarting, "nothing")
	s.now = s.now.Add(s.StartTimeout)
	s.give(stillStarting, "stopping")
	assert.Equal(t, events.ReasonTimeLimitExceeded, s.Reason)
}

func TestWhatIsTakenInIsNotStoppedByTheOlderRecord(t *testing.T) {
	s := adopted(t, withStrays(roster(2, ""), 0, "a", "b"), "queued placed bound members")
	s.give(gang.Stalled{Attempt: 1, Members: []gang.Stall{{Pod: "a"}}}, "nothing")

	role := workers(1, 1)
	role.TimeLimit = time.Hour
	s = running(t, spec(1, model.FailGang), role)
	s.give(gang.Expire{Deadline: s.Deadline}, "stopping")
	s.give(gang.Resume{Attempt: 2, Cluster: "c", Nodes: []string{"x"}}, "queued placed bound members")
}

// After an outage, an extra that was preempted before it started is reported as stopped only now, long after the time limit.
func TestAnExtraThatNeverRanDoesNotOutrunTheTimeLimit(t *testing.T) {
	for name, timerComesFirst := range map[string]bool{"the report comes first": false, "the timer comes first": true} {
		t.Run(name, func(t *testing.T) {
			role := workers(2, 1)
			role.TimeLimit = time.Minute
			s := queued(t, spec(2, model.FailGang), role)
			s.bind()
			s.give(gang.Preempt{Attempt: 1, Ranks: []int{1}}, "preempting")
			s.now = s.now.Add(time.Hour)
			s.give(s.ran(0, 0, 5, 10), "running members")
			if timerComesFirst {
				s.give(gang.Expire{Deadline: s.Deadline}, "stopping")
			}
			neverRan := gang.Status{State: events.MemberStopped, EndedAt: s.now}
			s.give(gang.Report{Attempt: 1, Changes: []gang.Change{{Rank: 1, Status: neverRan}}}, "members succeeded")
		})
	}
}
