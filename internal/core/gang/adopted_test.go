package gang_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// roster has Pods whose index is the first letter of their name.
func roster(least int, phase gang.Phase, pods ...string) gang.Roster {
	in := gang.Roster{ID: gangID, Spec: spec(0, model.Continue), Roles: []model.Role{{Name: "worker"}}, Demand: gang.Demand{Min: least, Phase: phase}}
	in.Spec.Workload = &events.Workload{Kind: "Job", Name: "g", UID: "u"}
	for _, name := range pods {
		in.Pods = append(in.Pods, gang.RosterPod{Pod: gang.Pod{Name: name, UID: name, Index: name[:1]}})
	}
	return in
}

func adopted(t *testing.T, in gang.Roster, want string) *driver {
	s := &driver{t: t, now: epoch}
	s.give(in, want)
	return s
}

func (s *driver) place() gang.Place {
	return gang.Place{Attempt: s.Attempt, Generation: s.Generation, Slots: s.slots()}
}

// runningJob has as many Pods as its minimum.
func runningJob(t *testing.T, phase gang.Phase, pods ...string) *driver {
	s := adopted(t, roster(len(pods), phase, pods...), "queued")
	s.give(s.place(), "placed")
	s.give(gang.Prepared{Attempt: 1, Cluster: "c"}, "")
	s.give(gang.Bound{Attempt: 1, Cluster: "c"}, "bound")
	s.give(s.pods(gang.Status{State: events.MemberRunning, Started: true}, pods...), "running members")
	return s
}

var (
	leaving   = gang.Status{State: events.MemberRunning, Started: true, Leaving: true}
	deleted   = gang.Status{State: events.MemberStopped, Reason: events.ReasonWithdrawn}
	succeeded = gang.Status{State: events.MemberSucceeded, Started: true}
	crashed   = gang.Status{State: events.MemberFailed, Started: true, ExitCode: new(7)}
)

func (s *driver) pods(status gang.Status, names ...string) gang.Report {
	report := gang.Report{Attempt: s.Attempt}
	for _, name := range names {
		for rank, m := range s.Members {
			if m.Pod.Name == name {
				report.Changes = append(report.Changes, gang.Change{Rank: rank, Pod: name, Status: status})
			}
		}
	}
	require.Len(s.t, report.Changes, len(names))
	return report
}

func (s *driver) placeJoiner(name string) gang.PlaceJoiners {
	return gang.PlaceJoiners{Attempt: s.Attempt, Slots: map[string]gang.Slot{name: {Cluster: "c", Node: "spare"}}}
}

func TestAnAdoptedGangWaitsForItsMinimum(t *testing.T) {
	s := adopted(t, roster(3, "", "a", "b"), "waiting")
	assert.Equal(t, "2 of 3 Pods are present", s.Message)
	s.give(roster(3, "", "a", "b"), "nothing")
	s.give(roster(3, "", "a", "b", "c"), "queued")
	s.give(gang.Wait{Attempt: 1, Reason: events.ReasonNoNodes}, "unschedulable")
	s.give(roster(3, "", "a", "b", "c", "d"), "")
	assert.Equal(t, events.ReasonNoNodes, s.Reason, "a surplus Pod changes nothing in line")

	stale := s.place()
	s.give(roster(3, "", "a"), "waiting")
	larger := roster(3, "", "a", "b", "c")
	larger.Roles[0].Needs.Requests = model.Resources{"cpu": 1}
	s.give(larger, "queued")
	s.give(stale, "nothing")
	s.give(s.place(), "placed")
}

func TestARosterThatComesLateIsIgnored(t *testing.T) {
	newer := roster(2, "", "a", "b")
	newer.Seq = 5
	adopted(t, newer, "queued").give(roster(2, "", "a"), "nothing")
}

func TestAGangWithNoPodsLeftEnds(t *testing.T) {
	adopted(t, roster(2, "", "a"), "waiting").give(roster(2, ""), "cancelled")
	adopted(t, roster(2, gang.PhaseOpen, "a"), "waiting").give(roster(2, gang.PhaseOpen), "waiting")
	s := runningJob(t, "", "a", "b")
	s.give(s.pods(deleted, "a", "b"), "members cancelled")
	assert.Equal(t, events.ReasonWithdrawn, s.Reason)
}

func TestAScheduleTimeoutIsReportedAndCostsNoPlace(t *testing.T) {
	in := roster(1, "", "a")
	in.Spec.ScheduleTimeout = time.Hour
	s := adopted(t, in, "queued")
	s.give(gang.Wait{Attempt: 1, Reason: events.ReasonNoNodes, Message: "no node"}, "unschedulable")
	s.give(gang.Expire{Deadline: s.SubmittedAt.Add(time.Hour)}, "unschedulable")
	assert.Equal(t, events.ReasonScheduleTimeout, s.last().Reason)
	assert.Contains(t, s.ScheduleTimeoutMessage(), "not placed within 1h0m0s")
	assert.True(t, s.Deadline.IsZero())
	s.give(s.place(), "placed")
}

func TestOnlyAGangThatWasNeverCompleteTimesOut(t *testing.T) {
	s := adopted(t, roster(2, "", "a"), "waiting")
	s.give(gang.Expire{Deadline: s.Deadline}, "failed")
	assert.Equal(t, events.ReasonAssemblyTimeout, s.Reason)

	s = adopted(t, roster(2, "", "a", "b"), "queued")
	s.now = s.now.Add(24 * time.Hour)
	for _, left := range [][]string{{"a"}, {"a2"}} {
		s.give(roster(2, "", left...), "waiting")
		assert.True(t, s.Deadline.IsZero())
	}
	s.give(roster(2, "", "a2", "b2"), "queued")
}

func TestAGangKeepsItsPlaceAWhileWithNoPod(t *testing.T) {
	s := adopted(t, roster(1, "", "a"), "queued")
	s.give(roster(1, ""), "waiting")
	s.give(roster(1, "", "a2"), "queued")
	s.give(roster(1, ""), "waiting")
	s.give(gang.Expire{Deadline: s.Deadline}, "cancelled")
}

func TestASucceededMemberCountsAndAReplacementInheritsItsRank(t *testing.T) {
	s := runningJob(t, gang.PhaseOpen, "a", "b", "c")
	s.give(s.pods(succeeded, "a"), "members")
	assert.Equal(t, []int{1, 2}, s.BookedRanks())
	s.give(s.pods(crashed, "c"), "members")
	assert.Equal(t, []int{1, 2}, s.BookedRanks(), "the gap's room is kept")
	assert.False(t, s.last().Deadline.IsZero())

	s.give(roster(3, gang.PhaseOpen, "d", "c2"), "joining")
	assert.Equal(t, []int{1}, s.BookedRanks())
	joiners := s.Joiners()
	assert.Equal(t, []any{0, false, 2, true}, []any{joiners[0].Rank, joiners[0].Replaces, joiners[1].Rank, joiners[1].Replaces})
	late := s.pods(deleted, "c")
	s.give(s.placeJoiner("c2"), "members")
	assert.Equal(t, "c2", s.Members[2].Pod.Name)
	assert.True(t, s.Deadline.IsZero())
	s.give(late, "nothing")
}

func TestAReplacementNeedNotWaitForTheOldPodToGo(t *testing.T) {
	s := runningJob(t, "", "a", "b")
	s.give(s.pods(leaving, "b"), "members")
	s.give(roster(2, "", "b2"), "joining")
	s.give(s.placeJoiner("b2"), "members")
	assert.Equal(t, "b2", s.Members[1].Pod.Name)
	assert.Equal(t, []int{0, 1, 2}, s.BookedRanks(), "the old Pod holds its room")
	s.give(s.pods(deleted, "b"), "members")
	assert.Equal(t, []int{0, 1}, s.BookedRanks())
}

func TestPodsThatReplaceEveryMemberStartTogether(t *testing.T) {
	s := runningJob(t, gang.PhaseOpen, "a", "b")
	s.give(s.pods(leaving, "a", "b"), "members")
	s.give(roster(2, gang.PhaseOpen, "a2", "b2"), "joining")
	assert.Empty(t, s.Joiners())
	s.give(s.pods(deleted, "a", "b"), "members requeued queued")
	assert.Zero(t, s.Restarts)
	s.give(s.place(), "placed")
	assert.Len(t, s.Members, 2)
}

var noRoom = gang.Wait{Attempt: 1, Reason: events.ReasonInsufficientResources}

func TestAGangWhoseReplacementFindsNoRoomLetsGo(t *testing.T) {
	s := runningJob(t, "", "a", "b")
	s.give(s.pods(deleted, "b"), "members")
	s.give(roster(2, "", "b2"), "joining")
	s.give(gang.Expire{Deadline: s.Deadline}, "joining") // place has yet to try
	s.give(noRoom, "unschedulable")
	s.give(gang.Expire{Deadline: s.Deadline}, "stopping")
	assert.Equal(t, events.ReasonNotReplaced, s.Reason)
}

func TestAStaleMinimumStopsNobody(t *testing.T) {
	s := runningJob(t, "", "a", "b", "c", "d", "e")
	s.give(s.pods(deleted, "d", "e"), "members")
	s.give(gang.Expire{Deadline: s.Deadline}, "members")
	assert.Equal(t, []int{0, 1, 2}, s.BookedRanks())
	assert.Contains(t, s.BelowMinimumMessage(), "the other 3 are left running")

	// It is scaled up again, and the room has gone to others.
	s.give(roster(5, "", "f", "g"), "joining")
	s.give(noRoom, "unschedulable")
	assert.True(t, s.Deadline.IsZero())
}

func TestARolloutThatCannotFitStopsNoService(t *testing.T) {
	s := runningJob(t, "", "a", "b")
	s.LongRunning = true
	s.give(s.pods(deleted, "b"), "members")
	s.give(roster(2, "", "b2"), "joining")
	s.give(noRoom, "unschedulable")
	s.give(gang.Expire{Deadline: s.Deadline}, "members")
	assert.NotEmpty(t, s.BelowMinimumMessage())
}

func TestThePauseGrowsWhileAWorkloadCannotStart(t *testing.T) {
	last := new(gang.Record)
	for _, want := range []time.Duration{15 * time.Second, 30 * time.Second, time.Minute} {
		in := roster(2, gang.PhaseOpen, "a", "b")
		in.FailedStarts = last.FailedStarts()
		s := adopted(t, in, "queued")
		s.bind()
		s.give(gang.Stalled{Attempt: 1, Members: []gang.Stall{{Pod: "a"}}}, "stopping")
		s.give(s.pods(deleted, "a", "b"), "members failed")
		assert.Equal(t, want, s.NextGangAt().Sub(s.FinishedAt))
		last = &s.Record
	}
}

func TestPodsThatNothingWouldMakeAgainAreLeftRunning(t *testing.T) {
	s := runningJob(t, "", "a", "b")
	s.give(s.pods(deleted, "b"), "members")
	in := roster(2, "", "b2")
	in.HasBarePod = true
	s.give(in, "joining")
	s.give(noRoom, "unschedulable")
	s.give(gang.Expire{Deadline: s.Deadline}, "members")
	assert.Equal(t, events.StateRunning, s.State)
}

func TestAKubeletsRefusalIsNoFailureOfAWorkload(t *testing.T) {
	in := roster(2, gang.PhaseOpen, "a", "b")
	in.Spec.OnMemberFailure = model.FailGang
	s := adopted(t, in, "queued")
	s.bind()
	s.give(s.pods(gang.Status{State: events.MemberFailed, Reason: events.ReasonLostRace}, "b"), "members")
	s.give(gang.Expire{Deadline: s.Deadline}, "stopping")
	s.give(s.pods(deleted, "a"), "members requeued")
	assert.Zero(t, s.Restarts)
}

func TestACrashWithNoReplacementLeavesTheRestRunning(t *testing.T) {
	s := runningJob(t, "", "a", "b")
	s.give(s.pods(crashed, "b"), "members")
	s.give(gang.Expire{Deadline: s.Deadline}, "members")
	assert.Equal(t, []int{0}, s.BookedRanks())
	s.give(s.pods(succeeded, "a"), "members failed")
	assert.Equal(t, "b", s.last().FirstFailure.Pod)
}

func TestAGapThatTheWorkloadWillNotFillStopsNobody(t *testing.T) {
	s := runningJob(t, gang.PhaseOpen, "a", "b")
	s.give(s.pods(deleted, "b"), "members")
	in := roster(2, gang.PhaseOpen)
	in.Done = 1
	s.give(in, "joining")
	s.give(gang.Expire{Deadline: s.Deadline}, "members")

	s = runningJob(t, "", "a", "b")
	s.give(roster(2, gang.PhaseWithdrawn), "")
	s.give(s.pods(deleted, "b"), "members")
	assert.True(t, s.Deadline.IsZero())
}

func TestAnOutageDoesNotUseUpTheTimeForAReplacement(t *testing.T) {
	s := runningJob(t, "", "a", "b")
	s.give(s.pods(deleted, "b"), "members")
	s.now = s.now.Add(time.Hour)
	s.give(gang.Expire{Deadline: s.Deadline}, "joining")
	assert.True(t, s.last().Deadline.After(s.now))
}

func TestAGangHasTheClassOfItsHighestPod(t *testing.T) {
	s := runningJob(t, "", "a")
	in := roster(1, "", "b")
	in.Roles[0].Class = model.PriorityClass{Name: "high", Value: 100}
	s.give(in, "joining")
	assert.Equal(t, "high", s.Class.Name)
	s.give(roster(1, ""), "joining")
	assert.Zero(t, s.Class)
}

func TestAJoinerThatIsRefusedTriesAgain(t *testing.T) {
	s := runningJob(t, "", "a")
	s.give(roster(1, "", "b"), "joining")
	s.give(s.placeJoiner("b"), "members")
	s.give(s.pods(gang.Status{State: events.MemberFailed, Reason: events.ReasonStartFailed, Message: "denied", EndedAt: s.now}, "b"), "members")
	assert.Contains(t, s.JoinWait.Message, "denied")
	s.now = s.now.Add(gang.RejoinPause)
	s.give(roster(1, "", "b"), "joining")
	assert.Len(t, s.Joiners(), 1)
}

func TestASurplusPodStandsInForALostOne(t *testing.T) {
	s := runningJob(t, "", "a", "b")
	s.give(roster(2, "", "c"), "joining")
	s.give(gang.Wait{Attempt: 1, Reason: events.ReasonNoNodes}, "unschedulable")
	s.give(s.placeJoiner("c"), "members")
	require.True(t, s.Members[2].Extra)
	s.give(s.pods(deleted, "a"), "members")
	assert.False(t, s.Members[2].Extra)
	assert.True(t, s.Deadline.IsZero())
}

func TestPreemptingAnExtraStopsAGroupThatIsDisruptedWhole(t *testing.T) {
	for whole, want := range map[bool]events.State{false: events.StateRunning, true: events.StateStopping} {
		s := runningJob(t, "", "a")
		s.PreemptedWhole = whole
		s.give(roster(1, "", "b"), "joining")
		s.give(s.placeJoiner("b"), "members")
		require.True(t, s.Members[1].Extra)
		s.give(gang.Preempt{Attempt: 1, Ranks: []int{1}}, "preempting")
		assert.Equal(t, want, s.State)
	}
}

func TestAJobsGangEndsAsTheJobDoes(t *testing.T) {
	for phase, want := range map[gang.Phase]string{gang.PhaseSucceeded: "succeeded", gang.PhaseFailed: "failed", gang.PhaseWithdrawn: "succeeded"} {
		s := runningJob(t, gang.PhaseOpen, "a")
		s.give(s.pods(succeeded, "a"), "members")
		assert.Empty(t, s.BookedRanks())
		s.give(roster(1, phase), want)
	}
}

func TestASilentClusterLeavesAnAdoptedGangAlone(t *testing.T) {
	s := runningJob(t, "", "a")
	s.give(gang.ClusterLost{Attempt: 1, Cluster: "c"}, "nothing")
	s.give(gang.Cancel{}, "stopping")
	s.give(gang.ClusterLost{Attempt: 1, Cluster: "c"}, "members cancelled")
}

func TestALostRaceSpendsNoRestart(t *testing.T) {
	s := queued(t, spec(1, model.FailGang), workers(1, 1))
	s.bind()
	s.give(s.pods(gang.Status{State: events.MemberFailed, Reason: events.ReasonLostRace}, ""), "members requeued")
	assert.Zero(t, s.Restarts)
	s.give(gang.Expire{Deadline: s.Deadline}, "queued")
}

func TestAStuckMemberUndoesTheStart(t *testing.T) {
	s := queued(t, spec(1, model.Continue), workers(1, 1))
	s.bind()
	s.give(s.pods(gang.Status{State: events.MemberPending, Reason: events.ReasonStartFailed, Message: "bad image"}, ""), "members stopping")
	assert.Contains(t, s.Message, "could not start: bad image")
}
