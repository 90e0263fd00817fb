package advise

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	prommodel "github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func TestAWorkloadThatMayBeAnothersIsNoTenants(t *testing.T) {
	o := newOwnerIndex([]config.Queue{{Name: "ml", Namespaces: []string{"ml", "both"}}, {Name: "web", Namespaces: []string{"both"}}})
	for queue, pod := range map[string]string{"ml": "a", "web": "b"} {
		o.add(gang.Record{Spec: model.Spec{Queue: queue, Workload: &events.Workload{Namespace: "both"}}, Run: gang.Run{Members: []gang.Member{{Pod: gang.Pod{Name: pod}}}}})
	}
	assert.Equal(t, "ml", o.queueOf("ml", []string{"b"}))
	assert.Equal(t, "web", o.queueOf("both", []string{"old", "b"}))
	assert.Equal(t, events.SharedQueue, o.queueOf("both", []string{"a", "b", "a"}))
	assert.Equal(t, events.SharedQueue, o.queueOf("both", []string{"old"}))
	assert.Equal(t, events.SharedQueue, o.queueOf("kube-system", []string{"a"}))
	assert.True(t, o.queuesThatUse("both").HasAll("ml", "web"))
	assert.False(t, o.queuesThatUse("ml").Has("web"))
}

func TestANamespaceIsItsNamesakesUnlessAnotherHasAClaim(t *testing.T) {
	o := newOwnerIndex(nil)
	o.add(gang.Record{Spec: model.Spec{Queue: "ml"}, Roles: []model.Role{{Namespace: "ml"}, {Namespace: "default"}}})
	assert.Equal(t, "ml", o.queueOf("ml", []string{"p"}))
	assert.Equal(t, events.SharedQueue, o.queueOf("default", []string{"p"}))
	assert.Equal(t, events.SharedQueue, o.queueOf("ml", []string{"armada-01jc8z3v5tyf1a8e3gsp6m0004-0"}), "its record has expired")
	assert.Equal(t, events.SharedQueue, o.queueOf("a.*", []string{"p"}))

	o = newOwnerIndex([]config.Queue{{Name: "ml"}, {Name: "web"}, {Name: "ops", Namespaces: []string{"web"}}})
	assert.Equal(t, "ml", o.queueOf("ml", []string{"p"}))
	assert.Equal(t, "ml", o.queueOf("ml", []string{"armada-01jc8z3v5tyf1a8e3gsp6m0004-0"}), "no other queue may submit there")
	for _, namespace := range []string{"web", "ops", "default", "kube-system"} {
		assert.Equal(t, events.SharedQueue, o.queueOf(namespace, []string{"p"}), namespace)
	}
}

func TestASubmittedPodIsOfItsRole(t *testing.T) {
	o := newOwnerIndex(nil)
	id := ids.Gang(ids.Submission(time.Now(), 1), 0)
	o.add(gang.Record{
		ID: id, Spec: model.Spec{Queue: "ml", Name: "llama"}, Attempt: 2,
		Roles: []model.Role{{Name: "worker", Namespace: "n", Count: 2, Min: 1}, {Name: "driver", Namespace: "n", Count: 1, Min: 1}},
		Run:   gang.Run{Members: []gang.Member{{}, {Slot: gang.Slot{Role: 1}}}},
	})
	pod := "armada-" + ids.Job(id, 1)
	m, _ := o.submittedOwner("n", pod+"-1")
	assert.Equal(t, podOwner{events.Owner{Queue: "ml", Namespace: "n", Kind: "Gang", Workload: "llama"}, "driver"}, m)
	m, _ = o.submittedOwner("n", pod+"-0")
	assert.Equal(t, podOwner{Owner: events.Owner{Queue: "ml", Namespace: "n", Kind: "Pod", Workload: pod + "-0"}}, m, "an extra may have had that rank")
	_, ok := o.submittedOwner("elsewhere", pod+"-1")
	assert.False(t, ok)
}

func TestReadingsOutliveTheirAskersAndAreBounded(t *testing.T) {
	var reads atomic.Int64
	release := make(chan struct{})
	settings := config.Advise{Window: prommodel.Duration(time.Hour), Interval: prommodel.Duration(time.Hour)}
	cache := newResultCache(t.Context(), settings, func(_ context.Context, window time.Duration) (m prometheusResult, _ error) {
		reads.Add(1)
		<-release
		m.Window = window
		return m, nil
	})
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	const day = 24 * time.Hour
	for n := range time.Duration(10) {
		_, err := cache.get(cancelled, (n+1)*day)
		require.ErrorIs(t, err, query.ErrUnavailable)
	}
	close(release)
	for n := range time.Duration(10) {
		m, err := cache.get(t.Context(), (n+1)*day)
		require.NoError(t, err)
		require.Equal(t, (n+1)*day, m.Window)
	}
	assert.EqualValues(t, 10, reads.Load(), "the first was kept, and none began beside it")
	assert.Len(t, cache.others, maxOtherWindows)
}
