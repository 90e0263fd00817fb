package check

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// allOrNothing: no member starts until the whole gang is placed, and a start that is not finished is undone.
func allOrNothing(w *world, f *Finding) {
	for g, a := range w.attempts {
		if a.placed != nil {
			checkPlacement(w, f, g, a)
		}
		started := map[int]bool{}
		for _, r := range a.runs {
			f.saw("members", true)
			f.saw("members that were real processes", w.local(r))
			switch {
			case a.placed == nil:
				f.breach(g.id, "rank %d started at %s in attempt %d, which was never placed", r.Rank, r.Start, a.number)
			case r.Start.Before(a.placed.StoredAt):
				f.breach(g.id, "rank %d started at %s, before attempt %d was placed at %s", r.Rank, r.Start, a.number, a.placed.StoredAt)
			case g.asked.Role(r.Rank) == nil:
				f.breach(g.id, "rank %d started in attempt %d, but the gang has %d members", r.Rank, a.number, g.asked.Size())
			case started[r.Rank]:
				f.breach(g.id, "rank %d started twice in attempt %d, the second time at %s", r.Rank, a.number, r.Start)
			case !slices.Contains(a.placed.Event.Gang.Clusters, r.Cluster):
				f.breach(g.id, "rank %d started on the cluster %s, but attempt %d was placed on %v", r.Rank, r.Cluster, a.number, a.placed.Event.Gang.Clusters)
			// A process writes its line a little after it starts.
			case a.running != nil && g.needs(r) && !w.local(r) && r.Start.After(a.running.Event.Time):
				f.breach(g.id, "attempt %d was called running at %s, before rank %d started at %s", a.number, a.running.Event.Time, r.Rank, r.Start)
			}
			started[r.Rank] = true
		}
		checkMinimum(w, f, g, a, started)
	}
}

func checkPlacement(w *world, f *Finding, g *gang, a *attempt) {
	said := a.placed.Event.Gang
	f.saw("placements", true)
	f.saw("placements across clusters", len(said.Clusters) > 1)
	if said.Size != g.asked.Size() || said.Min != g.asked.Min() {
		f.breach(g.id, "it was placed as %d members of which %d are needed, but asked for %d and %d", said.Size, said.Min, g.asked.Size(), g.asked.Min())
	} else if n := w.brought(g, a.placed.Event.Time); n != g.asked.Size() {
		f.breach(g.id, "it was placed at %s, when %d of its %d members had been submitted", a.placed.Event.Time, n, g.asked.Size())
	}
}

func checkMinimum(w *world, f *Finding, g *gang, a *attempt, started map[int]bool) {
	var missing []int
	for rank := range g.asked.Min() {
		if !started[rank] {
			missing = append(missing, rank)
		}
	}
	f.saw("starts undone", len(missing) > 0 && a.placed != nil)
	if len(missing) == 0 || len(a.runs) == 0 && a.running == nil {
		return
	}
	halted := a.first(events.Stopping, events.Preempting) != nil
	// A process that is stopped at once may never write its line.
	unwritten := halted && slices.ContainsFunc(w.Setup.Nodes, func(n history.Node) bool { return n.Local && n.Pool == g.asked.Pool })
	switch {
	case a.running != nil && !unwritten:
		f.breach(g.id, "attempt %d was called running, but the needed ranks %v never started", a.number, missing)
	case !halted || a.closed != nil && a.closed.Event.Kind == events.Succeeded || slices.ContainsFunc(a.runs, alive):
		f.breach(g.id, "attempt %d started %d members without the needed ranks %v, and was not undone", a.number, len(a.runs), missing)
	}
}
