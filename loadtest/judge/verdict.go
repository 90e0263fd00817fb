package judge

import (
	"fmt"
	"time"
)

// Check names one of the judge's checks.
type Check string

// The checks.
const (
	Delay        Check = "delay"        // no gang is delayed by one that policy does not put first
	Shares       Check = "shares"       // saturated queues come to their shares
	Victims      Check = "victims"      // no victim is needless
	Turns        Check = "turns"        // no two gangs preempt each other in turn
	Explanations Check = "explanations" // a gang that is named holds something that is lacking
	Estimates    Check = "estimates"    // in a closed run, the estimate is the start
)

// Checks lists them all.
func Checks() []Check { return []Check{Delay, Shares, Victims, Turns, Explanations, Estimates} }

// Situation is something that the judge has weighed, whether or not it found a fault.
type Situation string

// The situations. A set of runs that lacks one says nothing about it.
const (
	PassedHead          Situation = "a gang passed a head"
	PassedSecondHead    Situation = "a gang passed a head while an earlier gang waited for other nodes"
	PassedOverlapping   Situation = "a gang passed a head that overlaps one ahead of it"
	PassedProtectedHead Situation = "a gang passed a protected head"
	PassedHeadNeverDue  Situation = "a gang passed a head with no due time"
	PassedAtLimit       Situation = "a gang passed one that waited for its queue's limit"
	JoinerPassed        Situation = "a joiner passed a head"
	PreemptorPassed     Situation = "a preemptor passed a head"
	Borrowed            Situation = "a gang borrowed a head's room"
	FirstWaited         Situation = "a gang waited with none ahead of it"
	ShareContended      Situation = "queues contended for the same nodes"
	ShareLimited        Situation = "a limit cut a queue's share"
	WholeVictim         Situation = "a whole gang was a victim"
	ExtraVictim         Situation = "an extra was a victim"
	SeveralVictims      Situation = "a preemptor had several victims"
	VictimPreempted     Situation = "a former victim preempted"
	NamedHolder         Situation = "an explanation named a holder of room"
	NamedLimitHolder    Situation = "an explanation named a holder of a queue's limit"
	NamedVictim         Situation = "an explanation named a victim"
	NamedReserver       Situation = "an explanation named a gang with a reservation"
	RankedHolders       Situation = "an explanation ranked several holders"
	Estimated           Situation = "an estimate was compared with the start"
)

// Situations lists them all.
func Situations() []Situation {
	return []Situation{
		PassedHead, PassedSecondHead, PassedOverlapping, PassedProtectedHead, PassedHeadNeverDue, PassedAtLimit,
		JoinerPassed, PreemptorPassed, Borrowed, FirstWaited, ShareContended, ShareLimited,
		WholeVictim, ExtraVictim, SeveralVictims, VictimPreempted,
		NamedHolder, NamedLimitHolder, NamedVictim, NamedReserver, RankedHolders, Estimated,
	}
}

// Fault is a breach of one check.
type Fault struct {
	Check Check
	// At is counted from the run's first event, as are the times in the story.
	At    time.Duration
	Story string
}

func (f Fault) String() string { return fmt.Sprintf("%s, at %s: %s", f.Check, moment(f.At), f.Story) }

// Verdict is what the judge found.
type Verdict struct {
	Faults []Fault
	Seen   map[Situation]int
}

func (p *pool) fault(check Check, format string, args ...any) {
	p.verdict.Faults = append(p.verdict.Faults, Fault{check, time.Duration(p.now), fmt.Sprintf(format, args...)})
}

func (p *pool) saw(s Situation) { p.verdict.Seen[s]++ }

func (p *pool) sawIf(happened bool, s Situation) {
	if happened {
		p.saw(s)
	}
}
