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

// startWithSeparateSlurm runs the slurm service in a process of its own.
func (f *slurmFixture) startWithSeparateSlurm() (kill func()) {
	f.startWith(slurmSettings{settings: settings{services: []string{"validate", "assemble", "bind", "observe", "preempt", "failure", "gateway"}}})
	return f.muster.Serve("slurm")
}

// serviceFate says what happens to the slurm service while it waits for a reply that never comes.
type serviceFate int

const (
	serviceSurvives serviceFate = iota
	serviceCrashes
)

func testLostReply(fate serviceFate) func(*slurmFixture) {
	return func(f *slurmFixture) {
		kill := f.withFakeNodes(4).startWithSeparateSlurm()
		reply, drop := context.WithCancel(f.t.Context())
		defer drop()
		f.proxy.AfterSubmit.Store(new(func() { <-reply.Done() }))
		f.Apply(f.job("train", 2))
		f.eventually(func(c assert.TestingT) { assert.Len(c, f.jobs(), 1) })
		submitted := f.jobs()
		if fate == serviceCrashes {
			kill()
			f.muster.Serve("slurm")
		}
		drop()

		assert.Equal(f.t, submitted[0], f.awaitAllocated("train", 2).job)
		assert.Equal(f.t, submitted, f.jobs("--states=all"))
	}
}

// checkOutage checks that a running gang goes on during an outage of Slurm, and that a new gang waits until the outage ends.
func (f *slurmFixture) checkOutage(beginOutage, endOutage func()) {
	f.t.Helper()
	f.Apply(f.job("before", 2))
	before := f.awaitAllocated("before", 2)

	beginOutage()
	f.Apply(f.job("during", 2))
	f.awaitUnbound("during", events.ReasonSlurmUnavailable)
	endOutage()
	during := f.awaitAllocated("during", 2)
	assert.Equal(f.t, before.pods.Names(), f.awaitAllocated("before", 2).pods.Names())
	assert.Equal(f.t, []events.Kind{events.Queued, events.Placed, events.Bound, events.Running}, f.eventLog.Kinds(before.id))
	assert.ElementsMatch(f.t, []string{before.job, during.job}, f.jobs("--states=all"))
}

func testSlurmctldOutage(f *slurmFixture) {
	f.withFakeNodes(4).start()
	restart := sync.OnceFunc(func() { f.slurm.Start(f.t, "slurmctld") })
	stop := func() {
		f.slurm.Stop(f.t, "slurmctld")
		f.t.Cleanup(restart)
	}
	f.checkOutage(stop, restart)
}

func testExpiredToken(f *slurmFixture) {
	expired := f.slurm.Token(f.t, time.Second)
	f.withFakeNodes(4).start()
	f.checkOutage(func() {
		f.eventually(func(c assert.TestingT) {
			_, err := f.slurm.Command("env", "SLURM_JWT="+expired, "squeue").Try()
			assert.Error(c, err, "the token has expired")
		})
		token, err := os.ReadFile(f.tokenFile)
		require.NoError(f.t, err)
		f.proxy.ReplaceToken(strings.TrimSpace(string(token)), expired)
	}, func() { f.writeToken(f.slurm.Token(f.t, 2*time.Hour)) })
}

func testStrays(f *slurmFixture) {
	kill := f.withFakeNodes(2).startWithSeparateSlurm()
	ours := f.awaitSubmitted(f.muster.Submit(f.jobFile(2, "")), 1)
	// A second installation has a queue of the same name.
	other := f.suite.newSlurmFixture(f.t).withFakeNodes(1).start()
	theirs := other.awaitSubmitted(other.muster.Submit(strings.Replace(other.jobFile(1, ""), "queue: "+other.Name, "queue: "+f.Name, 1)), 1)

	kill()
	name := f.slurm.Job(f.t, ours.job)["JobName"]
	stray := f.sbatch("--job-name=" + strings.Replace(name, ours.id, "01ARZ3NDEKTSV4RRFFQ69G5FAV", 1))
	f.muster.Serve("slurm")
	f.awaitState(stray, "CANCELLED")
	f.awaitPolls(2)
	assert.ElementsMatch(f.t, []string{ours.job, theirs.job}, f.jobs("--states=RUNNING"))

	f.muster.Command("cancel", ours.id).Run(f.t)
	other.muster.Command("cancel", theirs.id).Run(f.t)
}

func testCallsPerPoll(f *slurmFixture) {
	const gangs, polls = 30, 5
	f.withFakeNodes(2).start()
	var pods []any
	for i := range gangs {
		pods = append(pods, pod(fmt.Sprint("gang", i), f.memberEdits()...))
	}
	f.Apply(pods...)
	f.awaitSelected("", 2, gangs-2)
	f.eventually(func(c assert.TestingT) { assert.Len(c, f.jobs(), gangs) })

	began, before := time.Now(), len(f.proxy.Calls())
	f.awaitPolls(polls)
	calls, intervals := f.proxy.Calls()[before:], time.Since(began).Seconds()
	f.t.Logf("%d calls in %.1f poll intervals, with %d gangs", len(calls), intervals, gangs)
	// Each poll makes one call for all jobs' states, four for details, and sometimes one for the nodes.
	assert.LessOrEqual(f.t, float64(len(calls)), 6*(intervals+1), "%q", calls)
	assert.Equal(f.t, gangs, f.calls("POST", "submit"))
}
