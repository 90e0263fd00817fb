package placement_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func gpus(n int) model.Resources {
	return model.Resources{"cpu": int64(n) * 12_000, "memory": int64(n) << 37, "nvidia.com/gpu": int64(n)}
}

// racks is nodes of 8 GPUs, in racks of 64.
func racks(nodes int) (list []model.Node) {
	for i := range nodes {
		name := fmt.Sprint("n", i)
		list = append(list, model.Node{
			Name: name, Ready: true, Allocatable: gpus(8), Labels: map[string]string{"kubernetes.io/hostname": name, "rack": fmt.Sprint("r", i/64)},
		})
	}
	return list
}

func newEngine(nodes []model.Node) *placement.Engine {
	e := placement.New(model.PoolSettings{Hierarchy: []string{"rack"}})
	e.SetNodes("c", nodes)
	return e
}

func inLine(id, members int, each model.Resources) *gang.Record {
	return &gang.Record{
		ID: strconv.Itoa(id), Spec: model.Spec{Queue: "q", Name: fmt.Sprint("g", id), Size: members}, Arrivals: []uint64{uint64(id)},
		State: events.StateQueued, Attempt: 1, Roles: []model.Role{{Count: members, Min: members, Needs: model.Needs{Requests: each}}},
	}
}

// mixed is a gang of one of many sizes, from one of ten queues, with a time limit.
func mixed(random *rand.Rand, id int) *gang.Record {
	r := inLine(id, 1, gpus(1<<random.IntN(3)))
	if random.IntN(4) > 0 {
		r = inLine(id, 1<<random.IntN(7), gpus(8))
	}
	if random.IntN(2) == 0 {
		r.Topology.Required = "rack"
	}
	r.Queue, r.Roles[0].TimeLimit = fmt.Sprint("q", random.IntN(10)), time.Duration(600+random.IntN(86400))*time.Second
	return r
}

// stopwatch adds up the process's CPU time, the garbage collector's included.
type stopwatch struct {
	*testing.B
	cpu     time.Duration
	members int
}

func (s *stopwatch) measure(work func()) {
	read := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(s, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := read()
	work()
	s.cpu += read() - before
}

func (s *stopwatch) report() { s.ReportMetric(float64(s.members)/s.cpu.Seconds(), "members/cpu-s") }

// BenchmarkFill times all of filling an empty pool with whole-node gangs of 8,
// each in one rack: taking in the nodes and the gangs, indexing, and deciding.
func BenchmarkFill(b *testing.B) {
	for _, size := range []int{10_240, 102_400} {
		b.Run(fmt.Sprint(size, " nodes"), func(b *testing.B) {
			nodes, records := racks(size), make([]*gang.Record, size/8)
			for i := range records {
				records[i] = inLine(i, 8, gpus(8))
				records[i].Topology.Required = "rack"
			}
			watch := stopwatch{B: b}
			for b.Loop() {
				watch.measure(func() {
					e := newEngine(nodes)
					for _, r := range records {
						e.SetGang(r)
					}
					require.Len(b, e.Decide(epoch).Placed, len(records))
				})
				watch.members += size
			}
			watch.report()
		})
	}
}

// churn keeps a number of mixed gangs waiting on a full pool.
type churn struct {
	*placement.Engine
	newGang func(*rand.Rand, int) *gang.Record
	random  *rand.Rand
	now     time.Time
	next    int
	waiting map[string]*gang.Record
	running []ending // soonest first
}

type ending struct {
	id string
	at time.Time
}

func newChurn(nodes, waiting int) *churn { return newChurnOf(racks(nodes), mixed, waiting) }

func newChurnOf(nodes []model.Node, newGang func(*rand.Rand, int) *gang.Record, waiting int) *churn {
	c := &churn{Engine: newEngine(nodes), newGang: newGang, random: rand.New(rand.NewPCG(1, 2)), now: epoch, waiting: map[string]*gang.Record{}}
	for len(c.waiting) < waiting {
		for _, r := range c.arrivals(waiting) {
			c.SetGang(r)
		}
		c.note(c.Decide(c.now))
	}
	for range len(nodes) / 4 { // long enough for the first gangs to have ended
		c.step(waiting, func(work func()) { work() })
	}
	return c
}

func (c *churn) arrivals(waiting int) (records []*gang.Record) {
	for ; len(c.waiting) < waiting; c.next++ {
		r := c.newGang(c.random, c.next)
		c.waiting[r.ID], records = r, append(records, r)
	}
	return records
}

// note has each gang end somewhere in the second half of its limit.
func (c *churn) note(d placement.Decisions) (members int) {
	for _, p := range d.Placed {
		limit := c.waiting[p.Gang.ID].TimeLimit()
		end := ending{p.Gang.ID, c.now.Add(limit - time.Duration(c.random.Int64N(int64(limit/2))))}
		i, _ := slices.BinarySearchFunc(c.running, end, func(a, b ending) int { return a.at.Compare(b.at) })
		c.running, members = slices.Insert(c.running, i, end), members+len(p.Slots)
		delete(c.waiting, p.Gang.ID)
	}
	return members
}

// step ends one gang, tops the line up, and decides. Only the engine's part is measured.
func (c *churn) step(waiting int, measure func(func())) (members int) {
	ended, arrivals := c.running[0], c.arrivals(waiting)
	c.now, c.running = ended.at, c.running[1:]
	var d placement.Decisions
	measure(func() {
		c.RemoveGang(ended.id)
		for _, r := range arrivals {
			c.SetGang(r)
		}
		d = c.Decide(c.now)
	})
	return c.note(d)
}

// BenchmarkChurn has gangs of mixed sizes end and start one by one, with 1,000 waiting.
func BenchmarkChurn(b *testing.B) {
	for _, size := range []int{10_240, 102_400} {
		b.Run(fmt.Sprint(size, " nodes"), func(b *testing.B) {
			c, watch := newChurn(size, 1000), stopwatch{B: b}
			for b.Loop() {
				watch.measure(func() { // with the bookkeeping here, since reading the clock costs more
					for range 1000 {
						watch.members += c.step(1000, func(work func()) { work() })
					}
				})
			}
			watch.report()
		})
	}
}

// BenchmarkOneEnds times from one gang's end to the next decision, with 100,000 waiting.
func BenchmarkOneEnds(b *testing.B) { newChurn(10_240, 100_000).timeSteps(b, 100_000) }

func (c *churn) timeSteps(b *testing.B, waiting int) {
	var times []time.Duration
	var sum time.Duration
	for b.Loop() {
		c.step(waiting, func(work func()) {
			began := time.Now()
			work()
			times = append(times, time.Since(began))
		})
		sum += times[len(times)-1]
	}
	slices.Sort(times)
	b.ReportMetric(sum.Seconds()*1000/float64(len(times)), "mean-ms")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkManyRequests times a round in which no two of the gangs in line ask the same.
func BenchmarkManyRequests(b *testing.B) {
	e, next := newEngine(racks(10_240)), 0
	arrive := func() {
		each := gpus(8)
		each["memory"] -= int64(next)
		e.SetGang(inLine(next, 8, each))
		next++
	}
	for range 10_240/8 + 2000 {
		arrive()
	}
	for running := e.Decide(epoch).Placed; b.Loop(); {
		e.RemoveGang(running[0].Gang.ID)
		arrive()
		running = append(running[1:], e.Decide(epoch).Placed...)
	}
}

// BenchmarkExplain puts the wait of a gang that has just arrived into words.
func BenchmarkExplain(b *testing.B) {
	for _, waiting := range []int{10, 100_000} {
		b.Run(fmt.Sprint(waiting, " waiting"), func(b *testing.B) {
			c := newChurn(10_240, waiting)
			for b.Loop() {
				r := inLine(c.next, 64, gpus(8))
				c.SetGang(r)
				if _, waits := c.ExplainQuickly(r.ID, c.now); !waits {
					b.Fatal("it is not waiting")
				}
				c.RemoveGang(r.ID)
			}
		})
	}
}

// BenchmarkVictims chooses them for a gang of 500 nodes, on 1,000 full ones.
func BenchmarkVictims(b *testing.B) {
	for _, each := range []int{8, 1} {
		b.Run(fmt.Sprint(8000/each, " running"), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				e := newEngine(racks(1000))
				for i := range 8000 / each {
					r := inLine(i, 1, gpus(each))
					r.Class.Preemptible = true
					e.SetGang(r)
				}
				e.Decide(epoch)
				urgent := inLine(8000, 500, gpus(8))
				urgent.Class.Value = 1
				b.StartTimer()

				e.SetGang(urgent)
				require.Len(b, e.Decide(epoch).Preemptions[0].Victims, 4000/each)
			}
		})
	}
}

// BenchmarkApart places 250 gangs of 20 on 1,000 nodes. Each keeps its own Pods one to a node.
func BenchmarkApart(b *testing.B) {
	nodes := racks(1000)
	for b.Loop() {
		e := newEngine(nodes)
		for i := range 250 {
			r := inLine(i, 20, gpus(1))
			role := &r.Roles[0]
			role.Labels = map[string]string{"job": r.ID}
			role.Needs.AntiAffinity = []model.PodTerm{{Selector: &metav1.LabelSelector{MatchLabels: role.Labels}, TopologyKey: "kubernetes.io/hostname"}}
			e.SetGang(r)
		}
		require.Len(b, e.Decide(epoch).Placed, 250)
	}
}

// BenchmarkOccupants times a change to one node's occupants and its round, with 1,000 gangs waiting.
func BenchmarkOccupants(b *testing.B) {
	c := newChurn(10_240, 1000)
	for b.Loop() {
		occupants := []model.Occupant{{Namespace: "n", Requests: model.Resources{"pods": 1 + c.random.Int64N(9)}}}
		c.SetOccupants("c", fmt.Sprint("n", c.random.IntN(10_240)), occupants)
		c.Decide(c.now)
	}
}

// BenchmarkJoiners takes in a Deployment's Pods and places the half that fit.
func BenchmarkJoiners(b *testing.B) {
	for _, size := range []int{2000, 20_000} {
		b.Run(fmt.Sprint(size, " Pods"), func(b *testing.B) {
			nodes, r := racks(size/16), inLine(0, 1, gpus(1))
			r.Workload, r.LongRunning, r.State, r.Needed = &events.Workload{}, true, events.StateRunning, 1
			r.Members = []gang.Member{{Slot: gang.Slot{Cluster: "c", Node: "n0"}, Status: gang.Status{State: events.MemberRunning}}}
			for i := range size {
				r.Adoption.Pending = append(r.Adoption.Pending, gang.RosterPod{Pod: gang.Pod{UID: strconv.Itoa(i)}})
			}
			for b.Loop() {
				e := newEngine(nodes)
				e.SetGang(r)
				require.Len(b, e.Decide(epoch).Joined[0].Slots, size/2-1)
				e.SetGang(r)
			}
		})
	}
}

// nodeChange is one kind of change to a node, and how to take it back.
type nodeChange struct {
	name     string
	do, undo func(e *placement.Engine, node model.Node)
}

func nodeChanges() []nodeChange {
	set := func(e *placement.Engine, n model.Node) { e.SetNode("c", n) }
	remove := func(e *placement.Engine, n model.Node) { e.RemoveNode("c", n.Name) }
	edit := func(change func(*model.Node)) func(*placement.Engine, model.Node) {
		return func(e *placement.Engine, n model.Node) {
			change(&n)
			set(e, n)
		}
	}
	unready := edit(func(n *model.Node) { n.Ready = false })
	return []nodeChange{
		{"added", edit(func(n *model.Node) { n.Name = "new" }), func(e *placement.Engine, _ model.Node) { e.RemoveNode("c", "new") }},
		{"removed", remove, set},
		{"readiness", unready, set},
		{"cordon", edit(func(n *model.Node) { n.Cordoned = true }), set},
		{"taints", edit(func(n *model.Node) { n.Taints = []corev1.Taint{{Key: "bad", Effect: corev1.TaintEffectNoSchedule}} }), set},
		{"labels", edit(func(n *model.Node) { n.Labels = map[string]string{"rack": "elsewhere"} }), set},
		{"refusals", edit(func(n *model.Node) { n.Refusals = []model.Refusal{{Requests: gpus(1)}} }), set},
		{"allocatable", edit(func(n *model.Node) { n.Allocatable = gpus(7) }), set},
	}
}

// BenchmarkNodeChange times one node's change and its round, on a full pool with 1,000 gangs waiting.
// The change is then taken back, which is not timed.
func BenchmarkNodeChange(b *testing.B) {
	for _, size := range []int{10_240, 102_400} {
		b.Run(fmt.Sprint(size, " nodes"), func(b *testing.B) {
			c, nodes := newChurn(size, 1000), racks(size)
			for _, change := range nodeChanges() {
				b.Run(change.name, func(b *testing.B) {
					var elapsed time.Duration
					for b.Loop() {
						elapsed += c.timeNodeChange(change, nodes[c.random.IntN(size)])
					}
					b.ReportMetric(float64(elapsed)/float64(b.N), "ns/op")
				})
			}
		})
	}
}

func (c *churn) timeNodeChange(change nodeChange, node model.Node) time.Duration {
	began := time.Now()
	change.do(c.Engine, node)
	decided := c.Decide(c.now)
	elapsed := time.Since(began)

	// Whatever has started goes back in line, so that the pool and the line stay as they were.
	change.undo(c.Engine, node)
	for _, p := range decided.Placed {
		c.SetGang(c.waiting[p.Gang.ID])
	}
	c.note(c.Decide(c.now))
	return elapsed
}
