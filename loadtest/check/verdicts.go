package check

import (
	"maps"
	"reflect"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// checkVerdicts checks that each stored submission has exactly one verdict, the right one, and that each verdict has a submission.
func (c *checker) checkVerdicts() {
	acknowledged := map[uint64]bool{}
	// An unacknowledged publish may have been stored, so each can account for one verdict in its queue.
	unacknowledgedByQueue := map[string]int{}
	for i := range c.Submissions {
		submission := &c.Submissions[i]
		c.countIf("publishes with no acknowledgement", submission.Seq == 0)
		if submission.Seq == 0 {
			unacknowledgedByQueue[submission.Queue]++
			continue
		}
		c.count("stored submissions")
		if acknowledged[submission.Seq] {
			c.violation(submission.Key, "two publishes were acknowledged as submission %d, so one was lost", submission.Seq)
			continue
		}
		acknowledged[submission.Seq] = true
		c.checkVerdictOn(submission)
	}

	for _, sequence := range slices.Sorted(maps.Keys(c.verdicts)) {
		c.checkRepeatedVerdicts(sequence)
		if acknowledged[sequence] {
			continue
		}
		queue := c.verdicts[sequence][0].Event.Verdict.Queue
		unacknowledgedByQueue[queue]--
		if unacknowledgedByQueue[queue] < 0 {
			c.violation("", "submission %d has a verdict, but no publish to %s accounts for it", sequence, queue)
		}
	}
}

// checkVerdictOn checks that a valid file is accepted and an invalid file is rejected. Only a store
// that a fault has filled may reject a valid file: the load never reuses the gangId of a gang that has started.
func (c *checker) checkVerdictOn(submission *history.Submission) {
	key, sequence := submission.Key, submission.Seq
	verdict := c.verdictOn(submission)
	if verdict == nil {
		c.violation(key, "submission %d, stored by %s, has no verdict", sequence, submission.AckedAt)
		return
	}
	if verdict.Queue != submission.Queue {
		c.violation(key, "submission %d went to the queue %s, but its verdict is for %s", sequence, submission.Queue, verdict.Queue)
		return
	}

	storeFull := verdict.Reason == events.ReasonStoreFull
	c.countIf("verdicts of a full store", storeFull)
	if storeFull {
		if !c.hadFault(history.FillStore) {
			c.violation(key, "submission %d was turned away by a full store, which no fault had filled", sequence)
		}
		return
	}

	valid := submission.Gang != nil
	rejected := verdict.Kind() == events.Rejected
	c.countIf("invalid files", !valid)
	switch {
	case !valid && !rejected:
		c.violation(key, "submission %d is invalid, but was accepted", sequence)
	case valid && rejected:
		c.violation(key, "submission %d is valid, but was rejected: %s", sequence, verdict.Errors[0].Message)
	case valid && !namesOnly(verdict, submission.Gang.Name):
		c.violation(key, "submission %d asks for %s, but its verdict names %v", sequence, submission.Gang.Name, verdict.Gangs)
	}
}

func namesOnly(verdict *events.Verdict, gangName string) bool {
	return len(verdict.Gangs) == 1 && verdict.Gangs[0].Name == gangName
}

// checkRepeatedVerdicts checks that all verdicts on one submission are the same event.
func (c *checker) checkRepeatedVerdicts(sequence uint64) {
	first := c.verdicts[sequence][0]
	for _, repeat := range c.verdicts[sequence][1:] {
		same := reflect.DeepEqual(first.Event, repeat.Event)
		c.countIf("verdicts repeated", same)
		if !same {
			c.violation("", "submission %d has two verdicts that differ, at %d and %d in the stream", sequence, first.Seq, repeat.Seq)
		}
	}
}

// checkAcceptedGangs checks that the gangs in the verdicts are exactly the gangs that have events, and that no file ran twice.
// It matches files and verdicts by the gang's name, which also covers the files that were stored with no acknowledgement.
func (c *checker) checkAcceptedGangs() {
	acceptedIDs, newVerdictsByName := c.checkAcceptedGangsHaveEvents()
	for _, verdict := range c.workloadVerdicts {
		for _, ref := range verdict.Gangs {
			acceptedIDs[ref.ID] = true
		}
	}
	for _, gang := range c.gangs {
		accepted := gang.spec != nil && acceptedIDs[gang.id]
		if len(gang.events) > 0 && !accepted {
			c.violation(gang.id, "it has events, as %s, but no accepted submission asked for it", gang.firstEvent().Gang.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.submissionsByName)) {
		c.checkDuplicates(name, newVerdictsByName[name])
	}
}

// checkAcceptedGangsHaveEvents also returns the ids of the accepted gangs and, for each name,
// the number of verdicts that accept a file as new, and not as a duplicate.
func (c *checker) checkAcceptedGangsHaveEvents() (acceptedIDs map[string]bool, newVerdictsByName map[string]int) {
	acceptedIDs = map[string]bool{}
	newVerdictsByName = map[string]int{}
	for _, sequence := range slices.Sorted(maps.Keys(c.verdicts)) {
		verdict := c.verdicts[sequence][0].Event.Verdict
		for _, ref := range verdict.Gangs {
			c.countIf("duplicates", verdict.Duplicate)
			if !verdict.Duplicate {
				newVerdictsByName[ref.Name]++
			}
			if !acceptedIDs[ref.ID] && !c.hasEvents(ref.ID) {
				c.violation(ref.ID, "it was accepted from submission %d, but has no event", sequence)
			}
			acceptedIDs[ref.ID] = true
		}
	}
	return acceptedIDs, newVerdictsByName
}

func (x *index) hasEvents(gangID string) bool {
	gang := x.gangsByID[gangID]
	return gang != nil && len(gang.events) > 0
}

// checkDuplicates checks that each file for a name was accepted as new only once, and that its duplicates name the same gang.
func (c *checker) checkDuplicates(name string, newVerdicts int) {
	submissions := c.submissionsByName[name]
	c.countIf("split gangs", submissions[0].Members < submissions[0].Gang.Size())
	sentKeys, acceptedKeys := map[string]bool{}, map[string]bool{}
	for _, submission := range submissions {
		sentKeys[submission.Key] = true
		id := c.acceptedInto(submission)
		if id == "" {
			continue
		}
		acceptedKeys[submission.Key] = true
		if firstID := c.firstAcceptedInto(submission); id != firstID {
			c.violation(id, "it comes from submission %d, which repeats the one that made %s", submission.Seq, firstID)
		}
	}
	// A file whose publishes were never acknowledged may or may not have been accepted, so the count has a range.
	if newVerdicts < len(acceptedKeys) || newVerdicts > len(sentKeys) {
		c.violation(name, "%d different files were accepted for it, but %d verdicts say that they are no duplicate",
			len(acceptedKeys), newVerdicts)
	}
}
