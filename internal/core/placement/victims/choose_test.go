package victims_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/victims"
)

// gang books a gang with a member on each of the nodes, which has run for some seconds.
func (p *problem) gang(gpus int64, seconds float64, nodes ...int) *victims.Candidate {
	c := &victims.Candidate{Gang: len(p.Candidates), Rank: victims.WholeGang}
	for _, node := range nodes {
		m := fit.Member{Node: p.pool.Node("c", fmt.Sprint(node)), Shape: p.request(1, gpus).ShapeOf(0)}
		c.Members = append(c.Members, m)
		c.Size += m.Shape.Size()
	}
	c.Work = c.Size * seconds
	p.Capacity.Book(c.Members)
	p.Candidates = append(p.Candidates, c)
	return c
}

func (p *problem) extra(whole *victims.Candidate, gpus int64, node int) *victims.Candidate {
	seconds := whole.Work / whole.Size
	c := p.gang(gpus, seconds, node)
	c.Gang, c.Rank, c.Tier, c.SameQueue, c.Limited = whole.Gang, len(p.Candidates), victims.Extra, whole.SameQueue, whole.Limited
	whole.Size += c.Size
	whole.Work += c.Work
	return c
}

func (p *problem) chooseFor(members int, gpus int64) []*victims.Candidate {
	p.Request = p.request(members, gpus)
	return victims.Choose(p.Problem)
}

func set(candidates ...*victims.Candidate) []*victims.Candidate { return candidates }

func TestTheVictimsThatAreNeededAreTheNewest(t *testing.T) {
	p := newProblem()
	var newest, middling []*victims.Candidate
	for range 4 {
		newest = append(newest, p.gang(1, 1, 0))
		p.gang(1, 1000, 0)
		middling = append(middling, p.gang(1, 10, 2), p.gang(1, 10, 2))
	}
	p.fill(1, 3)
	assert.Equal(t, newest[:1], p.chooseFor(1, 1))
	assert.ElementsMatch(t, newest, p.chooseFor(1, 4))
	assert.ElementsMatch(t, middling, p.chooseFor(1, 8))
}

func TestSizeComesBeforeWork(t *testing.T) {
	p := newProblem()
	p.gang(8, 1, 0)
	small := p.gang(1, 1000, 1)
	p.gang(7, 1, 1)
	p.gang(8, 1, 2, 3)
	assert.Equal(t, set(small), p.chooseFor(1, 1))
}

func TestAVictimCountsForAllOfItsNodes(t *testing.T) {
	p := newProblemOf(4, 4)
	newest := p.gang(8, 1, 0)
	p.gang(8, 1000, 1)
	pair := p.gang(8, 10, 2, 3)
	assert.Equal(t, set(newest), p.chooseFor(1, 8))
	assert.Equal(t, set(pair), p.chooseFor(2, 8))
	assert.ElementsMatch(t, set(newest, pair), p.chooseFor(3, 8))
}

func TestRoomForAPartThatHasPlentyIsNoGain(t *testing.T) {
	p := newProblemOf(2, 2)
	for range 8 {
		p.gang(1, 1, 0)
	}
	alone := p.gang(1, 1000, 1)
	worker := model.Role{Count: 1, Min: 1, Needs: model.Needs{Requests: model.Resources{"gpu": 8}}}
	p.Request = p.pool.Request([]model.Role{{Count: 1, Min: 1}, worker}, model.Topology{})
	assert.Equal(t, set(alone), victims.Choose(p.Problem))
}

func TestAWholeGangFreesTheRoomOfItsExtras(t *testing.T) {
	p := newProblemOf(2, 2)
	other := p.gang(1, 1, 1)
	other.Tier = 100
	p.extra(other, 2, 0)
	whole := p.gang(4, 1000, 0)
	here, there := p.extra(whole, 2, 0), p.extra(whole, 7, 1)
	assert.ElementsMatch(t, set(whole, here, there), p.chooseFor(2, 6))
	assert.Equal(t, set(there), p.chooseFor(1, 6))
}

func TestAnExtraDoesNotUseUpTheLimitOfItsGang(t *testing.T) {
	p := newProblemOf(1, 1)
	p.Limit = &atMost{allowed: 1}
	whole := p.gang(4, 1, 0)
	whole.Limited = true
	extra := p.extra(whole, 4, 0)
	assert.ElementsMatch(t, set(whole, extra), p.chooseFor(1, 8))
}

// atMost is a limit that allows a number of candidates in a set.
type atMost struct{ allowed, taken int }

func (l *atMost) Reset()                         { l.taken = 0 }
func (l *atMost) Allows(*victims.Candidate) bool { return l.taken < l.allowed }
func (l *atMost) Add(*victims.Candidate)         { l.taken++ }

func TestScatteredNewVictimsDoNotUseUpTheLimit(t *testing.T) {
	p := newProblem()
	p.Limit = &atMost{allowed: 2}
	for node, seconds := range []float64{1, 100, 2, 100} {
		p.gang(8, seconds, node).Limited = true
	}
	role := model.Role{Count: 2, Min: 2, Needs: model.Needs{Requests: model.Resources{"gpu": 8}}}
	p.Request = p.pool.Request([]model.Role{role}, model.Topology{Required: "rack", Segment: 2})
	assert.Len(t, victims.Choose(p.Problem), 2)
}

func TestTheExcessIsFreedWhereverItIs(t *testing.T) {
	p := newProblem()
	older, newer := p.gang(8, 100, 0), p.gang(8, 10, 1)
	other := p.gang(8, 1, 2)
	older.SameQueue, newer.SameQueue = true, true
	p.Excess = []int64{0, 8}
	assert.Equal(t, set(newer), p.chooseFor(1, 8), "it fits already")
	assert.ElementsMatch(t, set(newer, other), p.chooseFor(2, 8))
	p.fill(3)
	assert.Equal(t, set(newer), p.chooseFor(1, 8), "one victim serves both needs")

	p.Excess = []int64{0, 17}
	assert.Nil(t, p.chooseFor(1, 8))
	p.Excess = []int64{0, 8}
	older.Tier = victims.Leaving
	assert.Nil(t, p.chooseFor(1, 8))
}

// outcome is what brute force knows of a set.
type outcome struct {
	enough     bool
	tier       victims.Tier
	size, work int
}

func (a outcome) compare(b outcome) int {
	return cmp.Or(cmp.Compare(a.tier, b.tier), a.size-b.size, a.work-b.work)
}

func (p *problem) outcomeOf(chosen []*victims.Candidate) outcome {
	o, excess := outcome{tier: victims.Leaving}, slices.Clone(p.Excess)
	p.Capacity.Try(func() {
		for _, c := range p.Candidates {
			goesWithGang := slices.ContainsFunc(chosen, func(w *victims.Candidate) bool { return w != c && w.Gang == c.Gang && w.Rank == victims.WholeGang })
			if !goesWithGang && !slices.Contains(chosen, c) && c.Tier != victims.Leaving {
				continue
			}
			p.Capacity.Release(c.Members)
			if c.SameQueue {
				fit.AddAmounts(excess, c.Members, -1)
			}
			if !goesWithGang && c.Tier != victims.Leaving {
				o.tier = max(o.tier, c.Tier)
				o.size += int(c.Size*p.pool.Total()[1] + 0.5)
				o.work += int(c.Work*p.pool.Total()[1] + 0.5)
			}
		}
		o.enough = p.Capacity.Fits(p.Request) && slices.Max(excess) <= 0
	})
	return o
}

func (p *problem) bruteForce() (best outcome) {
	for bits := range 1 << len(p.Candidates) {
		var chosen []*victims.Candidate
		for i, c := range p.Candidates {
			if bits>>i&1 == 1 {
				chosen = append(chosen, c)
			}
		}
		if o := p.outcomeOf(chosen); o.enough && (!best.enough || o.compare(best) < 0) {
			best = o
		}
	}
	return best
}

// check returns the chosen set's outcome and the best one. Both are zero if nobody should be preempted.
func (p *problem) check(t *testing.T) (got, best outcome) {
	chosen, best := victims.Choose(p.Problem), p.bruteForce()
	if !best.enough || best.tier == victims.Leaving {
		require.Nil(t, chosen)
		return outcome{}, outcome{}
	}
	got = p.outcomeOf(chosen)
	require.True(t, got.enough)
	require.Equal(t, best.tier, got.tier)
	for i, c := range chosen {
		without := p.outcomeOf(slices.Delete(slices.Clone(chosen), i, i+1))
		require.False(t, without.enough && without != got, "gang %d, rank %d is needless", c.Gang, c.Rank)
	}
	return got, best
}

func TestEqualVictimsLoseTheLeastWork(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 3))
			shift := random.IntN(3)
			gpus, nodes := int64(2<<shift), 3<<shift/(1+shift/2)
			p := newProblemOf(nodes, 1+random.IntN(3))
			for i := range nodes * 8 / int(gpus) {
				if len(p.Candidates) < 9 && random.IntN(8) > 0 {
					p.gang(gpus, float64(1+random.IntN(100)), i%nodes)
				}
			}
			p.Request, p.Excess = p.request(1+random.IntN(3), 1<<random.IntN(4)), []int64{0, 0}
			got, best := p.check(t)
			require.Equal(t, best, got)
		})
	}
}

// mixedProblem has gangs of all sizes and tiers, with extras, in two queues.
func mixedProblem(random *rand.Rand) *problem {
	p := newProblem()
	free := []int64{8, 8, 8, 8}
	var whole *victims.Candidate
	for tries := 0; tries < 30 && len(p.Candidates) < 8; tries++ {
		gpus, nodes := 1+random.Int64N(8), random.Perm(4)[:1+random.IntN(4)/3]
		if slices.ContainsFunc(nodes, func(node int) bool { return free[node] < gpus }) {
			continue
		}
		for _, node := range nodes {
			free[node] -= gpus
		}
		if whole != nil && whole.Tier != victims.Leaving && random.IntN(3) == 0 {
			p.extra(whole, gpus, nodes[0])
			continue
		}
		whole = p.gang(gpus, float64(1+random.IntN(100)), nodes...)
		whole.Tier = []victims.Tier{victims.Leaving, 0, 0, 0, 0, 0, 1, 1}[random.IntN(8)]
		whole.SameQueue = random.IntN(2) == 0
		if whole.Tier == victims.Leaving {
			whole.Size, whole.Work = 0, 0
		}
	}
	p.Request, p.Excess = p.request(1+random.IntN(3), 1+random.Int64N(8)), []int64{0, random.Int64N(2) * random.Int64N(12)}
	return p
}

func TestNoVictimIsNeedlessInAnyMix(t *testing.T) {
	const seeds = 1000
	larger := 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			got, best := mixedProblem(rand.New(rand.NewPCG(seed, 4))).check(t)
			if got.size > best.size {
				larger++
			}
		})
	}
	assert.Less(t, larger, seeds/20, "a smaller set may exist, but seldom")
}

// BenchmarkExcess is a preemptor of one rack that is far over its limit, among 8,000 gangs of its queue.
func BenchmarkExcess(b *testing.B) {
	p := newProblemOf(1000, 64)
	for i := range 8000 {
		p.gang(1, float64(i*7919%8000), i/8).SameQueue = true
	}
	p.Excess = []int64{0, 1000}
	for b.Loop() {
		require.Len(b, p.chooseFor(32, 8), 1000)
	}
}
