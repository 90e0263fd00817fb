package load

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
)

const (
	// longGangResource is all that long gangs request. The mix never requests it, so they take no room from the mix.
	longGangResource = "ephemeral-storage"
	// untilStopped is the duration of a member that Muster must stop. It outlasts any drain, so the checker
	// notices a stop that was ignored, however slow the host is.
	untilStopped = 24 * time.Hour
)

// ending is how a long gang is meant to end.
type ending int

const (
	endByPreemption ending = iota
	endByCancel
	endBySuccess
	endByFailure
	endByTimeLimit
	endingCount
)

// longGang is a gang that runs long enough to span a whole fault.
type longGang struct {
	queue string
	file  jobFile
	// runTime is how long the gang runs before it is meant to end.
	runTime time.Duration
	ending  ending
	// preemptor is a gang that needs one node more than the long gang leaves free. It is sent only for endByPreemption.
	preemptor jobFile
}

// longSeries draws the long gangs of one pool. They run one after another, and take the endings in turn.
type longSeries struct {
	mix  mix
	pool *pool
	// size is the number of members, each of which takes a node.
	size       int
	nextEnding ending
	// lasting makes the gang run until the load ends, so that it spans every fault. A restart of an API server may outlast any other.
	lasting bool
}

// newLongSeries returns a series for each pool that the load may use, and a lasting one too if the pool has Pods.
func newLongSeries(base *mix, setup history.Setup, seed uint64) []*longSeries {
	var all []*longSeries
	for i, pool := range poolsOf(setup) {
		if pool.platform == history.Local && base.ledgerPath == "" {
			continue
		}
		all = append(all, &longSeries{pool: pool, size: longGangSize(pool), nextEnding: ending(i) % endingCount})
		if pool.platform.HasPods() {
			all = append(all, &longSeries{pool: pool, size: 1, lasting: true})
		}
	}
	for i, series := range all {
		series.mix = *base
		series.mix.random = rand.New(rand.NewPCG(seed, uint64(i+1)))
		series.mix.prefix = base.prefix + "-long" + strconv.Itoa(i)
		if series.pool.platform != history.Local {
			series.mix.ledgerPath = ""
		}
	}
	return all
}

// longGangSize is 2 for a pool of one cluster. Otherwise it is one more than the largest cluster holds, so that the gang spans two.
func longGangSize(pool *pool) int {
	size := 2
	if len(pool.nodesByCluster) > 1 {
		for _, nodes := range pool.nodesByCluster {
			size = max(size, nodes+1)
		}
	}
	return size
}

// next draws a gang that runs for one to two times minRunTime.
func (s *longSeries) next(minRunTime time.Duration) longGang {
	extraTime := time.Duration(s.mix.random.Int64N(int64(minRunTime)))
	long := longGang{
		runTime: s.mix.round(minRunTime + extraTime),
		queue:   pick(s.mix.random, s.mix.queues...).name,
		ending:  s.nextEnding,
	}
	s.nextEnding = (s.nextEnding + 1) % endingCount
	// A real process writes its start in the ledger too late for the checker to verify a time limit.
	if long.ending == endByTimeLimit && s.pool.platform == history.Local {
		long.ending = endBySuccess
	}
	if s.lasting {
		long.ending = endByCancel
		long.runTime = untilStopped
	}
	// On a Slurm pool no gang preempts another.
	if long.ending == endByPreemption && s.pool.platform == history.Slurm {
		long.ending = endBySuccess
	}
	long.file = s.mix.shortFormFile(long.queue, s.gangFor(long.ending, long.runTime), s.mix.ledgerPath)

	// Whether a preemptor is sent depends on timing. It is drawn in any case, so that the later draws depend only on the seed.
	preemptor := s.newGang(s.newRole(s.pool.nodeCount-s.size+1, 0))
	long.preemptor = s.mix.shortFormFile(long.queue, preemptor, s.mix.ledgerPath)
	return long
}

// gangFor returns a gang that can have the ending after runTime.
func (s *longSeries) gangFor(ending ending, runTime time.Duration) *history.Gang {
	gang := s.newGang(s.newRole(s.size, untilStopped))
	switch ending {
	case endByPreemption:
		gang.Class = "low"
	case endBySuccess:
		gang.Roles[0].Duration = runTime
	case endByFailure:
		failing := s.newRole(1, runTime)
		failing.ExitCode = 3
		gang.Roles = []history.Role{failing, s.newRole(s.size-1, untilStopped)}
	case endByTimeLimit:
		gang.TimeLimit = runTime
	}
	return gang
}

func (s *longSeries) newGang(role history.Role) *history.Gang {
	return &history.Gang{
		Name:            s.mix.nextName(),
		Pool:            s.pool.name,
		Class:           "urgent",
		OnMemberFailure: history.FailGang,
		OnPreemption:    history.Fail,
		Roles:           []history.Role{role},
	}
}

// newRole returns members that each take all of a node's longGangResource. Slurm hands out no such resource,
// and a lasting gang must leave it to the other series. Such members take a little of what the mix uses.
func (s *longSeries) newRole(count int, duration time.Duration) history.Role {
	requests := history.Resources{longGangResource: s.pool.nodeCapacity[longGangResource]}
	if s.pool.platform == history.Slurm || s.lasting {
		requests = s.pool.requestsFor(8)
	}
	return history.Role{Count: count, Min: count, Requests: requests, Duration: duration}
}

// startLongSeries returns once each series has a gang running, so that even the first fault meets long gangs.
func (g *generator) startLongSeries(ctx, submitting context.Context) {
	for _, series := range g.longSeries {
		starting, markStarted := context.WithTimeout(submitting, g.options.Drain)
		g.users.Go(func() {
			defer markStarted()
			g.runLongSeries(ctx, submitting, series, markStarted)
		})
		<-starting.Done()
	}
}

// runLongSeries runs one long gang after another until submitting ends. It calls onRunning each time that a gang runs.
func (g *generator) runLongSeries(ctx, submitting context.Context, series *longSeries, onRunning func()) {
	for submitting.Err() == nil {
		long := series.next(g.options.LongGangs)
		verdict := g.submit(ctx, long.file)
		if verdict == nil || len(verdict.Gangs) == 0 {
			return
		}
		id := verdict.Gangs[0].ID
		g.tracker.awaitStage(submitting, id, stageRunning)
		onRunning()
		g.endLongGang(ctx, submitting, long, id)
		g.tracker.awaitStage(ctx, id, stageFinal)
	}
}

// endLongGang lets the gang run for its time, and then sends the cancel or the preemptor that its ending needs.
// If submitting ends first, it cancels the gang.
func (g *generator) endLongGang(ctx, submitting context.Context, long longGang, id string) {
	running, cancel := context.WithTimeout(submitting, long.runTime)
	defer cancel()
	g.tracker.awaitStage(running, id, stageFinal)
	if endedEarly := running.Err() == nil; endedEarly {
		return
	}
	switch {
	case submitting.Err() != nil || long.ending == endByCancel:
		g.cancel(ctx, long.queue, id)
	case long.ending == endByPreemption:
		g.runUser(ctx, userPlan{files: []jobFile{long.preemptor}})
		// A gang that was preempted is not cancelled, since a cancel would hide a preemption that was left half done.
		if !g.tracker.wasPreempted(id) {
			g.cancel(ctx, long.queue, id)
		}
	}
}
