package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
)

const (
	// Long gangs ask only for this, which the mix never does, so they take no room from it.
	longResource = "ephemeral-storage"
	// forever outlasts any drain. So a stop that is ignored shows, however slow the host is.
	forever = 24 * time.Hour
)

// doom is how a long gang is meant to end.
type doom int

const (
	byPreemption doom = iota
	byCancel
	byItself
	byFailure
	byTimeLimit
	dooms
)

// lane draws the long gangs of one pool of [Config], which run one after another.
type lane struct {
	mix
	on *pool
	// members are enough to span two clusters, if the pool has them.
	members int
	turn    int
}

func lanesOf(m *mix, setup history.Setup, seed uint64) (lanes []*lane) {
	for i, on := range poolsOf(setup) {
		l := &lane{mix: *m, on: on, members: 2, turn: i}
		l.Rand, l.prefix = rand.New(rand.NewPCG(seed, uint64(i+1))), m.prefix+"-long"+strconv.Itoa(i)
		nodes := map[string]int{}
		for _, node := range setup.Nodes {
			if node.Pool == on.name {
				nodes[node.Cluster]++
			}
		}
		for _, n := range nodes {
			if n < on.nodes {
				l.members = max(l.members, n+1)
			}
		}
		if !on.local {
			l.ledger = ""
		}
		if !on.local || l.ledger != "" {
			lanes = append(lanes, l)
		}
	}
	return lanes
}

// gang has a node to each member.
func (l *lane) gang(members int, duration time.Duration) *history.Gang {
	l.drawn++
	return &history.Gang{
		Name: fmt.Sprintf("%s-%d", l.prefix, l.drawn), Pool: l.on.name, Class: "urgent", OnMemberFailure: "fail-gang", OnPreemption: "fail",
		Roles: []history.Role{{Count: members, Min: members, Needs: history.Resources{longResource: l.on.node[longResource]}, Duration: duration}},
	}
}

// next is a gang that meets its doom once it has run for hold.
func (l *lane) next(hold time.Duration) (*history.Gang, doom) {
	g, d := l.gang(l.members, forever), doom(l.turn)%dooms
	l.turn++
	switch {
	case d == byPreemption:
		g.Class = "low"
	case d == byFailure:
		g.Roles = []history.Role{{Count: 1, Min: 1, Needs: g.Roles[0].Needs, Duration: hold, ExitCode: 3}, g.Roles[0]}
		g.Roles[1].Count, g.Roles[1].Min = l.members-1, l.members-1
	case d == byTimeLimit && !l.on.local: // a process notes its start too late to time a limit by
		g.TimeLimit = hold
	case d != byCancel:
		g.Roles[0].Duration = hold
	}
	return g, d
}

// startLanes returns once each has a gang running, so that the very first fault meets them.
func (r *run) startLanes(ctx, submitting context.Context, users *sync.WaitGroup) {
	for _, l := range r.lanes {
		starting, started := context.WithTimeout(submitting, r.Drain)
		users.Go(func() { r.keepLong(ctx, submitting, l, started) })
		<-starting.Done()
	}
}

// keepLong keeps a long gang running until submitting ends.
func (r *run) keepLong(ctx, submitting context.Context, l *lane, started func()) {
	defer started()
	for submitting.Err() == nil {
		hold := (r.Long + time.Duration(l.Int64N(int64(r.Long)))).Truncate(time.Millisecond)
		queue := pick(&l.mix, l.queues...).name
		g, d := l.next(hold)
		// How many preemptors are sent depends on timing, and the draws must not.
		long, preemptor := l.short(queue, g, l.ledger), l.short(queue, l.gang(l.on.nodes-l.members+1, 0), l.ledger)
		verdict := r.submit(ctx, long)
		if verdict == nil || len(verdict.Gangs) == 0 {
			return
		}
		id := verdict.Gangs[0].ID
		r.tracker.await(submitting, id, running)
		started()
		holding, release := context.WithTimeout(submitting, hold)
		r.tracker.await(holding, id, final)
		ended := holding.Err() == nil
		release()
		switch {
		case ended:
		case submitting.Err() != nil || d == byCancel:
			r.cancel(ctx, queue, id)
		case d == byPreemption:
			// A cancel would hide a preemption that was left half done.
			r.play(ctx, plan{files: []file{preemptor}})
			if !r.tracker.wasPreempted(id) {
				r.cancel(ctx, queue, id)
			}
		}
		r.tracker.await(ctx, id, final)
	}
}
