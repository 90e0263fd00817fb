package check

import (
	"errors"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// checkJobsComplete checks that every Job completes, however often it was stopped, and is never called invalid.
func (c *checker) checkJobsComplete() {
	for _, job := range c.Jobs {
		c.count("Jobs")
		c.countIf("Jobs with surplus Pods", job.SurplusPods > 0)
		// A Job that failed or was deleted is for checkJobsUnharmed to judge.
		if !job.Complete && job.FailedPods == 0 && !job.Deleted {
			c.violation(job.Gang.Name, "the Job did not complete")
		}
	}
	for _, verdict := range c.workloadVerdicts {
		storeWasFull := verdict.Reason == events.ReasonStoreFull && c.hadFault(history.FillStore)
		if verdict.Kind() == events.Rejected && !storeWasFull {
			c.violation("", "a Job in %s was rejected: %s", verdict.Queue, verdict.Errors[0].Message)
		}
	}
}

// checkJobsUnharmed checks that no Job's controller counted a failure, and that a Job was deleted only because
// Slurm ended its job. The load deletes no Job, and their Pods never fail by themselves.
func (c *checker) checkJobsUnharmed() {
	for _, job := range c.Jobs {
		wasStopped := func(run *history.Run) bool { return run.Ending == history.Stopped }
		c.countIf("Jobs whose Pods were stopped", slices.ContainsFunc(c.runsOfJobs[job.Gang.Name], wasStopped))
		if job.FailedPods > 0 {
			c.violation(job.Gang.Name, "the Job's controller counted %d of its Pods as failed", job.FailedPods)
		}
		endedBySlurm := func(gang *gangHistory) bool { return gang.spec == job.Gang && c.mayHaveBeenEndedBySlurm(gang) }
		if job.Deleted && !slices.ContainsFunc(c.gangs, endedBySlurm) {
			c.violation(job.Gang.Name, "the Job was deleted, though Slurm had not ended its job")
		}
	}
}

// neededAtLeast returns how many members must start in the attempt. For a Job, that is less the Pods that have succeeded
// already. It may be more than the result, since a Job does not count a Pod that succeeds while it is being stopped.
func (x *index) neededAtLeast(attempt *attemptHistory) int {
	gang := attempt.gang
	needed := gang.spec.Min()
	if gang.job == nil || attempt.placed == nil {
		return needed
	}
	for _, run := range x.runsOfJobs[gang.spec.Name] {
		if run.Ending == history.Exited && run.End.Before(attempt.placed.Event.Time) {
			needed--
		}
	}
	return max(needed, 1)
}

// confirmNewPods confirms that a Job's attempt was over, so that any more Pods had to start as the next.
func (x *index) confirmNewPods(attempt *attemptHistory, stop events.Event) error {
	stillRan := func(run *history.Run) bool { return x.endOf(run).After(stop.Time) }
	if attempt.gang.job == nil || attempt.hasRun(stillRan) {
		return errors.New("it is not a Job whose members had all ended")
	}
	return nil
}
