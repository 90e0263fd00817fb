package share

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Queues is the queues of one pool. It is not safe for concurrent use.
type Queues struct {
	settings map[string]model.QueueSettings
	byName   map[string]*Queue
	// all is sorted by name.
	all []*Queue

	resources []string
	// total is 0 for a resource that is no part of a share.
	total    []float64
	occupied []int64

	// head is the queue of the head of the line, or nil. See ProtectHead.
	head          *Queue
	headProtected bool

	revision         int
	settingsRevision int
	// fairAt is the revision for which the queues' fair costs and fairCostSum were worked out.
	fairAt      int
	fairCostSum float64
}

// NewQueues returns the queues of a pool that has no resources yet.
func NewQueues(settings map[string]model.QueueSettings) *Queues {
	return &Queues{settings: settings, byName: map[string]*Queue{}}
}

// Get returns a queue. One that has no settings has a weight of 1 and no limits.
func (qs *Queues) Get(name string) *Queue {
	if q := qs.byName[name]; q != nil {
		return q
	}
	q := &Queue{queues: qs, name: name}
	qs.byName[name] = q
	i, _ := slices.BinarySearchFunc(qs.all, name, func(q *Queue, name string) int { return cmp.Compare(q.name, name) })
	qs.all = slices.Insert(qs.all, i, q)
	qs.update(q.reset, q)
	return q
}

// update is the only way in which anything changes that a cost or a fair share depends on.
// It works out again the costs of the affected queues.
func (qs *Queues) update(change func(), affected ...*Queue) {
	change()
	for _, q := range affected {
		q.cost = qs.dominantShare(q.held) / q.weight
		q.highestCost = max(q.highestCost, q.cost)
		q.lowestCost = min(q.lowestCost, q.cost)
	}
	qs.revision++
}

// SetSettings changes weights and limits. What the queues hold and want stays as it is.
func (qs *Queues) SetSettings(settings map[string]model.QueueSettings) {
	qs.settingsRevision++
	qs.update(func() {
		qs.settings = settings
		for _, q := range qs.all {
			q.readSettings()
		}
	}, qs.all...)
	qs.resetExtremes() // costs under the old weights say nothing about the new order
}

// SettingsRevision rises with each call of [Queues.SetSettings].
func (qs *Queues) SettingsRevision() int { return qs.settingsRevision }

// SetTotal says how much the pool has. A resource with a total of 0 is no part of any share.
func (qs *Queues) SetTotal(total []float64) {
	if !slices.Equal(total, qs.total) {
		qs.update(func() { copy(qs.total, total) }, qs.all...)
	}
}

// SetOccupied says how much of the total is held by occupants, and so is not there to be shared.
func (qs *Queues) SetOccupied(occupied []int64) {
	if !slices.Equal(occupied, qs.occupied) {
		qs.update(func() { copy(qs.occupied, occupied) })
	}
}

// Recount changes the list of resources. It sets every amount to zero, and calls addAll to give them again.
// The head stays protected as it was.
func (qs *Queues) Recount(resources []string, addAll func()) {
	before := map[*Queue]Queue{}
	qs.update(func() {
		qs.resources = resources
		qs.total = make([]float64, len(resources))
		qs.occupied = make([]int64, len(resources))
		for _, q := range qs.all {
			before[q] = *q
			q.reset()
		}
	}, qs.all...)
	addAll()
	for q, old := range before {
		q.highestCost = max(q.cost, old.highestCost)
		q.lowestCost = min(q.cost, old.lowestCost)
	}
}

// dominantShare is the largest fraction of any one resource that the amounts make up.
func (qs *Queues) dominantShare(amounts []int64) (share float64) {
	for r, total := range qs.total {
		if total > 0 {
			share = max(share, float64(amounts[r])/total)
		}
	}
	return share
}
