package share

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Queues is the queues of one pool. It is not safe for concurrent use.
type Queues struct {
	settings map[string]model.QueueSettings
	byName   map[string]*Queue
	// all is sorted by name.
	all       []*Queue
	resources []string

	settingsRevision int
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
	q := &Queue{queues: qs, name: name, number: len(qs.all)}
	qs.byName[name] = q
	i, _ := slices.BinarySearchFunc(qs.all, name, func(q *Queue, name string) int { return cmp.Compare(q.name, name) })
	qs.all = slices.Insert(qs.all, i, q)
	q.update(q.reset)
	return q
}

// All lists the queues by name. The caller must not change the result.
func (qs *Queues) All() []*Queue { return qs.all }

// SetSettings changes weights and limits. What the queues hold and want stays as it is.
func (qs *Queues) SetSettings(settings map[string]model.QueueSettings) {
	qs.settingsRevision++
	qs.settings = settings
	for _, q := range qs.all {
		q.update(q.readSettings)
	}
}

// LimitedResources lists, in order, the resources on which any queue has a limit.
func (qs *Queues) LimitedResources() []string {
	limited := sets.New[string]()
	for _, settings := range qs.settings {
		limited = limited.Union(sets.KeySet(settings.Limits))
	}
	return sets.List(limited)
}

// SettingsRevision rises with each call of [Queues.SetSettings].
func (qs *Queues) SettingsRevision() int { return qs.settingsRevision }

// SetResources changes the list of resources, and sets every amount to zero.
func (qs *Queues) SetResources(resources []string) {
	qs.resources = resources
	for _, q := range qs.all {
		q.update(q.reset)
	}
}

// Clone returns the same queues, holding the same, with no gang waiting.
func (qs *Queues) Clone() *Queues {
	clone := &Queues{settings: qs.settings, byName: map[string]*Queue{}, resources: qs.resources, settingsRevision: qs.settingsRevision}
	for _, original := range qs.all {
		q := new(*original)
		q.queues = clone
		q.held = slices.Clone(q.held)
		q.heldByLongRunning = slices.Clone(q.heldByLongRunning)
		q.wanted = make([]float64, len(q.wanted))
		q.waitingGangs = 0
		clone.all = append(clone.all, q)
		clone.byName[q.name] = q
	}
	return clone
}

// Shares is the fraction of the whole pool that each queue holds, and its fair share of that.
// total is 0 for a resource that is no part of a share. What is occupied is not there to be shared.
func (qs *Queues) Shares(total []float64, occupied []int64) map[*Queue]model.QueueShare {
	account, wanted := qs.NewAccount(total), map[*Queue][]float64{}
	for _, q := range qs.all {
		account.Add(q, q.held, 1)
		wanted[q] = q.wanted
	}
	shared := slices.Clone(total)
	for r, amount := range occupied {
		shared[r] -= float64(amount)
	}
	fair, shares := account.Divide(shared, wanted), map[*Queue]model.QueueShare{}
	for _, q := range qs.all {
		shares[q] = model.QueueShare{Held: account.Cost(q) * q.weight, Fair: fair[q] * q.weight}
	}
	return shares
}
