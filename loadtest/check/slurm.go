package check

import (
	"errors"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// allocationOf returns the last grant of the run's node to the run's Slurm job before the run started, or nil.
func (x *index) allocationOf(run *history.Run) *history.Allocation {
	for _, allocation := range slices.Backward(x.allocationsByJob[run.SlurmJob]) {
		if allocation.Covers(run) {
			return allocation
		}
	}
	return nil
}

// checkRunsWithinAllocations checks that each Pod on a Slurm pool has its node from Slurm for as long as it runs, and
// shares its job's part of the node with no other Pod. Otherwise Slurm could give the same room to a job of its own.
func (c *checker) checkRunsWithinAllocations() {
	type share struct {
		allocation *history.Allocation
		node       string
	}
	for _, allocation := range c.Allocations {
		c.countIf("grants that slurmctld forgot", !allocation.Forgotten.IsZero())
	}
	lastToEnd := map[share]*history.Run{}
	for i := range c.Runs {
		run := &c.Runs[i]
		if c.platformOf(run) != history.Slurm {
			continue
		}
		c.count("Pods in Slurm jobs")
		allocation := c.allocationOf(run)
		key := share{allocation, run.Node}
		previous := lastToEnd[key]
		switch {
		case allocation == nil:
			c.violation(run.Gang, "rank %d started on %s at %s, but Slurm had not granted that node to its job %q", run.Rank, run.Node, run.Start, run.SlurmJob)
		case c.outlived(run, allocation):
			c.violation(run.Gang, "rank %d ran on %s until %s, but its Slurm job %s ended at %s", run.Rank, run.Node, c.endOf(run), run.SlurmJob, allocation.Ended)
		case previous != nil && run.Start.Before(c.endOf(previous)):
			c.violation(run.Gang, "rank %d started on %s at %s, while %s ran there in the same Slurm job %s", run.Rank, run.Node, run.Start, previous.Gang, run.SlurmJob)
		}
		lastToEnd[key] = c.laterToEnd(previous, run)
	}
}

func (x *index) outlived(run *history.Run, allocation *history.Allocation) bool {
	endedFirst := !allocation.Ended.IsZero() && allocation.Ended.Before(x.endOf(run))
	return endedFirst && !x.wasForgotten(run.SlurmJob, x.endOf(run))
}

// wasForgotten reports whether slurmctld had by then been killed before it had saved a grant to a job with that id. The
// grant's nodes are then free for others. Its script runs on, and so may make Slurm end the next job that has the id.
func (x *index) wasForgotten(job string, by time.Time) bool {
	return slices.ContainsFunc(x.allocationsByJob[job], func(allocation *history.Allocation) bool { return wasForgottenBy(allocation, by) })
}

func (x *index) confirmAllocationForgotten(stop events.Event) error {
	if !x.wasForgotten(stop.Gang.SlurmJobID, stop.Time) {
		return errors.New("slurmctld had forgotten no grant to its job")
	}
	return nil
}

// mayHaveBeenEndedBySlurm reports whether the gang ended with a Slurm job whose id was granted nodes again after Slurm
// had forgotten a grant. Slurm may cancel such a job, and nothing tells that from an scancel.
func (x *index) mayHaveBeenEndedBySlurm(gang *gangHistory) bool {
	if gang.final == nil || gang.final.Event.Gang.Reason != events.ReasonAllocationEnded {
		return false
	}
	final := gang.final.Event
	job := final.Gang.SlurmJobID
	return slices.ContainsFunc(x.allocationsByJob[job], func(allocation *history.Allocation) bool {
		return allocation.Granted.Before(final.Time) && x.wasForgotten(job, allocation.Granted)
	})
}

// confirmLostRace confirms that Slurm had forgotten a grant, and so may have given the gang nodes on which other members still ran.
func (x *index) confirmLostRace(stop events.Event) error {
	for i := range x.Allocations {
		if allocation := &x.Allocations[i]; wasForgottenBy(allocation, stop.Time) && stop.Time.Sub(allocation.Forgotten) < recoveryTime {
			return nil
		}
	}
	return errors.New("nothing else could have taken its room")
}

func wasForgottenBy(allocation *history.Allocation, at time.Time) bool {
	return !allocation.Forgotten.IsZero() && allocation.Forgotten.Before(at)
}
