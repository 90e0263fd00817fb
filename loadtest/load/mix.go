package load

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// plan is what one user does.
type plan struct {
	files []file
	// together sends the files at once, and not each after the verdict of the one before.
	together       bool
	repeatAfterEnd bool
	cancel         bool
	cancelAt       stage
}

// mix draws plans. Every gang fits on its pool when that is empty.
type mix struct {
	*rand.Rand
	// prefix keeps this run's names and ids from being duplicates of an earlier one's.
	prefix  string
	drawn   int
	queues  []queue
	longest time.Duration
	ledger  string
	// patient says that a gang which is never completed times out soon enough to wait for.
	patient bool
}

// queue is a queue and what it may use.
type queue struct {
	name             string
	classes          []string
	simulated, local []*pool
}

type pool struct {
	name  string
	nodes int
	local bool
	// node is what every one of its nodes has.
	node history.Resources
}

func newMix(c *config.Config, setup history.Setup, o Options) (*mix, error) {
	m := &mix{
		Rand: rand.New(rand.NewPCG(o.Seed, 0)), prefix: "load-" + strconv.FormatInt(time.Now().UnixMicro(), 36),
		longest: o.Longest, ledger: o.Ledger, patient: setup.AssemblyTimeout <= o.Drain/2,
	}
	queues := c.Queues
	if len(queues) == 0 {
		queues = []config.Queue{{Name: "load-a"}, {Name: "load-b"}, {Name: "load-c"}}
	}
	pools := poolsOf(setup)
	for _, settings := range queues {
		q := queue{name: settings.Name, classes: settings.PriorityClasses}
		if len(q.classes) == 0 {
			q.classes = slices.Sorted(maps.Keys(setup.Classes))
		}
		for _, p := range pools {
			switch {
			case len(settings.Pools) > 0 && !slices.Contains(settings.Pools, p.name):
			case !p.local:
				q.simulated = append(q.simulated, p)
			case o.Ledger != "":
				q.local = append(q.local, p)
			}
		}
		if len(q.simulated) > 0 {
			m.queues = append(m.queues, q)
		}
	}
	if len(m.queues) == 0 {
		return nil, errors.New("no queue may use a pool of simulated clusters; `loadtest config` prints a configuration that has some")
	}
	return m, nil
}

func poolsOf(setup history.Setup) (pools []*pool) {
	for _, node := range setup.Nodes {
		i := slices.IndexFunc(pools, func(p *pool) bool { return p.name == node.Pool })
		if i < 0 {
			i, pools = len(pools), append(pools, &pool{name: node.Pool, node: maps.Clone(node.Capacity)})
		}
		p := pools[i]
		p.nodes, p.local = p.nodes+1, p.local || node.Local
		for name, amount := range p.node {
			p.node[name] = min(amount, node.Capacity[name])
		}
	}
	return pools
}

// part is what a member needs to take one nth of a node.
func (p *pool) part(n int64) history.Resources {
	needs := history.Resources{}
	for name, amount := range p.node {
		amount /= n
		if name != "cpu" {
			amount -= amount % 1000
		}
		if amount > 0 && (name == "cpu" || name == "memory" || strings.Contains(name, "/")) {
			needs[name] = amount
		}
	}
	return needs
}

func pick[T any](m *mix, from ...T) T { return from[m.IntN(len(from))] }

func (m *mix) chance(percent float64) bool { return m.Float64()*100 < percent }

// between is a time from low to high hundredths of the longest.
func (m *mix) between(low, high float64) time.Duration {
	return time.Duration((low + m.Float64()*(high-low)) / 100 * float64(m.longest)).Truncate(time.Millisecond)
}

func (m *mix) next() plan {
	m.drawn++
	q := pick(m, m.queues...)
	g := &history.Gang{
		Name: fmt.Sprintf("%s-%d", m.prefix, m.drawn), Class: pick(m, q.classes...), MaxRestarts: 1,
		OnMemberFailure: pick(m, "continue", "fail-gang", "restart-gang"), OnPreemption: pick(m, "fail", "requeue"),
	}
	var p plan
	switch on := pick(m, q.simulated...); {
	case m.chance(2):
		return plan{files: []file{m.invalid(q.name, g.Name)}}
	case m.chance(1) && len(q.local) > 0:
		m.shapeLocal(g, pick(m, q.local...))
		p.files = []file{m.short(q.name, g, m.ledger)}
	case m.chance(8):
		m.shapeSplit(g, on)
		p = m.split(q.name, g)
	default:
		m.shape(g, on)
		if g.Size() > 1 && g.Size() == g.Min() && g.TimeLimit == 0 && m.chance(30) {
			p.files = []file{m.armada(q.name, g, 0, g.Size())}
		} else {
			p.files = []file{m.short(q.name, g, "")}
		}
	}
	if m.chance(3) {
		p.files, p.together = append(p.files, pick(m, p.files...)), m.chance(50)
	}
	p.repeatAfterEnd = m.chance(1)
	if m.chance(5) && !p.cancel {
		p.cancel, p.cancelAt = true, pick(m, accepted, queued, placed, bound, running)
	}
	return p
}

func (m *mix) shape(g *history.Gang, on *pool) {
	g.Pool = on.name
	count, needs, duration := 1+m.IntN(min(4, on.nodes)), on.part(pick[int64](m, 8, 8, 4, 2)), m.between(0, 5)
	switch {
	case m.chance(10): // whole nodes, and most of a small pool's: these wait, preempt and span clusters
		count, needs = 1+m.IntN(min(12, max(1, on.nodes*3/4))), on.part(1)
	case m.chance(5): // these are alive when a fault comes
		needs, duration = on.part(8), m.between(15, 100)
	}
	role := history.Role{Count: count, Min: count, Needs: needs, Duration: duration}
	if m.chance(12) {
		role.Count += 1 + m.IntN(4)
	}
	g.Roles = []history.Role{role}
	if count > 1 && m.chance(25) { // a smaller leader, which may end first
		g.Roles[0].Count, g.Roles[0].Min = role.Count-1, role.Min-1
		g.Roles = slices.Insert(g.Roles, 0, history.Role{Count: 1, Min: 1, Needs: on.part(8), Duration: m.between(0, 3)})
	}
	switch {
	case m.chance(8):
		g.Roles[0].ExitCode, g.Roles[0].Duration = 1+m.IntN(100), m.between(0, 3)
	case m.chance(1):
		g.TimeLimit = max(duration/2, time.Millisecond)
	case m.chance(30): // backfill needs some limits, and an outage may outlast one that was kept
		g.TimeLimit = duration + m.longest
	}
}

func (m *mix) shapeLocal(g *history.Gang, on *pool) {
	count := 1 + m.IntN(min(3, 2*on.nodes))
	g.Pool, g.Roles = on.name, []history.Role{{Count: count, Min: count, Needs: on.part(2), Duration: m.between(5, 50)}}
	if m.chance(15) {
		g.Roles = slices.Insert(g.Roles, 0, history.Role{Count: 1, Min: 1, Needs: on.part(2), Duration: m.between(0, 5), ExitCode: 3})
		g.Roles[1].Count, g.Roles[1].Min = 1, 1
	}
}

// shapeSplit makes the members alike, since their ranks depend on the order of the verdicts.
func (m *mix) shapeSplit(g *history.Gang, on *pool) {
	count := 2 + m.IntN(4)
	g.Pool, g.Roles = on.name, []history.Role{{Count: count, Min: count, Needs: on.part(8), Duration: m.between(0, 5)}}
}

func (m *mix) split(queue string, g *history.Gang) (p plan) {
	for first := 0; first < g.Size(); {
		count := 1 + m.IntN(min(g.Size()-first, g.Size()-1))
		p.files, first = append(p.files, m.armada(queue, g, first, count)), first+count
	}
	p.together = m.chance(50)
	if m.chance(8) {
		p.files, p.cancel = p.files[1:], !m.patient
	}
	return p
}
