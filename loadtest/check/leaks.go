package check

import "github.com/muster-scheduler/muster/loadtest/history"

// nothingLeaks: the event that closes an attempt follows its last member's end, and nothing is left alive.
func nothingLeaks(w *world, f *Finding) {
	for _, g := range w.gangs {
		// latest is the member of any earlier attempt that ended last.
		var latest *history.Run
		for _, a := range g.attempts {
			f.saw("attempts closed", a.closed != nil && len(a.runs) > 0)
			f.saw("attempts that followed another", latest != nil && len(a.runs) > 0)
			for _, r := range a.runs {
				checkGone(w, f, g, a, r, latest)
			}
			for _, r := range a.runs {
				if latest == nil || w.end(r).After(w.end(latest)) {
					latest = r
				}
			}
		}
	}
}

func checkGone(w *world, f *Finding, g *gang, a *attempt, r, earlier *history.Run) {
	closed := a.closed
	if closed == nil {
		closed = g.final
	}
	f.saw("members that were stopped", r.How == history.Stopped)
	switch {
	case len(g.story) == 0:
		f.breach(g.id, "rank %d started on %s/%s at %s, but no event tells of the gang", r.Rank, r.Cluster, r.Node, r.Start)
	case closed != nil && alive(r):
		f.breach(g.id, "attempt %d was %s at %s, but rank %d on %s/%s never ended", a.number, closed.Event.Kind, closed.Event.Time, r.Rank, r.Cluster, r.Node)
	case closed != nil && r.End.After(closed.Event.Time):
		f.breach(g.id, "attempt %d was %s at %s, but rank %d on %s/%s ran from %s until %s",
			a.number, closed.Event.Kind, closed.Event.Time, r.Rank, r.Cluster, r.Node, r.Start, r.End)
	case earlier != nil && r.Start.Before(w.end(earlier)):
		f.breach(g.id, "rank %d of attempt %d started at %s, while rank %d of attempt %d ran until %s", r.Rank, a.number, r.Start, earlier.Rank, earlier.Attempt, w.end(earlier))
	}
}
