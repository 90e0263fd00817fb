//go:build e2e

package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// testSuite is the cluster and the muster binary that the subtests of one test share.
type testSuite struct {
	cluster *testbed.Cluster
	program string
}

type testFunc func(*testing.T, testSuite)

func (suite testSuite) runSerial(t *testing.T, name string, run testFunc) {
	t.Run(name, func(t *testing.T) { run(t, suite) })
}

func (suite testSuite) runParallel(t *testing.T, tests map[string]testFunc) {
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tests[name](t, suite)
		})
	}
}

// fixture is what one subtest has to itself: a namespace, any fake nodes, and a Muster that works
// only in that namespace. The subtest's queue has the same name as the namespace.
type fixture struct {
	*testbed.Namespace
	t        *testing.T
	program  string
	nodes    *testbed.FakeNodes
	muster   *testbed.Muster
	eventLog *testbed.EventLog
	// kill kills the process that start or startWith started.
	kill func()
}

var fixtureCount atomic.Int32

// newFixture returns a fixture that uses the real nodes. If namespace is empty, a new name is chosen.
func (suite testSuite) newFixture(t *testing.T, namespace string) *fixture {
	namespace = cmp.Or(namespace, fmt.Sprint("test", fixtureCount.Add(1)))
	return &fixture{Namespace: suite.cluster.Namespace(t, namespace), t: t, program: suite.program}
}

// newFakeFixture returns a fixture with fake nodes, each of which has room for one member.
func (suite testSuite) newFakeFixture(t *testing.T, nodes int) *fixture {
	return suite.newFixture(t, "").withNodes(nodes)
}

func (f *fixture) withNodes(count int) *fixture {
	f.nodes = f.UseFakeNodes()
	f.nodes.Add(count)
	return f
}

func (f *fixture) node(i int) string { return fmt.Sprint(f.Name, "-", i) }

// settings are a fixture's changes to Muster's configuration.
type settings struct {
	// top has lines for the top level of the file, and kubernetes has fields for the cluster's kubernetes section.
	top, kubernetes string
	// pool is the pool that the cluster belongs to.
	pool string
	// clusters, if set, replaces the whole list of clusters.
	clusters string
	// namespaces, if not nil, replaces the fixture's own namespace as the list in which Muster works.
	namespaces []string
	proxy      *testbed.Proxy
	services   []string
}

func (f *fixture) start() *fixture { return f.startWith(settings{}) }

func (f *fixture) startWith(o settings) *fixture {
	f.t.Helper()
	kubeconfig := f.Cluster.MusterKubeconfig(f.t)
	if o.proxy != nil {
		kubeconfig = o.proxy.Kubeconfig
	}
	if o.namespaces == nil {
		o.namespaces = []string{f.Name}
	}
	if o.services == nil {
		o.services = []string{"all"}
	}
	if f.nodes != nil && o.pool == "" {
		// Muster sees every subtest's fake nodes. The engine keeps equally good nodes in order only within a domain of
		// up to 64, so without a domain of their own, which of a subtest's nodes it picks would depend on the other subtests.
		o.top += fmt.Sprintf("\npools: [{name: default, topology: [%s]}]", testbed.OwnerLabel)
	}
	cluster := fmt.Sprintf("[{name: test, pool: %q, kubernetes: {kubeconfig: %q, namespaces: [%s], %s}}]",
		cmp.Or(o.pool, "default"), kubeconfig, strings.Join(o.namespaces, ", "), o.kubernetes)
	f.muster = testbed.Install(f.t, f.program, fmt.Sprintf(`
priorityClasses: [{name: low, value: 100, preemptible: true}, {name: high, value: 10000}]
clusters: %s
%s`, cmp.Or(o.clusters, cluster), o.top))
	f.kill = f.muster.Serve(o.services...)
	f.eventLog = f.muster.FollowEvents()
	return f
}

func (f *fixture) eventually(check func(c assert.TestingT)) {
	f.t.Helper()
	testbed.Eventually(f.t, check)
}

// gang returns the QUEUE/NAME by which commands know a workload's gang.
func (f *fixture) gang(workload string) string { return f.Name + "/" + workload }

func (f *fixture) pods(workload string) testbed.Pods { return f.Pods(workloadLabel + "=" + workload) }

// awaitPods waits until a workload has exactly these numbers of running and unbound Pods. It returns the running Pods.
func (f *fixture) awaitPods(workload string, running, unbound int) testbed.Pods {
	f.t.Helper()
	return f.awaitSelected(workloadLabel+"="+workload, running, unbound)
}

func (f *fixture) awaitSelected(selector string, running, unbound int) (pods testbed.Pods) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		pods = f.Pods(selector).Live()
		assert.Len(c, pods.Running().Names(), running, "running Pods")
		assert.Len(c, pods.Unbound().Names(), unbound, "unbound Pods")
	})
	return pods.Running()
}

// awaitRunning waits until a workload's Pods all run, and Muster has seen that.
func (f *fixture) awaitRunning(workload string, size int) (id string, pods testbed.Pods) {
	f.t.Helper()
	pods = f.awaitPods(workload, size, 0)
	return f.eventLog.Await(f.gang(workload), events.Running).Subject, pods
}

// awaitUnbound waits until a workload's gang waits for the reason, and then asserts that
// none of its Pods is bound. It returns the reason's message.
func (f *fixture) awaitUnbound(workload string, reason events.Reason) string {
	f.t.Helper()
	message := f.muster.AwaitReason(f.gang(workload), reason)
	assert.Empty(f.t, f.pods(workload).Bound().Live().Names(), "bound Pods")
	return message
}

// awaitEvent waits for one of Muster's Kubernetes Events on KIND/NAME.
func (f *fixture) awaitEvent(object, reason, message string) {
	f.t.Helper()
	pattern := "(?m)^" + regexp.QuoteMeta(object+" "+reason+": ") + ".*" + regexp.QuoteMeta(message)
	f.eventually(func(c assert.TestingT) { assert.Regexp(c, pattern, f.Events("muster")) })
}

// awaitOutput waits until kubectl prints exactly the wanted text.
func (f *fixture) awaitOutput(want string, args ...string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) { assert.Equal(c, want, f.Kubectl(args...)) })
}

// awaitEnd waits for a gang's final event, which must be of this kind and reason.
func (f *fixture) awaitEnd(gang string, kind events.Kind, reason events.Reason) *events.Gang {
	f.t.Helper()
	end := f.eventLog.Await(gang, kind).Gang
	assert.Equal(f.t, reason, end.Reason, end.Message)
	return end
}

// awaitNothingBooked waits until Muster charges no queue for anything.
func (f *fixture) awaitNothingBooked() {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		for _, queue := range testbed.Decode[query.Page[query.Queue]](f.t, f.muster.Command("queues", "-o", "json").Run(f.t)).Items {
			assert.Zero(c, queue.Running, "gangs that hold room")
			assert.Zero(c, queue.Share, "the queue's share")
		}
	})
}

// assertNothingLive does not wait, since a gang's final event follows its last member's end.
func (f *fixture) assertNothingLive(id string) {
	f.t.Helper()
	assert.Empty(f.t, f.Pods(gangSelector(id)).Live().Names(), "live Pods")
	f.eventually(func(c assert.TestingT) { assert.Empty(c, f.Services(gangSelector(id)), "Services") })
}

// gangOf returns the id of the gang that the Pods were bound for, or "" unless that is the same for all.
func gangOf(pods testbed.Pods) string {
	ids := sets.New[string]()
	for _, pod := range pods {
		ids.Insert(pod.Annotations["muster.dev/gang"])
	}
	if len(ids) != 1 {
		return ""
	}
	return ids.UnsortedList()[0]
}

// gangSelector is the label selector for the objects that Muster made for a submitted gang.
func gangSelector(id string) string { return "muster.dev/gang=" + id }
