package judge_test

import (
	"testing"

	"github.com/muster-scheduler/muster/loadtest/judge"
)

// blockX has a/head wait for all of model x, until minute 60.
func blockX(s *story) {
	s.run("a/holder", "x0 x1", on("x", 60))
	s.submit("a/head", 4, on("x", 10))
	s.at(10)
}

func TestBackfill(t *testing.T) {
	checkPairs(t, judge.Delay, []pair{
		{"a passer ends in time", func(s *story, doctored bool) {
			blockX(s)
			s.run("a/late", "x2", on("x", either(doctored, 49, 51)))
		}, "was due at 1h0m0.001s, and no longer fits then, since it was passed by a/late (8 gpu each) on x2 until 1h1m0.001s"},
		{"a passer's early end is no excuse", func(s *story, doctored bool) {
			blockX(s)
			s.run("a/late", either(doctored, "y0", "x2"), on("x y", 90))
			s.end("a/late")
		}, "passed by a/late"},
		{"a higher class goes first", func(s *story, doctored bool) {
			blockX(s)
			s.run("a/late", "x2", either(doctored, urgent(on("x", 90)), on("x", 90)))
		}, "passed by a/late"},
		{"a second node set has a head too", func(s *story, doctored bool) {
			blockX(s)
			s.run("a/other", "y0", on("y", 30))
			s.submit("a/second", 4, on("y", 10))
			s.run("a/late", "y1", on("y", either(doctored, 20, 40)))
		}, "a/second"},
		{"a head may wait for one that overlaps it", func(s *story, doctored bool) {
			blockX(s)
			s.submit("a/second", 8, on("x y", 10))
			s.run("a/late", "y1", on("y", either(doctored, 59, 61)))
		}, "a/second"},
		{"only the first on a node set has a reservation", func(s *story, doctored bool) {
			s.run("a/holder", "x0 x1", on("x", 60))
			s.submit("a/head", either(doctored, 3, 4), on("x", 10))
			s.submit("a/second", 4, on("x", 10))
			s.run("a/late", "x2", on("x", 600))
		}, "a/head"},
		{"a joiner arrives when it appears", func(s *story, doctored bool) {
			s.run("a/sweep", "y0 x3", withPods(on("x y", 30), 2))
			blockX(s)
			s.at(either(doctored, 20, 40))
			s.join("a/sweep", "x2")
		}, "passed by a/sweep"},
		{"passers add up against a head with no due time", func(s *story, doctored bool) {
			s.run("a/holder", "x0 x1", on("x", 0))
			s.submit("a/head", 3, on("x", 10))
			s.run("a/late", "x2", on("x", 5))
			s.run("a/later", either(doctored, "y0", "x3"), on("x y", 5))
		}, "was due at no known time"},
	})
}

func TestLaterPods(t *testing.T) {
	checkPairs(t, judge.Delay, []pair{
		{"an attempt of next Pods arrives anew", func(s *story, doctored bool) {
			s.run("a/sweep", "x3", withPods(on("x", 30), 1))
			blockX(s)
			s.at(either(doctored, 20, 40))
			s.nextPods("a/sweep", "x3")
		}, "passed by a/sweep"},
		{"a pending Pod arrives when its gang starts", func(s *story, doctored bool) {
			s.run("a/holder", "x0 x1", on("x", 60))
			s.submit("a/sweep", 2, withPods(on("x y", 90), 3))
			s.submit("a/head", 3, on("x", 10))
			s.start("a/sweep", "y1 x3")
			s.tick()
			s.succeed("a/sweep", "pod2", either(doctored, "y0", "x2"))
		}, "passed by a/sweep"},
	})
}

func TestOrderOfQueues(t *testing.T) {
	checkPairs(t, judge.Delay, []pair{
		{"the queue that holds less of the shared nodes goes first", func(s *story, doctored bool) {
			blockX(s)
			s.run("b/holder", either(doctored, "y0 y1 y2", "x2"), on("x y", 40))
			s.Queues["a"] = judge.Queue{Weight: 4}
			s.run("b/late", "x3", on("x", 90))
		}, "passed by b/late"},
		{"a head stays ahead once freed room was too little", func(s *story, doctored bool) {
			s.run("a/holder", "x0", on("x", 600))
			s.run("b/one", "x1", on("x", 60))
			s.run("b/two", "x2", on("x", 60))
			s.run("b/three", "x3", on("x", 60))
			s.submit("a/head", 3, on("x", 10))
			s.at(10)
			s.end("b/one")
			s.at(20)
			s.end("b/two")
			s.Queues["b"] = judge.Queue{Weight: 1.5}
			s.run("b/late", "x1", on("x", either(doctored, 30, 90)))
		}, "passed by b/late"},
	})
}

func TestWhatMustGiveWay(t *testing.T) {
	checkPairs(t, judge.Delay, []pair{
		{"a queue's limit is reserved", func(s *story, doctored bool) {
			s.Queues["a"] = judge.Queue{Limits: judge.Resources{judge.GPU: 24}}
			s.run("a/holder", "x0", on("x", 60))
			s.submit("a/large", 3, on("x", 10))
			s.run("a/late", "y0", on("y", either(doctored, 50, 70)))
		}, "queue a will then hold 8 gpu against a limit of 24 gpu"},
		{"a loan is taken back", func(s *story, doctored bool) {
			blockX(s)
			s.run("a/borrower", "x2", preemptible(on("x", 600)))
			s.at(60)
			s.end("a/holder")
			if !doctored {
				s.preempt("a/head", "a/borrower")
				s.start("a/head", "x0 x1 x2 x3")
			}
		}, "fits without those that it may preempt: [a/borrower"},
		{"extras give way to a minimum", func(s *story, doctored bool) {
			s.submit("a/elastic", 1, on("x", 60))
			s.start("a/elastic", "x0 x1 x2 x3")
			s.submit("a/small", 1, on("x", 60))
			if !doctored {
				s.preemptExtras("a/small", "a/elastic", 1)
				s.start("a/small", "x3")
			}
		}, "a/small"},
	})
}
