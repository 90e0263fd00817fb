package placement

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

const (
	// maxEstimatedPosition is how far down the line starts are estimated.
	maxEstimatedPosition = 32
	// maxForecastEntries bounds the entries in line that a forecast takes in, beyond the first few of each lane.
	maxForecastEntries = 1000
	// These bound a forecast's effort, to some hundredths of a second and some tenths.
	quickEffort, fullEffort = 50_000, 500_000
)

// estimate is when an entry should start, or why that is unknown.
type estimate struct {
	at             instant
	unknownBecause string
}

func (e estimate) addTo(wait *gang.Wait, now time.Time) {
	switch {
	case e.unknownBecause != "":
		wait.Message += "; no start can be estimated, because " + e.unknownBecause
	case e.at <= instantOf(now):
		wait.EstimatedStart = now.UTC()
		wait.Message += "; it should start as soon as members that are stopping or overdue are gone"
	default:
		wait.EstimatedStart = e.at.time()
		wait.Message += "; it should start in about " + roughDuration(wait.EstimatedStart.Sub(now))
	}
}

func roughDuration(d time.Duration) string {
	switch {
	case d < 90*time.Second:
		return fit.Plural(int(max(time.Second, d.Round(time.Second))/time.Second), "second")
	case d < 2*time.Hour:
		return fit.Plural(int(d.Round(time.Minute)/time.Minute), "minute")
	}
	return fit.Plural(int(d.Round(time.Hour)/time.Hour), "hour")
}

// estimateStart assumes that every gang runs to its time limit, and that none arrives.
func (x *explainer) estimateStart(g *entry, wait gang.Wait, blockers []*entry, now instant, maxEffort int) estimate {
	switch {
	case g.nomination != nil:
		return estimate{at: soon}
	case wait.Reason == events.ReasonInsufficientResources && feasibility{x.state}.waitsForGood(g):
		cause := x.shortageOf(g.request).describeWaitForGood(g, feasibility{x.state}.mustRunBeside(g))
		return estimate{unknownBecause: cause + "; nothing is reserved for it"}
	case wait.Position > maxEstimatedPosition:
		return estimate{unknownBecause: fmt.Sprintf("more than %d gangs are ahead of it", maxEstimatedPosition-1)}
	}
	holdsForEver := (*entry).holdsWithNoLimit
	if x.holders.ending > 0 || len(x.holders.leaving) > 0 || len(x.nominations.preemptors) > 0 {
		f := x.forecastFor(g, now)
		at, outlook := f.startOf(g, maxEffort)
		switch outlook {
		case willStart:
			return estimate{at: at}
		case tooFarOff:
			return x.estimateFromReservation(g, now)
		case awaitsGangWithNoLimit:
			holdsForEver = f.willHoldWithNoLimit
		}
	}
	if i := slices.IndexFunc(blockers, holdsForEver); i >= 0 {
		return estimate{unknownBecause: blockers[i].fullName() + " has no time limit"}
	}
	return estimate{unknownBecause: "it must wait for a gang that has no time limit"}
}

// estimateFromReservation is a head's due time, which leaves out only the gangs that may yet go before it.
func (x *explainer) estimateFromReservation(g *entry, now instant) estimate {
	if g.reservation != nil {
		if r := x.plansAt(now).of(g); r.hasPlan() && r.due.hasTime() && !r.isLowerBound {
			return estimate{at: r.due.at}
		}
	}
	return estimate{unknownBecause: "too many gangs must end before it to work that out quickly"}
}

// forecastFor shares one forecast among all the entries that it takes in.
func (x *explainer) forecastFor(g *entry, now instant) *forecast {
	if len(x.forecasts) > 0 && x.forecasts[0].madeAt != now {
		x.forecasts = nil
	}
	for _, f := range x.forecasts {
		if _, isIn := f.copies[g]; isIn {
			return f
		}
	}
	f := newForecast(x.state, x.competitorsOf(g, now), now)
	x.forecasts = append(x.forecasts[max(0, len(x.forecasts)-maxForecasts):], f)
	return f
}

// maxForecasts bounds those that are kept, since each has a copy of the holders.
const maxForecasts = 8

// competitorsOf is the whole line if that is short. Otherwise it is the sections that are linked to an entry's by shared nodes.
// If those are long too, it is the front of each of their lanes, which has every entry that is far enough ahead for an estimate.
func (x *explainer) competitorsOf(g *entry, now instant) []*entry {
	if x.line.length <= maxForecastEntries {
		return x.line.entries()
	}
	var lanes []*lane
	length := 0
	for _, section := range x.line.linkedTo(g.request.NodeSets().All) {
		lanes = append(lanes, section.lanes...)
		length += section.length()
	}
	most := maxEstimatedPosition
	if length <= maxForecastEntries {
		most = length
	}
	entries := []*entry{g}
	for _, l := range lanes {
		var front []*entry
		for _, set := range l.sets {
			front = append(front, set.inOrder.entries[:min(most, len(set.inOrder.entries))]...)
		}
		slices.SortFunc(front, order{x.state, now}.compareInQueue)
		entries = append(entries, front[:min(most, len(front))]...)
	}
	return entries
}
