package share_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// newQueues shares out 100 GPUs.
func newQueues(settings map[string]model.QueueSettings) *share.Queues {
	queues := share.NewQueues(settings)
	queues.SetResources([]string{"gpu"})
	return queues
}

var total = []float64{100}

func hold(q *share.Queue, gpus int64) { q.AddHeld([]int64{gpus}, []int64{0}) }

func want(q *share.Queue, gpus float64) { q.AddWaiting([]float64{gpus}, 1) }

type question struct {
	share.Preemptor
	holder  share.Holder
	contest *share.Contest
}

func TestMayTake(t *testing.T) {
	// Each queue's fair share is 50. The preemptor's holds 10, and the holder's 90.
	queues := newQueues(nil)
	poor, rich := queues.Get("poor"), queues.Get("rich")
	account := queues.NewAccount(total)
	account.Add(poor, []int64{10}, 1)
	account.Add(rich, []int64{90}, 1)
	fair := account.Divide(total, map[*share.Queue][]float64{poor: {90}})

	higher := func(q *question) { q.Class++ }
	lower := func(q *question) { q.Class-- }
	notPreemptible := func(q *question) { q.holder.Preemptible = false }
	adopted := func(q *question) { q.holder.Adopted = true }
	service := func(q *question) { q.holder.LongRunning = true }
	onlyExtras := func(q *question) { q.holder.OnlyExtras = true }
	borrowed := func(q *question) { q.holder.Lender = q.ID }
	borrowedFromAnother := func(q *question) { q.holder.Lender = "another" }
	sameQueue := func(q *question) { q.Queue = rich }
	ignoringShares := func(q *question) { q.contest = nil }
	downToShare := func(q *question) { q.contest.HolderKeeps = []int64{50} }
	tooLarge := func(q *question) { q.contest.PreemptorAdds = []float64{41} }
	extra := func(q *question) { q.Extra = true }
	never := func(q *question) { q.Scope = model.PreemptNone }
	onlyPreemptible := func(q *question) { q.Scope = model.PreemptOnlyPreemptible }

	type changes []func(*question)
	for _, c := range []struct {
		name    string
		changes changes
		want    share.Cause
	}{
		{"a queue over its share", nil, share.FairShare},
		{"a queue that is down to its share", changes{downToShare}, share.NoCause},
		{"a preemptor that would pass its own share", changes{tooLarge}, share.NoCause},
		{"the preemptor's own queue", changes{sameQueue}, share.NoCause},
		{"shares left out", changes{ignoringShares}, share.NoCause},
		{"a lower class never takes for a share", changes{lower}, share.NoCause},

		{"a higher class", changes{higher}, share.HigherClass},
		{"a higher class, whatever the shares", changes{higher, sameQueue, ignoringShares}, share.HigherClass},
		{"a higher class comes before a loan", changes{higher, borrowed}, share.HigherClass},

		{"a loan", changes{borrowed}, share.Loan},
		{"a loan to a higher class", changes{borrowed, lower, ignoringShares}, share.Loan},
		{"another gang's loan", changes{borrowedFromAnother, ignoringShares}, share.NoCause},

		{"a submitted gang that is not preemptible", changes{notPreemptible, higher}, share.NoCause},
		{"its extras, for a class", changes{notPreemptible, onlyExtras, higher}, share.HigherClass},
		{"its extras, for a minimum", changes{notPreemptible, onlyExtras, ignoringShares}, share.Minimum},
		{"its extras, for a minimum in its own queue", changes{notPreemptible, onlyExtras, sameQueue}, share.Minimum},
		{"its extras, for a minimum of a lower class", changes{notPreemptible, onlyExtras, lower}, share.NoCause},
		{"its extras, for another queue's share of extras", changes{notPreemptible, onlyExtras, extra}, share.FairShare},
		{"its extras, for extras beyond a share", changes{notPreemptible, onlyExtras, extra, tooLarge}, share.NoCause},
		{"a minimum, for another queue's share of extras", changes{extra}, share.NoCause},

		{"a preemptible workload", changes{adopted}, share.FairShare},
		{"another workload, for a class", changes{adopted, notPreemptible, higher}, share.HigherClass},
		{"another workload, for a share", changes{adopted, notPreemptible}, share.NoCause},
		{"its extras, for a share", changes{adopted, notPreemptible, onlyExtras, extra}, share.NoCause},
		{"its extras, for a minimum", changes{adopted, notPreemptible, onlyExtras}, share.Minimum},
		{"its extras, for a scope of preemptible work", changes{adopted, notPreemptible, onlyExtras, onlyPreemptible}, share.NoCause},
		{"a service's extras, for a minimum", changes{adopted, notPreemptible, onlyExtras, service}, share.NoCause},

		{"a scope of none", changes{never, higher, borrowed}, share.NoCause},
		{"a scope of preemptible work", changes{onlyPreemptible, higher}, share.HigherClass},
		{"that scope spares other workloads", changes{onlyPreemptible, higher, adopted, notPreemptible}, share.NoCause},
	} {
		q := question{
			Preemptor: share.Preemptor{ID: "p", Queue: poor},
			holder:    share.Holder{Queue: rich, Preemptible: true},
			contest:   &share.Contest{Account: account, Fair: fair, FairWithoutFragments: fair, HolderKeeps: account.Held(rich), PreemptorAdds: []float64{40}},
		}
		for _, change := range c.changes {
			change(&q)
		}
		assert.Equal(t, c.want, share.MayTake(q.Preemptor, q.holder, q.contest), c.name)
	}
}

func TestWhatOneQueueDoesNotWantGoesToTheOthers(t *testing.T) {
	queues := newQueues(nil)
	small, b, c := queues.Get("small"), queues.Get("b"), queues.Get("c")
	want(small, 10)
	want(b, 100)
	hold(c, 100)
	shares := queues.Shares(total, nil)
	assert.InDelta(t, 0.10, shares[small].Fair, 1e-9)
	assert.InDelta(t, 0.45, shares[b].Fair, 1e-9)
	assert.InDelta(t, 1.0, shares[c].Held, 1e-9)

	queues.SetSettings(map[string]model.QueueSettings{"b": {Weight: 2}})
	assert.InDelta(t, 0.60, queues.Shares(total, nil)[b].Fair, 1e-9)
	assert.InDelta(t, 0.40, queues.Shares(total, []int64{30})[b].Fair, 1e-9)
}

func TestLimits(t *testing.T) {
	q := newQueues(map[string]model.QueueSettings{"q": {Limits: model.Resources{"gpu": 16}}}).Get("q")
	hold(q, 12)
	assert.Equal(t, []int64{4}, q.Headroom())
	assert.True(t, q.WithinLimits(q.Held(), []float64{4}))
	assert.False(t, q.WithinLimits(q.Held(), []float64{5}))
	assert.True(t, q.WithinLimits(nil, []float64{16}))
	assert.Nil(t, q.Excess([]float64{4}))
	assert.Equal(t, []int64{3}, q.Excess([]float64{7}))
}

func TestTheOrderInAQueue(t *testing.T) {
	inOrder := []*share.Gang{
		{ID: "replacement", Arrival: 9, LateArrival: 1, Replacement: true},
		{ID: "higher class", Arrival: 8, Class: model.PriorityClass{Value: 1}},
		{ID: "lower priority", Arrival: 6, Priority: -1},
		{ID: "earlier", Arrival: 1},
		{ID: "a joiner that appeared next", Arrival: 1, LateArrival: 2},
		{ID: "later", Arrival: 2},
		{ID: "an extra", Arrival: 1, LateArrival: 3, GivesWay: true},
		{ID: "lower class", Class: model.PriorityClass{Value: -1}},
	}
	reversed := slices.Clone(inOrder)
	slices.Reverse(reversed)
	assert.Equal(t, inOrder, slices.SortedFunc(slices.Values(reversed), share.CompareInQueue))
}

func TestACostIsTheLargestFractionOfWhatIsContendedForOverTheWeight(t *testing.T) {
	queues := share.NewQueues(map[string]model.QueueSettings{"q": {Weight: 2}})
	queues.SetResources([]string{"cpu", "memory", "gpu"})
	q, account := queues.Get("q"), queues.NewAccount([]float64{100, 100, 0})
	account.Add(q, []int64{10, 30, 8}, 1)
	assert.InDelta(t, 0.15, account.Cost(q), 1e-9)
}
