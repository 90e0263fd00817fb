package check

import (
	"maps"
	"reflect"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// nothingLost: every stored submission gets one verdict, what is accepted runs once, and
// every gang ends, runs, or waits with a reason.
func nothingLost(w *world, f *Finding) {
	checkVerdicts(w, f)
	checkAccepted(w, f)
	busy := map[string]bool{}
	for g, a := range w.attempts {
		busy[g.asked.Pool] = busy[g.asked.Pool] || slices.ContainsFunc(a.runs, alive)
		checkCancels(w, f, g, a)
	}
	for _, g := range w.gangs {
		if g.asked != nil && !f.saw("gangs that ended", g.final != nil) {
			checkUnfinished(w, f, g, busy[g.asked.Pool])
		}
	}
}

func checkVerdicts(w *world, f *Finding) {
	stored, uncertain := map[uint64]bool{}, map[string]int{}
	filled := slices.ContainsFunc(w.Faults, func(f history.Fault) bool { return f.Kind == history.FillStore })
	for i := range w.Submissions {
		s := &w.Submissions[i]
		if f.saw("publishes with no acknowledgement", s.Seq == 0) {
			uncertain[s.Queue]++
			continue
		}
		f.saw("stored submissions", true)
		switch v := w.verdict(s); {
		case stored[s.Seq]:
			f.breach(s.Key, "two publishes were acknowledged as submission %d, so one was lost", s.Seq)
		case v == nil:
			f.breach(s.Key, "submission %d, stored by %s, has no verdict", s.Seq, s.AckedAt)
		case v.Queue != s.Queue:
			f.breach(s.Key, "submission %d went to the queue %s, but its verdict is for %s", s.Seq, s.Queue, v.Queue)
		case f.saw("verdicts of a full store", v.Reason == events.ReasonStoreFull):
			if !filled {
				f.breach(s.Key, "submission %d was turned away by a full store, which no fault had filled", s.Seq)
			}
		case f.saw("invalid files", s.Gang == nil):
			if v.Kind() != events.Rejected {
				f.breach(s.Key, "submission %d is invalid, but was accepted", s.Seq)
			}
		case v.Kind() == events.Rejected:
			f.breach(s.Key, "submission %d is valid, but was rejected: %s", s.Seq, v.Errors[0].Message)
		case len(v.Gangs) != 1 || v.Gangs[0].Name != s.Gang.Name:
			f.breach(s.Key, "submission %d asks for %s, but its verdict names %v", s.Seq, s.Gang.Name, v.Gangs)
		}
		stored[s.Seq] = true
	}
	for _, seq := range slices.Sorted(maps.Keys(w.verdicts)) {
		first := w.verdicts[seq][0]
		for _, again := range w.verdicts[seq][1:] {
			if !f.saw("verdicts repeated", reflect.DeepEqual(first.Event, again.Event)) {
				f.breach("", "submission %d has two verdicts that differ, at %d and %d in the stream", seq, first.Seq, again.Seq)
			}
		}
		if queue := first.Event.Verdict.Queue; !stored[seq] {
			uncertain[queue]--
			if uncertain[queue] < 0 {
				f.breach("", "submission %d has a verdict, but no publish to %s accounts for it", seq, queue)
			}
		}
	}
}

// checkAccepted holds the verdicts against the gangs. It goes by name, which also
// covers the submissions that were stored with no acknowledgement.
func checkAccepted(w *world, f *Finding) {
	fresh, named := map[string]int{}, map[string]bool{}
	for _, seq := range slices.Sorted(maps.Keys(w.verdicts)) {
		v := w.verdicts[seq][0].Event.Verdict
		for _, ref := range v.Gangs {
			if !f.saw("duplicates", v.Duplicate) {
				fresh[ref.Name]++
			}
			if g := w.byID[ref.ID]; !named[ref.ID] && (g == nil || len(g.story) == 0) {
				f.breach(ref.ID, "it was accepted from submission %d, but has no event", seq)
			}
			named[ref.ID] = true
		}
	}
	for _, g := range w.gangs {
		if len(g.story) > 0 && (g.asked == nil || !named[g.id]) {
			f.breach(g.id, "it has events, as %s, but no accepted submission asked for it", g.story[0].Event.Gang.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.files)) {
		files, sent, accepted := w.files[name], map[string]bool{}, map[string]bool{}
		f.saw("split gangs", files[0].Brings < files[0].Gang.Size())
		for _, s := range files {
			sent[s.Key] = true
			if v := w.verdict(s); v != nil && len(v.Gangs) > 0 {
				accepted[s.Key] = true
				if first := w.acceptedInto(files, s.Key); v.Gangs[0].ID != first {
					f.breach(v.Gangs[0].ID, "it comes from submission %d, which repeats the one that made %s", s.Seq, first)
				}
			}
		}
		if fresh[name] > len(sent) || fresh[name] < len(accepted) {
			f.breach(name, "%d different files were accepted for it, but %d verdicts say that they are no duplicate", len(accepted), fresh[name])
		}
	}
}

// checkUnfinished wants the gang to be running, or waiting for a reason that is true.
func checkUnfinished(w *world, f *Finding, g *gang, poolBusy bool) {
	last, a := g.story[len(g.story)-1].Event, g.attempts[len(g.attempts)-1]
	said := last.Gang
	switch {
	case slices.ContainsFunc(g.cancels, func(c history.Cancel) bool { return !c.AckedAt.IsZero() }):
		f.breach(g.id, "its cancel was stored, but it has not ended; its last event is %s, at %s", last.Kind, last.Time)
	case a.closed == nil && (a.first(events.Stopping) != nil || a.first(events.Preempting) != nil && g.asked.Size() == g.asked.Min()):
		f.breach(g.id, "it began to stop, but has not ended; its last event is %s, at %s", last.Kind, last.Time)
	case f.saw("gangs still running", a.running != nil && a.closed == nil && slices.ContainsFunc(a.runs, alive)):
	case last.Kind != events.Waiting && last.Kind != events.Unschedulable && last.Kind != events.Requeued || said.Reason == "" || said.Message == "":
		f.breach(g.id, "it neither ended, runs, nor waits with a reason; its last event is %s, at %s, and the history ends at %s", last.Kind, last.Time, w.Ended)
	case last.Kind != events.Unschedulable && said.Deadline.Before(w.Ended):
		f.breach(g.id, "it is still %s, though that ran out at %s", last.Kind, said.Deadline)
	case last.Kind == events.Waiting && w.brought(g, w.Ended) == g.asked.Size():
		f.breach(g.id, "it waits for members, though all %d were submitted", g.asked.Size())
	// Every gang fits on its pool when that is empty.
	case last.Kind == events.Unschedulable && said.Reason != events.ReasonExceedsQueueLimit && !poolBusy && !w.lossBetween(g.asked.Pool, w.Ended, w.Ended):
		f.breach(g.id, "it has waited for %s since %s, though the pool %s is empty", said.Reason, last.Time, g.asked.Pool)
	default:
		f.saw("gangs still waiting", true)
	}
}
