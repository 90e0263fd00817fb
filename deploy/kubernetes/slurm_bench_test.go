//go:build e2e

package kubernetes

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

var (
	pending = flag.Int("pending", 200, "how many gangs wait in Slurm during BenchmarkGrant")
	grants  = flag.Int("grants", 20, "how many grants BenchmarkGrant times")
)

// Slurm grants allocations once a second. If Muster polled at the same interval, every grant would come at the same point between polls.
const pollInterval = 930 * time.Millisecond

// BenchmarkGrant times gangs of four, from the grant in slurmctld's log until a watch sees the last Binding.
// Other gangs are pending the whole time.
func BenchmarkGrant(b *testing.B) {
	require.Equal(b, 1, b.N, "pass -benchtime=1x")
	suite := newSlurmSuite(b, 0)
	run := func(args ...string) { suite.slurm.Command(args...).Run(b) }
	ns := suite.cluster.Namespace(b, "bench")
	nodes := ns.UseFakeNodes()
	full, timed := block(1), block(2)
	for _, host := range append(full.hosts(), timed.hosts()...) {
		nodes.Add(1, func(n *corev1.Node) { n.Labels[hostLabel] = host })
	}
	token := filepath.Join(b.TempDir(), "token")
	require.NoError(b, os.WriteFile(token, []byte(suite.slurm.Token(b, time.Hour)), 0o600))
	muster := testbed.Install(b, suite.program, fmt.Sprintf("clusters: [{name: test, pool: hpc, kubernetes: {kubeconfig: %q}}]\n%s", suite.cluster.MusterKubeconfig(b),
		slurmPool(suite.slurm.URL, token, fmt.Sprintf("nodeLabel: %s, pollInterval: %s", hostLabel, pollInterval))))
	muster.Serve("all")
	awaitJobs := func(in block, count int) {
		testbed.Eventually(b, func(c assert.TestingT) {
			assert.Len(c, suite.slurm.JobIDs(b, "muster-", "--partition="+in.partition()), count)
		})
	}

	run("sbatch", "--output=/dev/null", "--wrap=exec sleep 3600", "--exclusive", "--nodes=4", "--partition="+full.partition())
	var waiting []any
	for i := range *pending {
		waiting = append(waiting, job(fmt.Sprint("waiting", i), 2, forSlurm, inPartition(full.partition())))
	}
	ns.Apply(waiting...)
	awaitJobs(full, *pending)

	bindings := watchBindings(b, ns)
	var delays []time.Duration
	for i := range *grants {
		name := fmt.Sprint("timed", i)
		run("scontrol", "update", "partition="+timed.partition(), "state=down")
		ns.Apply(job(name, blockSize, forSlurm, inPartition(timed.partition())))
		muster.AwaitReason(ns.Name+"/"+name, events.SlurmReason("PartitionDown"))
		run("scontrol", "update", "partition="+timed.partition(), "state=up")

		var last binding
		for range blockSize {
			select {
			case last = <-bindings:
			case <-time.After(time.Minute):
				require.FailNow(b, "a granted gang is not bound", name)
			}
		}
		delays = append(delays, last.at.Sub(suite.slurm.AllocatedAt(b, last.job)))
		ns.Kubectl("delete", "job", name)
		awaitJobs(timed, 0)
	}

	b.Log("from grant to bound:", delays)
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	for unit, d := range map[string]time.Duration{"p50-ms": delays[len(delays)/2], "max-ms": delays[len(delays)-1], "poll-ms": pollInterval} {
		b.ReportMetric(float64(d.Milliseconds()), unit)
	}
}

type binding struct {
	job string
	at  time.Time
}

func watchBindings(b *testing.B, ns *testbed.Namespace) <-chan binding {
	bindings := make(chan binding, *grants*blockSize)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(ns.Cluster.Core, "pods", ns.Name, fields.OneTermNotEqualSelector("spec.nodeName", "")),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(pod any) {
			bindings <- binding{pod.(*corev1.Pod).Annotations[sunk+"slurm-job-id"], time.Now()}
		}},
	})
	go informer.RunWithContext(b.Context())
	require.True(b, cache.WaitForCacheSync(b.Context().Done(), informer.HasSynced))
	return bindings
}
