package check

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// checkAllOrNothing checks that no member starts until the whole gang is placed, and that an unfinished start is undone.
func (c *checker) checkAllOrNothing() {
	for _, attempt := range c.attempts {
		if attempt.placed != nil {
			c.checkPlacedWhole(attempt)
		}
		startedRanks := map[int]bool{}
		for _, run := range attempt.runs {
			c.checkStart(attempt, run, startedRanks)
			startedRanks[run.Rank] = true
		}
		c.checkMinimumStarted(attempt, startedRanks)
	}
}

// checkPlacedWhole checks that the gang was placed at the size that it asked for, after all its members were submitted.
func (c *checker) checkPlacedWhole(attempt *attemptHistory) {
	gang, placed := attempt.gang, attempt.placed.Event
	c.count("placements")
	c.countIf("placements across clusters", len(placed.Gang.Clusters) > 1)
	if placed.Gang.Size != gang.spec.Size() || placed.Gang.Min != gang.spec.Min() {
		c.violation(gang.id, "it was placed as %d members of which %d are needed, but asked for %d and %d",
			placed.Gang.Size, placed.Gang.Min, gang.spec.Size(), gang.spec.Min())
		return
	}
	if sent := c.membersSentBy(gang, placed.Time); gang.job == nil && sent != gang.spec.Size() {
		c.violation(gang.id, "it was placed at %s, when %d of its %d members had been submitted", placed.Time, sent, gang.spec.Size())
	}
}

// checkStart checks one member's start. startedRanks has the ranks that started earlier in the attempt.
func (c *checker) checkStart(attempt *attemptHistory, run *history.Run, startedRanks map[int]bool) {
	gang := attempt.gang
	c.count("members")
	c.countIf("members that were real processes", c.isLocal(run))
	c.countIf("members that were Pods", c.isPod(run))
	// A real process writes its ledger line a little after it starts, which may be after the running event.
	mustPrecedeRunning := attempt.running != nil && gang.needs(run) && !c.isLocal(run)
	switch {
	case attempt.placed == nil:
		c.violation(gang.id, "rank %d started at %s in attempt %d, which was never placed", run.Rank, run.Start, attempt.number)
	case run.Start.Before(attempt.placed.StoredAt):
		c.violation(gang.id, "rank %d started at %s, before attempt %d was placed at %s",
			run.Rank, run.Start, attempt.number, attempt.placed.StoredAt)
	case gang.spec.Role(run.Rank) == nil:
		c.violation(gang.id, "rank %d started in attempt %d, but the gang has %d members", run.Rank, attempt.number, gang.spec.Size())
	case startedRanks[run.Rank]:
		c.violation(gang.id, "rank %d started twice in attempt %d, the second time at %s", run.Rank, attempt.number, run.Start)
	case !slices.Contains(attempt.placed.Event.Gang.Clusters, run.Cluster):
		c.violation(gang.id, "rank %d started on the cluster %s, but attempt %d was placed on %v",
			run.Rank, run.Cluster, attempt.number, attempt.placed.Event.Gang.Clusters)
	case mustPrecedeRunning && run.Start.After(attempt.running.Event.Time):
		c.violation(gang.id, "attempt %d was called running at %s, before rank %d started at %s",
			attempt.number, attempt.running.Event.Time, run.Rank, run.Start)
	}
}

// checkMinimumStarted checks that every needed member started, or else that the start was undone.
func (c *checker) checkMinimumStarted(attempt *attemptHistory, startedRanks map[int]bool) {
	gang := attempt.gang
	var missing []int
	for rank := range c.neededAtLeast(attempt) {
		if !startedRanks[rank] {
			missing = append(missing, rank)
		}
	}
	c.countIf("starts undone", len(missing) > 0 && attempt.placed != nil)
	nothingStarted := len(attempt.runs) == 0 && attempt.running == nil
	if len(missing) == 0 || nothingStarted {
		return
	}

	toldToStop := attempt.first(events.Stopping, events.Preempting) != nil
	// A real process that is stopped at once may never write its ledger line.
	mayLackLedgerLine := toldToStop && c.hasLocalNodes(gang.spec.Pool)
	undone := toldToStop && !attempt.closedAs(events.Succeeded) && !attempt.hasRun(isAlive)
	switch {
	case attempt.running != nil && !mayLackLedgerLine:
		c.violation(gang.id, "attempt %d was called running, but the needed ranks %v never started", attempt.number, missing)
	case !undone:
		c.violation(gang.id, "attempt %d started %d members without the needed ranks %v, and was not undone",
			attempt.number, len(attempt.runs), missing)
	}
}

func (x *index) hasLocalNodes(pool string) bool {
	return slices.ContainsFunc(x.Setup.Nodes, func(node history.Node) bool { return node.Platform == history.Local && node.Pool == pool })
}
