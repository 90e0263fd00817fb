//go:build e2e

package kubernetes

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/deploy/testbed"
)

const gangSize = 20

var gangs = flag.Int("gangs", 250, "how many gangs of 20 BenchmarkBind binds, on 4 nodes for each")

// BenchmarkBind binds the same waiting Pods with kube-scheduler, with bare API calls, and with Muster,
// each on a new cluster. The overall rate counts the time from the scheduler's start to its last Binding.
// The steady rate counts the time from its first Binding to its last.
func BenchmarkBind(b *testing.B) {
	program := testbed.BuildMuster(b)
	var baseline rates
	b.Run("kube-scheduler", func(b *testing.B) {
		baseline = measure(b, corev1.DefaultSchedulerName, func(c *testbed.Cluster) { c.Start(b, "scheduler") })
	})
	b.Run("bare", func(b *testing.B) {
		measure(b, "nobody", func(c *testbed.Cluster) { bindDirectly(b, c) })
	})
	b.Run("muster", func(b *testing.B) {
		ours := measure(b, "muster", func(c *testbed.Cluster) {
			// Like kube-scheduler here, Muster runs as an administrator, whom the API server never throttles.
			testbed.Install(b, program, fmt.Sprintf("clusters: [{name: test, kubernetes: {kubeconfig: %q}}]", c.AdminKubeconfig())).Serve("all")
		})
		if baseline.overall > 0 {
			b.ReportMetric(ours.overall/baseline.overall, "ratio")
			b.ReportMetric(ours.steady/baseline.steady, "steady-ratio")
		}
	})
}

// bindDirectly makes the Binding calls and nothing else. No scheduler could be faster.
func bindDirectly(b *testing.B, c *testbed.Cluster) {
	var calls errgroup.Group
	calls.SetLimit(16)
	for n := range *gangs * gangSize {
		binding := &corev1.Binding{Target: corev1.ObjectReference{Kind: "Node", Name: fmt.Sprint("node", n%(4**gangs))}}
		binding.Name = fmt.Sprint("gang", n/gangSize, "-", n%gangSize)
		calls.Go(func() error {
			return c.Core.Post().Namespace("default").Resource("pods").Name(binding.Name).SubResource("binding").Body(binding).Do(b.Context()).Error()
		})
	}
	require.NoError(b, calls.Wait())
}

type rates struct{ overall, steady float64 }

func measure(b *testing.B, schedulerName string, start func(*testbed.Cluster)) rates {
	require.Equal(b, 1, b.N, "pass -benchtime=1x")
	c := testbed.StartCluster(b, "SCHEDULER_FLAGS=--kube-api-qps=100000 --kube-api-burst=100000")
	c.InstallAccounts(b)
	createNodesAndPods(b, c, schedulerName)

	ctx, cancel := context.WithTimeout(b.Context(), 5*time.Minute)
	defer cancel()
	var first, last time.Time
	bound, want := 0, *gangs*gangSize
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.Core, "pods", "default", fields.OneTermNotEqualSelector("spec.nodeName", "")),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(any) {
			last = time.Now()
			if bound == 0 {
				first = last
			}
			bound++
			if bound == want {
				cancel()
			}
		}},
	})
	var watching sync.WaitGroup
	watching.Go(func() { informer.RunWithContext(ctx) })
	require.True(b, cache.WaitForCacheSync(ctx.Done(), informer.HasSynced))

	began := time.Now()
	start(c)
	watching.Wait()
	require.Equal(b, want, bound, "bound Pods")
	r := rates{overall: float64(want) / last.Sub(began).Seconds(), steady: float64(want-1) / last.Sub(first).Seconds()}
	b.ReportMetric(float64(last.Sub(began)), "ns/op")
	b.ReportMetric(r.overall, "pods/s")
	b.ReportMetric(r.steady, "steady-pods/s")
	return r
}

// createNodesAndPods creates the nodes and the waiting Pods. The Pods request five eighths of the nodes' CPUs.
func createNodesAndPods(b *testing.B, c *testbed.Cluster, schedulerName string) {
	var calls errgroup.Group
	calls.SetLimit(16)
	var groups []any
	for g := range *gangs {
		group := fmt.Sprint("gang", g)
		groups = append(groups, podGroup(group, fmt.Sprint("minMember: ", gangSize)))
		for i := range 4 {
			calls.Go(func() error {
				return c.Core.Post().Resource("nodes").Body(testbed.FakeNode(fmt.Sprint("node", 4*g+i))).Do(b.Context()).Error()
			})
		}
		for i := range gangSize {
			member := pod(fmt.Sprint(group, "-", i), inGroup(group), cpu("500m"), scheduler(schedulerName))
			calls.Go(func() error {
				return c.Core.Post().Namespace("default").Resource("pods").Body(member).Do(b.Context()).Error()
			})
		}
	}
	require.NoError(b, calls.Wait())
	c.Apply(b, groups...)
}
