//go:build e2e

package kubernetes

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
)

// startApart runs the slurm service in a process of its own.
func (s *slurmScene) startApart() (kill func()) {
	s.startWith(slurmSettings{settings: settings{services: []string{"validate", "assemble", "bind", "observe", "preempt", "failure", "gateway"}}})
	return s.muster.Serve("slurm")
}

func testLostReply(crash bool) func(*slurmScene) {
	return func(s *slurmScene) {
		kill := s.fake(4).startApart()
		reply, drop := context.WithCancel(s.t.Context())
		defer drop()
		s.proxy.AfterSubmit.Store(new(func() { <-reply.Done() }))
		s.Apply(s.job("train", 2))
		s.eventually(func(c assert.TestingT) { assert.Len(c, s.jobs(), 1) })
		submitted := s.jobs()
		if crash {
			kill()
			s.muster.Serve("slurm")
		}
		drop()

		assert.Equal(s.t, submitted[0], s.awaitAllocated("train", 2).job)
		assert.Equal(s.t, submitted, s.jobs("--states=all"))
	}
}

// rideOut wants a gang that runs to go on, and a new one to wait, from fail until mend.
func (s *slurmScene) rideOut(fail, mend func()) {
	s.t.Helper()
	s.Apply(s.job("before", 2))
	before := s.awaitAllocated("before", 2)

	fail()
	s.Apply(s.job("during", 2))
	s.awaitUnbound("during", events.ReasonSlurmUnavailable)
	mend()
	during := s.awaitAllocated("during", 2)
	assert.Equal(s.t, before.pods.Names(), s.awaitAllocated("before", 2).pods.Names())
	assert.Equal(s.t, []events.Kind{events.Queued, events.Placed, events.Bound, events.Running}, s.stories.Kinds(before.id))
	assert.ElementsMatch(s.t, []string{before.job, during.job}, s.jobs("--states=all"))
}

func testSlurmctldOutage(s *slurmScene) {
	s.fake(4).start()
	restart := sync.OnceFunc(func() { s.slurm.Start(s.t, "slurmctld") })
	s.rideOut(func() { s.slurm.Stop(s.t, "slurmctld"); s.t.Cleanup(restart) }, restart)
}

func testExpiredToken(s *slurmScene) {
	expired := s.slurm.Token(s.t, time.Second)
	s.fake(4).start()
	s.rideOut(func() {
		s.eventually(func(c assert.TestingT) {
			_, err := s.slurm.Command("env", "SLURM_JWT="+expired, "squeue").Try()
			assert.Error(c, err, "the token has expired")
		})
		token, err := os.ReadFile(s.tokenFile)
		require.NoError(s.t, err)
		s.proxy.SwapToken(strings.TrimSpace(string(token)), expired)
	}, func() { s.writeToken(s.slurm.Token(s.t, 2*time.Hour)) })
}

func testStrays(s *slurmScene) {
	kill := s.fake(2).startApart()
	ours := s.awaitSubmitted(s.muster.Submit(s.jobFile(2, "")), 1)
	// A second installation has a queue of the same name.
	other := s.bed.scene(s.t).fake(1).start()
	theirs := other.awaitSubmitted(other.muster.Submit(strings.Replace(other.jobFile(1, ""), "queue: "+other.Name, "queue: "+s.Name, 1)), 1)

	kill()
	name := s.slurm.Job(s.t, ours.job)["JobName"]
	stray := s.sbatch("--job-name=" + strings.Replace(name, ours.id, "01ARZ3NDEKTSV4RRFFQ69G5FAV", 1))
	s.muster.Serve("slurm")
	s.awaitState(stray, "CANCELLED")
	s.awaitPolls(2)
	assert.ElementsMatch(s.t, []string{ours.job, theirs.job}, s.jobs("--states=RUNNING"))

	s.muster.Command("cancel", ours.id).Run(s.t)
	other.muster.Command("cancel", theirs.id).Run(s.t)
}

func testCallsPerPoll(s *slurmScene) {
	const gangs, polls = 30, 5
	s.fake(2).start()
	var pods []any
	for i := range gangs {
		pods = append(pods, pod(fmt.Sprint("gang", i), s.member()...))
	}
	s.Apply(pods...)
	s.awaitSelected("", 2, gangs-2)
	s.eventually(func(c assert.TestingT) { assert.Len(c, s.jobs(), gangs) })

	began, before := time.Now(), len(s.proxy.Calls())
	s.awaitPolls(polls)
	calls, intervals := s.proxy.Calls()[before:], time.Since(began).Seconds()
	s.t.Logf("%d calls in %.1f poll intervals, with %d gangs", len(calls), intervals, gangs)
	// One for all states, four for details, and now and then one for the nodes.
	assert.LessOrEqual(s.t, float64(len(calls)), 6*(intervals+1), "%q", calls)
	assert.Equal(s.t, gangs, s.calls("POST", "submit"))
}
