package judge_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/judge"
)

func TestAnEmptyRunHasNoFault(t *testing.T) {
	require.Empty(t, judge.Judge(&judge.Run{}).Faults)
}

// saturate gives queue b so many nodes of model x, and queue a the rest and all of model y. Both want more of x.
func saturate(s *story, heldByB int) {
	for i := range 4 {
		s.run(fmt.Sprint(either(i < heldByB, "a", "b"), "/x", i), fmt.Sprint("x", i), on("x", 0))
		s.run(fmt.Sprint("a/y", i), fmt.Sprint("y", i), on("y", 0))
	}
	s.submit("a/more", 1, on("x", 0))
	s.submit("b/more", 1, on("x", 0))
	s.Saturated = judge.Period{From: minute(10), To: minute(20)}
}

func TestShares(t *testing.T) {
	checkPairs(t, judge.Shares, []pair{
		{"within one gang, whatever else a queue holds", func(s *story, doctored bool) {
			saturate(s, either(doctored, 3, 4))
		}, "queue a had a backlog from 9m59.999s to 19m59.999s and held 0.0 gpu on average; its share of the 32.0 in use was 16.0"},
		{"by weight", func(s *story, doctored bool) {
			s.Queues["b"] = judge.Queue{Weight: either(doctored, 1.0, 3)}
			saturate(s, 1)
		}, "held 8.0 gpu on average; its share of the 32.0 in use was 24.0"},
		{"less what a limit rules out", func(s *story, doctored bool) {
			s.Queues["b"] = judge.Queue{Weight: 3, Limits: judge.Resources{judge.GPU: either[int64](doctored, 8, 24)}}
			saturate(s, 1)
		}, "queue b"},
	})
}

func TestVictims(t *testing.T) {
	checkPairs(t, judge.Victims, []pair{
		{"a whole gang", func(s *story, doctored bool) {
			s.run("a/one", "x0", preemptible(on("x", 60)))
			s.run("a/two", "x1 x2 x3", preemptible(on("x", 60)))
			s.submit("a/urgent", either(doctored, 4, 3), urgent(on("x", 60)))
			s.preempt("a/urgent", "a/one", "a/two")
			s.start("a/urgent", either(doctored, "x0 x1 x2 x3", "x1 x2 x3"))
		}, "would have fitted without preempting a/one"},
		{"an extra", func(s *story, doctored bool) {
			s.submit("a/elastic", 1, on("x", 60))
			s.start("a/elastic", "x0 x1 x2 x3")
			s.submit("a/small", 1, on("x", 60))
			s.preemptExtras("a/small", "a/elastic", either(doctored, 1, 2))
			s.start("a/small", "x3")
		}, "would have fitted without preempting a/elastic (8 gpu each) on x2"},
		{"a gang that only holds the queue's limit", func(s *story, doctored bool) {
			s.Queues["a"] = judge.Queue{Limits: judge.Resources{judge.GPU: either[int64](doctored, 8, 16)}}
			s.run("a/low", "y0", preemptible(on("y", 60)))
			s.submit("a/urgent", 1, urgent(on("x", 60)))
			s.preempt("a/urgent", "a/low")
			s.start("a/urgent", "x0")
		}, "without preempting a/low"},
	})
}

func TestTurns(t *testing.T) {
	checkPairs(t, judge.Turns, []pair{
		{"a victim takes its room back", func(s *story, doctored bool) {
			s.run("a/one", "x0 x1 x2 x3", preemptible(on("x", 60)))
			s.submit("b/two", 4, preemptible(on("x", 60)))
			s.preempt("b/two", "a/one")
			s.start("b/two", "x0 x1 x2 x3")
			if doctored {
				s.preempt("a/one", "b/two")
			}
		}, "a/one preempts b/two, which preempted it"},
	})
}

// crowd has a/waiter wait for a node of model x, beside holders of which only a/large and a/small are in its way.
func crowd(s *story) {
	cpuOnly := on("x", 60)
	cpuOnly.Member = judge.Resources{judge.CPU: 8}
	s.run("a/large", "x0 x1 x2", on("x", 60))
	s.run("a/small", "x3", on("x", 30))
	s.run("a/cpu", "x0", cpuOnly)
	s.run("a/elsewhere", "y0", on("y", 60))
	s.submit("a/waiter", 1, on("x", 60))
}

func TestExplanations(t *testing.T) {
	const lacksRoom = events.ReasonInsufficientResources
	checkPairs(t, judge.Explanations, []pair{
		{"a holder of other nodes", func(s *story, doctored bool) {
			crowd(s)
			s.why("a/waiter", lacksRoom, "a/large", either(doctored, "a/small", "a/elsewhere"))
		}, "that names a/elsewhere"},
		{"a holder of what is not lacking", func(s *story, doctored bool) {
			crowd(s)
			s.why("a/waiter", lacksRoom, "a/large", either(doctored, "a/small", "a/cpu"))
		}, "that names a/cpu"},
		{"a name in the message", func(s *story, doctored bool) {
			crowd(s)
			s.why("a/waiter", lacksRoom, "a/large").Message = "the rest is held by " + either(doctored, "a/small", "a/elsewhere")
		}, "that names a/elsewhere"},
		{"nobody", func(s *story, doctored bool) {
			crowd(s)
			s.why("a/waiter", lacksRoom, either(doctored, []string{"a/large"}, nil)...)
		}, "that names nobody"},
		{"the largest first", func(s *story, doctored bool) {
			crowd(s)
			s.why("a/waiter", lacksRoom, either(doctored, []string{"a/large", "a/small"}, []string{"a/small", "a/large"})...)
		}, "blocked first by a/small, which holds 8 gpu on its nodes, and only then by a/large, which holds 24"},
		{"a holder of the limit", func(s *story, doctored bool) {
			s.Queues["a"] = judge.Queue{Limits: judge.Resources{judge.GPU: 40}}
			crowd(s)
			s.why("a/waiter", events.ReasonQueueLimitReached, either(doctored, "a/elsewhere", "a/cpu"))
		}, "that names a/cpu"},
		{"a reservation on other nodes", func(s *story, doctored bool) {
			blockX(s)
			s.run("a/other", "y0", on("y", 30))
			s.submit("a/second", 4, on("y", 10))
			s.submit("a/late", 1, on("y", 90))
			s.why("a/late", events.ReasonRoomReserved, either(doctored, "a/second", "a/head"))
		}, "that names a/head"},
	})
}

func TestEstimates(t *testing.T) {
	tell := func(s *story, doctor func(*judge.Answer)) {
		crowd(s)
		s.ClosedAt = s.now
		answer := s.why("a/waiter", events.ReasonInsufficientResources, "a/large")
		answer.EstimatedStart = minute(30)
		doctor(answer)
		s.at(30)
		s.end("a/small")
		s.start("a/waiter", "x3")
	}
	checkPairs(t, judge.Estimates, []pair{
		{"too late", func(s *story, doctored bool) {
			tell(s, func(a *judge.Answer) { a.EstimatedStart = minute(either(doctored, 30, 31)) })
		}, "its start was estimated at 30m59.999s"},
		{"too early", func(s *story, doctored bool) {
			tell(s, func(a *judge.Answer) { a.EstimatedStart = minute(either(doctored, 30, 29)) })
		}, "its start was estimated at 28m59.999s"},
		{"missing", func(s *story, doctored bool) {
			tell(s, func(a *judge.Answer) { a.Outlook = either(doctored, a.Outlook, events.Outlook{BlockedBy: a.BlockedBy}) })
		}, "has no estimate"},
	})
}

func TestNominationsThatEventsDoNotLocate(t *testing.T) {
	checkPairs(t, judge.Victims, []pair{
		{"a later preemptor may count on a victim", func(s *story, doctored bool) {
			s.Queues["a"] = judge.Queue{Limits: judge.Resources{judge.GPU: 16}}
			s.Nodes[3].Labels["model"] = "z"
			s.run("b/holder", "x1", on("x", 60))
			s.run("a/one", either(doctored, "x0", "x3"), preemptible(on("x z", 60)))
			s.run("a/two", "x2", preemptible(on("x", 60)))
			s.submit("a/urgent", 1, urgent(on("y", 60)))
			s.submit("b/urgent", 2, urgent(on("x", 60)))
			s.tick()
			s.emit("a/one", events.Preempting).PreemptedBy = "a/urgent"
			s.emit("a/two", events.Preempting).PreemptedBy = "b/urgent"
		}, "without preempting a/one"},
		{"a victim's joiner may hold room", func(s *story, doctored bool) {
			s.run("a/holder", "x0 x1", on("x", 60))
			s.run("a/low", "x2", preemptible(on("x", 60)))
			s.run("a/sweep", "x3", withPods(on("x", 60), 2))
			s.tick()
			s.emit("a/low", events.Preempting).PreemptedBy = either(doctored, "a/sweep", "")
			s.submit("a/urgent", 1, urgent(on("x", 60)))
			s.tick()
			s.emit("a/sweep", events.Preempting).PreemptedBy = "a/urgent"
		}, "without preempting a/sweep"},
	})
	checkPairs(t, judge.Explanations, []pair{
		{"a nominee is named before its own reason is given", func(s *story, doctored bool) {
			crowd(s)
			s.submit("a/nominee", 1, on("x", 60))
			s.tick()
			s.emit("a/small", events.Preempting)
			wait := s.emit("a/waiter", events.Unschedulable)
			wait.Reason, wait.BlockedBy = events.ReasonInsufficientResources, []events.GangRef{{ID: "a/nominee", Queue: "a", Name: "nominee"}}
			wait = s.emit("a/nominee", events.Unschedulable)
			wait.Reason, wait.BlockedBy = either(doctored, events.ReasonAwaitingVictims, events.ReasonInsufficientResources), []events.GangRef{{ID: "a/small"}}
		}, "that names a/nominee"},
	})
}

// protect has b/head, which needs all of model x, keep its lead over queue c, though that now holds less.
func protect(s *story) {
	s.run("b/holder", "x0", on("x", 60))
	s.Queues["c"] = judge.Queue{Weight: 0.5}
	s.run("c/one", "x1", on("x", 60))
	s.run("c/two", "x2", on("x", 60))
	s.submit("b/head", 4, on("x", 10))
	s.at(10)
	s.end("c/one")
	s.at(20)
	s.end("c/two")
	s.run("d/elsewhere", "y0", on("y", 60)) // a round, after which the order rests on the present costs
}

func TestCirclesInTheOrder(t *testing.T) {
	checkPairs(t, judge.Explanations, []pair{
		{"a protected head is passed in its own queue", func(s *story, doctored bool) {
			protect(s)
			first := on("x", 10)
			first.Priority = either(doctored, -1.0, 0)
			s.submit("b/first", 4, first)
			s.submit("c/large", 4, on("x", 10))
			s.submit("c/late", 1, on("x", 90))
			s.why("c/late", events.ReasonRoomReserved, "c/large")
		}, "that names c/large"},
		{"a third queue goes before a protected head", func(s *story, doctored bool) {
			s.Queues["a"] = judge.Queue{Weight: either(doctored, 2, 0.5)}
			s.run("a/holder", "x3", on("x", 60))
			protect(s)
			s.submit("c/large", 4, on("x", 10))
			s.submit("a/large", 4, on("x", 10))
			s.submit("a/late", 1, on("x", 90))
			s.why("a/late", events.ReasonRoomReserved, "a/large")
		}, "that names a/large"},
	})
}
