package judge

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// Judge replays a run, and applies every check.
func Judge(run *Run) Verdict {
	p := newPool(run)
	answers := run.Answers
	for i, e := range run.Events {
		for len(answers) > 0 && answers[0].Time.Before(e.Time) {
			p.hear(answers[0])
			answers = answers[1:]
		}
		if e.Gang == nil || p.gangs[e.Subject] == nil {
			continue
		}
		p.advance(p.momentOf(e.Time))
		p.apply(i)
		if e.Kind == events.Unschedulable {
			p.hear(Answer{Gang: e.Subject, Time: e.Time, Reason: e.Gang.Reason, Message: e.Gang.Message, Outlook: e.Gang.Outlook})
		}
	}
	for _, answer := range answers {
		p.hear(answer)
	}
	p.advance(never)
	p.checkShares()
	p.checkNoEstimateIsLeft()
	return p.verdict
}

// noteNominees reads ahead through the reasons that a round gave, from the run's ith event.
// A nominee that counts on members which are leaving already has no other event, and an earlier reason may name it.
func (p *pool) noteNominees(i int) {
	for _, e := range p.run.Events[i:] {
		if e.Kind != events.Unschedulable || e.Time.Sub(p.run.Events[i].Time) > p.run.RoundLength {
			return
		}
		if g := p.gangs[e.Subject]; g != nil && !g.nominated && e.Gang.Reason == events.ReasonAwaitingVictims {
			g.nominated, p.changed = true, true
		}
	}
}

func (p *pool) momentOf(t time.Time) moment { return moment(t.Sub(p.epoch)) }

// advance moves the clock, and first judges what has become final by then.
func (p *pool) advance(to moment) {
	if to <= p.now {
		return
	}
	if p.round != nil && to > p.round.at.after(moment(p.run.RoundLength)) {
		p.closeRound()
	}
	if p.round == nil {
		p.takeStock()
	}
	if p.round == nil && to > p.now.after(p.slack) {
		p.noteSureHeads()
		p.checkFirstsCannotStart()
	}
	p.meterShares(to)
	if to != never {
		p.now = to
	}
}

// takeStock brings up to date all that is derived from the events.
func (p *pool) takeStock() {
	if !p.changed {
		return
	}
	p.changed = false
	p.addJoiners()
	p.takeSnapshot()
	p.noteProtection()
	p.notePossibleHeads()
}

func (p *pool) hear(answer Answer) {
	p.advance(p.momentOf(answer.Time))
	p.closeRound()
	p.takeStock()
	g := p.gangs[answer.Gang]
	if g == nil || answer.Reason.Lasting() {
		return
	}
	if w := p.firstWaiterOf(g); w != nil {
		p.checkExplanation(w, answer)
		p.noteEstimate(w, answer)
	}
}
