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
	queues.Recount([]string{"gpu"}, func() { queues.SetTotal([]float64{100}) })
	return queues
}

func hold(q *share.Queue, gpus int64) { q.AddHeld([]int64{gpus}, []int64{0}) }

func want(q *share.Queue, gpus float64) { q.AddWaiting([]float64{gpus}, 1) }

func TestMayTake(t *testing.T) {
	// Each queue's fair share is 50. The preemptor's holds 10, and the holder's 90.
	queues := newQueues(nil)
	poor, rich := queues.Get("poor"), queues.Get("rich")
	hold(poor, 10)
	want(poor, 90)
	hold(rich, 90)

	type question struct {
		share.Preemptor
		holder     share.Holder
		queueHolds []int64
	}
	higher := func(q *question) { q.Class++ }
	lower := func(q *question) { q.Class-- }
	notPreemptible := func(q *question) { q.holder.Preemptible = false }
	adopted := func(q *question) { q.holder.Adopted = true }
	onlyExtras := func(q *question) { q.holder.OnlyExtras = true }
	borrowed := func(q *question) { q.holder.Lender = q.ID }
	borrowedFromAnother := func(q *question) { q.holder.Lender = "another" }
	sameQueue := func(q *question) { q.Queue = rich }
	ignoringShares := func(q *question) { q.queueHolds = nil }
	downToShare := func(q *question) { q.queueHolds = []int64{50} }
	tooLarge := func(q *question) { q.Minimum = []float64{41} }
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
		{"its extras, for a share", changes{notPreemptible, onlyExtras}, share.FairShare},

		{"a preemptible workload", changes{adopted}, share.FairShare},
		{"another workload, for a class", changes{adopted, notPreemptible, higher}, share.HigherClass},
		{"another workload, for a share", changes{adopted, notPreemptible}, share.NoCause},
		{"its extras, for a share", changes{adopted, notPreemptible, onlyExtras}, share.NoCause},

		{"a scope of none", changes{never, higher, borrowed}, share.NoCause},
		{"a scope of preemptible work", changes{onlyPreemptible, higher}, share.HigherClass},
		{"that scope spares other workloads", changes{onlyPreemptible, higher, adopted, notPreemptible}, share.NoCause},
	} {
		q := question{
			Preemptor:  share.Preemptor{ID: "p", Queue: poor, Minimum: []float64{40}},
			holder:     share.Holder{Queue: rich, Preemptible: true},
			queueHolds: rich.Held(),
		}
		for _, change := range c.changes {
			change(&q)
		}
		assert.Equal(t, c.want, share.MayTake(q.Preemptor, q.holder, q.queueHolds), c.name)
	}
}

func TestWhatOneQueueDoesNotWantGoesToTheOthers(t *testing.T) {
	queues := newQueues(nil)
	small, b, c := queues.Get("small"), queues.Get("b"), queues.Get("c")
	want(small, 10)
	want(b, 100)
	hold(c, 100)
	assert.InDelta(t, 0.10, small.Share().Fair, 1e-9)
	assert.InDelta(t, 0.45, b.Share().Fair, 1e-9)
	assert.InDelta(t, 1.0, c.Share().Held, 1e-9)

	queues.SetSettings(map[string]model.QueueSettings{"b": {Weight: 2}})
	assert.InDelta(t, 0.60, b.Share().Fair, 1e-9)

	queues.SetOccupied([]int64{30})
	assert.InDelta(t, 0.40, b.Share().Fair, 1e-9)
}

func TestLimits(t *testing.T) {
	q := newQueues(map[string]model.QueueSettings{"q": {Limits: model.Resources{"gpu": 16}}}).Get("q")
	hold(q, 12)
	assert.Equal(t, []int64{4}, q.Headroom())
	assert.True(t, q.WithinLimits(q.Held(), []float64{4}))
	assert.False(t, q.WithinLimits(q.Held(), []float64{5}))
	assert.True(t, q.WithinLimits(nil, []float64{16}))
}

func TestTheOrderOfTheLine(t *testing.T) {
	queues := newQueues(nil)
	poor, rich := queues.Get("poor"), queues.Get("rich")
	hold(rich, 50)
	inOrder := []*share.Gang{
		{ID: "replacement", Queue: rich, Arrival: 9, Joiner: 1, Replacement: true},
		{ID: "higher class", Queue: rich, Arrival: 8, Class: model.PriorityClass{Value: 1}},
		{ID: "lower cost", Queue: poor, Arrival: 7},
		{ID: "lower priority", Queue: rich, Arrival: 6, Priority: -1},
		{ID: "earlier", Queue: rich, Arrival: 1},
		{ID: "later", Queue: rich, Arrival: 2},
	}
	reversed := slices.Clone(inOrder)
	slices.Reverse(reversed)
	assert.Equal(t, inOrder, slices.SortedFunc(slices.Values(reversed), queues.Compare))
}

func TestAProtectedHeadIsNotPassedByAQueueThatMakesRoomForIt(t *testing.T) {
	queues := newQueues(nil)
	head, other := &share.Gang{Queue: queues.Get("a")}, &share.Gang{Queue: queues.Get("b")}
	hold(head.Queue, 30)
	hold(other.Queue, 50)
	queues.SetHead(head.Queue)
	queues.ProtectHead()
	hold(other.Queue, -30)
	assert.Negative(t, queues.Compare(head, other))

	queues.SetHead(nil)
	assert.Positive(t, queues.Compare(head, other))
}
