package seeded

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/muster-scheduler/muster/loadtest/judge"
)

// Kind is a sort of run.
type Kind string

// The kinds.
const (
	// Open runs have every sort of gang. Gangs may end early, and victims may take a while to stop.
	Open Kind = "open"
	// Closed runs have only gangs that run to their time limits, and go on after the last has arrived.
	Closed Kind = "closed"
	// Turnover runs are saturated, and queues win their shares as gangs end.
	Turnover Kind = "turnover"
	// Takeover runs are saturated with gangs that never end, and queues win their shares by preemption.
	Takeover Kind = "takeover"
)

// KindOf is the kind of a seed's run.
func KindOf(seed uint64) Kind {
	kinds := []Kind{Open, Closed, Open, Turnover, Open, Closed, Open, Takeover}
	return kinds[seed%uint64(len(kinds))]
}

// plan is all that is drawn before a run starts.
type plan struct {
	dice
	kind   Kind
	nodes  []judge.Node
	models []gpuModel
	queues map[string]judge.Queue
	// arrivals are in the order of their times.
	arrivals []request
	// backlogs are submitted again and again, so that some of each always wait.
	backlogs []request
	// grace is how long victims take to stop.
	grace time.Duration
	// A saturated run is measured between these times, and then ends.
	measureFrom, measureTo time.Duration
}

// request is a gang to submit.
type request struct {
	judge.Gang
	queue string
	at    time.Duration
	// min is how many of its members it needs.
	min int
	// completions is how many of a sweep's Pods must succeed. It is 0 for a submitted gang.
	completions int
	// runs is how long its members run, or 0 if that is for ever. Each Pod of a sweep that ends early runs for a part of it.
	runs    time.Duration
	requeue bool
}

func newPlan(seed uint64) *plan {
	p := &plan{dice: dice{rand.New(rand.NewPCG(seed, 15))}, kind: KindOf(seed), queues: map[string]judge.Queue{}}
	switch p.kind {
	case Open, Closed:
		p.drawMixed()
	case Turnover, Takeover:
		p.drawSaturated()
	}
	return p
}

func queueName(i int) string { return fmt.Sprintf("%c", 'a'+i) }

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// between includes both ends.
func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func (d dice) duration(low, high time.Duration) time.Duration {
	return low + time.Duration(d.Int64N(int64(high-low)))
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
