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

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// bed is what tests share.
type bed struct {
	cluster *testbed.Cluster
	program string
}

type test func(*testing.T, bed)

func (b bed) alone(t *testing.T, name string, run test) {
	t.Run(name, func(t *testing.T) { run(t, b) })
}

func (b bed) together(t *testing.T, tests map[string]test) {
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tests[name](t, b)
		})
	}
}

// scene is what one test has to itself: a namespace, whose name is also that of
// its queue, its fake nodes if any, and a Muster that works only there.
type scene struct {
	*testbed.Namespace
	t       *testing.T
	program string
	nodes   *testbed.FakeNodes
	muster  *testbed.Muster
	stories *testbed.Stories
	// kill ends the services that start began.
	kill func()
}

var scenes atomic.Int32

// in sets a scene on the real nodes. An empty namespace is a new one.
func (b bed) in(t *testing.T, namespace string) *scene {
	namespace = cmp.Or(namespace, fmt.Sprint("test", scenes.Add(1)))
	return &scene{Namespace: b.cluster.Namespace(t, namespace), t: t, program: b.program}
}

// fake sets a scene with fake nodes, each of which holds one member.
func (b bed) fake(t *testing.T, nodes int) *scene { return b.in(t, "").withNodes(nodes) }

func (s *scene) withNodes(count int) *scene {
	s.nodes = s.UseFakeNodes()
	s.nodes.Add(count)
	return s
}

func (s *scene) node(i int) string { return fmt.Sprint(s.Name, "-", i) }

// settings are a scene's changes to Muster's configuration.
type settings struct {
	// top has lines for the top level, and kubernetes has fields for the cluster's.
	top, kubernetes string
	// pool is the cluster's.
	pool string
	// clusters replaces the list.
	clusters string
	// namespaces replaces the scene's own.
	namespaces []string
	via        *testbed.Proxy
	services   []string
}

func (s *scene) start() *scene { return s.startWith(settings{}) }

func (s *scene) startWith(o settings) *scene {
	s.t.Helper()
	kubeconfig := s.Cluster.Account(s.t)
	if o.via != nil {
		kubeconfig = o.via.Kubeconfig
	}
	if o.namespaces == nil {
		o.namespaces = []string{s.Name}
	}
	if o.services == nil {
		o.services = []string{"all"}
	}
	cluster := fmt.Sprintf("[{name: test, pool: %q, kubernetes: {kubeconfig: %q, namespaces: [%s], %s}}]",
		cmp.Or(o.pool, "default"), kubeconfig, strings.Join(o.namespaces, ", "), o.kubernetes)
	s.muster = testbed.Install(s.t, s.program, fmt.Sprintf(`
priorityClasses: [{name: low, value: 100, preemptible: true}, {name: high, value: 10000}]
clusters: %s
%s`, cmp.Or(o.clusters, cluster), o.top))
	s.kill = s.muster.Serve(o.services...)
	s.stories = s.muster.Follow()
	return s
}

func (s *scene) eventually(check func(c assert.TestingT)) {
	s.t.Helper()
	testbed.Eventually(s.t, check)
}

// gang is how commands name a workload's.
func (s *scene) gang(workload string) string { return s.Name + "/" + workload }

func (s *scene) pods(workload string) testbed.Pods { return s.Pods(workloadLabel + "=" + workload) }

// awaitPods waits until just so many of a workload's Pods run, and just so many are unbound.
func (s *scene) awaitPods(workload string, running, unbound int) testbed.Pods {
	s.t.Helper()
	return s.awaitSelected(workloadLabel+"="+workload, running, unbound)
}

func (s *scene) awaitSelected(selector string, running, unbound int) (pods testbed.Pods) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) {
		pods = s.Pods(selector).Live()
		assert.Len(c, pods.Running().Names(), running, "running Pods")
		assert.Len(c, pods.Unbound().Names(), unbound, "unbound Pods")
	})
	return pods.Running()
}

// awaitRunning waits until a workload's Pods all run, and Muster has seen that.
func (s *scene) awaitRunning(workload string, size int) (id string, pods testbed.Pods) {
	s.t.Helper()
	pods = s.awaitPods(workload, size, 0)
	return s.stories.Await(s.gang(workload), events.Running).Subject, pods
}

// awaitUnbound waits until a workload's gang waits for a reason, and then wants
// none of its Pods bound. It returns the reason's message.
func (s *scene) awaitUnbound(workload string, reason events.Reason) string {
	s.t.Helper()
	message := s.muster.AwaitReason(s.gang(workload), reason)
	assert.Empty(s.t, s.pods(workload).Bound().Live().Names(), "bound Pods")
	return message
}

// awaitEvent waits for one of Muster's Kubernetes Events on KIND/NAME.
func (s *scene) awaitEvent(object, reason, message string) {
	s.t.Helper()
	pattern := "(?m)^" + regexp.QuoteMeta(object+" "+reason+": ") + ".*" + regexp.QuoteMeta(message)
	s.eventually(func(c assert.TestingT) { assert.Regexp(c, pattern, s.Events("muster")) })
}

// awaitOutput waits until kubectl prints just this.
func (s *scene) awaitOutput(want string, args ...string) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) { assert.Equal(c, want, s.Kubectl(args...)) })
}

// awaitEnd waits for a gang's final event, which must be of this kind and reason.
func (s *scene) awaitEnd(gang string, kind events.Kind, reason events.Reason) *events.Gang {
	s.t.Helper()
	end := s.stories.Await(gang, kind).Gang
	assert.Equal(s.t, reason, end.Reason, end.Message)
	return end
}

// awaitNothingBooked waits until Muster charges no queue for anything.
func (s *scene) awaitNothingBooked() {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) {
		for _, queue := range testbed.Decode[query.Page[query.Queue]](s.t, s.muster.Command("queues", "-o", "json").Run(s.t)).Items {
			assert.Zero(c, queue.Running, "gangs that hold room")
			assert.Zero(c, queue.Share, "the queue's share")
		}
	})
}

// assertNothingLive does not wait, since a gang's final event follows its last member's end.
func (s *scene) assertNothingLive(id string) {
	s.t.Helper()
	assert.Empty(s.t, s.Pods(ofGang(id)).Live().Names(), "live Pods")
	s.eventually(func(c assert.TestingT) { assert.Empty(c, s.Services(ofGang(id)), "Services") })
}

// ofGang selects what Muster made for a submitted gang.
func ofGang(id string) string { return "muster.dev/gang=" + id }
