package judge

import "slices"

// mostEstimated is how many waiters the engine must be able to play forward.
const mostEstimated = 32

// estimate is a promise that has yet to be compared with a start.
type estimate struct {
	gang         *gang
	given, start moment
}

func (p *pool) noteEstimate(w *waiter, answer Answer) {
	if p.run.ClosedAt.IsZero() || answer.Time.Before(p.run.ClosedAt) {
		return
	}
	if !answer.EstimatedStart.IsZero() {
		p.estimates = append(p.estimates, estimate{w.gang, p.now, p.momentOf(answer.EstimatedStart)})
	} else if len(p.waiters) <= mostEstimated {
		p.fault(Estimates, "%s has no estimate, though every gang has a time limit and only %d wait: %q", p.describe(w), len(p.waiters), answer.Message)
	}
}

// checkEstimates is for a waiter that starts now. It reports the first estimate that was wrong.
func (p *pool) checkEstimates(w *waiter) {
	isItsOwn := func(e estimate) bool { return e.gang == w.gang }
	for _, e := range filter(p.estimates, isItsOwn) {
		p.saw(Estimated)
		if p.now < e.start-p.slack || p.now > e.start+p.slack {
			p.fault(Estimates, "%s starts, but at %s its start was estimated at %s", p.describe(w), e.given, e.start)
			break
		}
	}
	p.estimates = slices.DeleteFunc(p.estimates, isItsOwn)
}

func (p *pool) checkNoEstimateIsLeft() {
	for _, e := range p.estimates {
		if e.start+p.slack < p.now {
			p.fault(Estimates, "%s has not started, but at %s its start was estimated at %s", e.gang.name, e.given, e.start)
		}
	}
}
