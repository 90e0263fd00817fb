package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// pool is the state of a replay.
type pool struct {
	run     *Run
	verdict Verdict
	epoch   time.Time
	now     moment
	slack   moment

	nodeIndex map[string]int
	nodeSets  map[string]*nodeSet
	arenas    map[[2]*nodeSet]*arena
	queues    map[string]*queue
	// gangs is by id, and byName by QUEUE/NAME.
	gangs, byName map[string]*gang

	members []*member
	waiters []*waiter
	// workloads are those that Pods may join now.
	workloads []*gang

	// round is the one whose decisions are being read, or nil.
	round *round
	// changed says that something has happened since the last snapshot.
	changed   bool
	snapshots []snapshot
	// decidedFrom is the snapshot before the last round. The engine's order may rest on that or any later one.
	decidedFrom int

	shares    shareMeter
	estimates []estimate
}

type queue struct {
	Queue
	name  string
	index int
}

func (q *queue) hasLimits() bool { return q.Limits != Resources{} }

type gang struct {
	Gang
	name    string
	queue   *queue
	arrived moment
	// events has the indexes of its events in the run.
	events []int

	// needed is the size of the present attempt's minimum.
	needed int
	// placedAt is when its last attempt started. lostMember says that a needed member of that has ended without success.
	placedAt   moment
	lostMember bool
	// nextPodsAt is when it last arrived anew, because its Pods had done their work and it had made more.
	nextPodsAt moment
	// boundPods has the names of its Pods that have had a node.
	boundPods map[string]bool
	// nominated says that it, or some of its joiners, may have a nomination.
	nominated   bool
	preemptedBy map[*gang]moment
}

func (g *gang) isWorkload() bool { return len(g.Pods) > 0 }

func (g *gang) limit() moment { return cmp.Or(moment(g.TimeLimit), never) }

// member is a member that holds room.
type member struct {
	gang       *gang
	rank, node int
	pod        string
	extra      bool
	// end is by its time limit.
	start, end moment
	// leaving says that it has been told to stop.
	leaving bool
	// lender is set only if it has surely borrowed that waiter's room.
	lender *waiter
}

type waiter struct {
	gang *gang
	// pod is set for a joiner.
	pod   string
	count int
	set   *nodeSet
	// Its arrival is between these two. They differ where the rules leave it open.
	earliest, latest moment
	standing
}

// mayBeExtra is true of any joiner of an elastic gang, since the events do not say which rank a Pod waits for.
func (w *waiter) mayBeExtra() bool { return w.isJoiner() && w.gang.Size > w.gang.needed }

func (w *waiter) isJoiner() bool { return w.pod != "" }

func (w *waiter) String() string {
	if w.isJoiner() {
		return fmt.Sprintf("Pod %s of %s", w.pod, w.gang.name)
	}
	return w.gang.name
}

// describe reads like "ml/bert (2 x 8 gpu on x-0 x-1, in line since 5m0s)".
func (p *pool) describe(w *waiter) string {
	within := ""
	if w.gang.Within != "" {
		within = " in one " + w.gang.Within
	}
	return fmt.Sprintf("%s (%d x %s on %s%s, in line since %s)", w, w.count, w.gang.Member, p.nodeNames(w.set.nodes), within, w.earliest)
}

func (p *pool) nodeNames(nodes []int) string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = p.run.Nodes[node].Name
	}
	return strings.Join(names, " ")
}

func newPool(run *Run) *pool {
	p := &pool{
		run: run, verdict: Verdict{Seen: map[Situation]int{}}, slack: moment(run.Slack), changed: true,
		nodeIndex: map[string]int{}, nodeSets: map[string]*nodeSet{}, arenas: map[[2]*nodeSet]*arena{},
		queues: map[string]*queue{}, gangs: map[string]*gang{}, byName: map[string]*gang{},
	}
	for i, node := range run.Nodes {
		p.nodeIndex[node.Name] = i
	}
	if len(run.Events) > 0 {
		p.epoch = run.Events[0].Time
	}
	for i, e := range run.Events {
		asked, known := run.Gangs[e.Subject]
		if e.Gang == nil || !known {
			continue
		}
		g := p.gangs[e.Subject]
		if g == nil {
			g = &gang{
				Gang: asked, name: e.Gang.Queue + "/" + e.Gang.Name, queue: p.queueNamed(e.Gang.Queue), arrived: never,
				boundPods: map[string]bool{}, preemptedBy: map[*gang]moment{},
			}
			p.gangs[e.Subject], p.byName[g.name] = g, g
		}
		g.events = append(g.events, i)
	}
	return p
}

func (p *pool) queueNamed(name string) *queue {
	if p.queues[name] == nil {
		q := &queue{Queue: p.run.Queues[name], name: name, index: len(p.queues)}
		q.Weight = cmp.Or(q.Weight, 1)
		p.queues[name] = q
	}
	return p.queues[name]
}

func (p *pool) firstWaiterOf(g *gang) *waiter {
	if i := slices.IndexFunc(p.waiters, func(w *waiter) bool { return w.gang == g }); i >= 0 {
		return p.waiters[i]
	}
	return nil
}

func (p *pool) membersOf(g *gang) []*member {
	return filter(p.members, func(m *member) bool { return m.gang == g })
}

// hasRivalNominee reports whether another gang's nomination may hold room or a part of a limit that the waiter could use.
func (p *pool) hasRivalNominee(w *waiter) bool {
	return slices.ContainsFunc(p.waiters, func(other *waiter) bool {
		return other.gang.nominated && other.gang != w.gang && p.contend(w, other)
	})
}

// filter returns a new list of the items to keep.
func filter[T any](list []T, keep func(T) bool) (kept []T) {
	for _, item := range list {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
