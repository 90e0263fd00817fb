//go:build e2e

package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

func testQuota(t *testing.T, suite testSuite) {
	proxy := suite.cluster.Proxy(t, "")
	f := suite.newFakeFixture(t, 4).startWith(settings{proxy: proxy})
	f.Kubectl("create", "quota", "two", "--hard=pods=2")
	f.awaitOutput("0", "get", "quota", "two", "-o", "jsonpath={.status.used.pods}")

	id := f.muster.Submit(f.jobFile(4, ""))
	assert.Contains(t, f.awaitEnd(id, events.Failed, events.ReasonStartFailed).Message, "exceeded quota")
	assert.Empty(t, proxy.BoundPods())
	f.assertNothingLive(id)
}

func testMissingNamespace(t *testing.T, suite testSuite) {
	proxy := suite.cluster.Proxy(t, "")
	f := suite.newFakeFixture(t, 2)
	f.startWith(settings{proxy: proxy, namespaces: []string{f.Name, "absent"}})
	id := f.muster.Submit(f.armadaPair(armadaJob{namespace: f.Name}, armadaJob{namespace: "absent"}))
	assert.Contains(t, f.awaitEnd(id, events.Failed, events.ReasonStartFailed).Message, `"absent" not found`)
	assert.Empty(t, proxy.BoundPods())
	f.assertNothingLive(id)
}

// refuseBindings makes admission refuse every Binding to the node.
func (f *fixture) refuseBindings(node string) {
	f.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]
  validations: [{expression: "object.target.name != '%[2]s'", message: that node is spoken for}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, f.Name, node))
	f.eventually(func(c assert.TestingT) {
		probe := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Target: corev1.ObjectReference{Name: node}}
		err := f.Cluster.Core.Post().Namespace(f.Name).Resource("pods").Name("probe").SubResource("binding").Body(probe).Do(f.t.Context()).Error()
		assert.ErrorContains(c, err, "that node is spoken for", "the policy is not in force yet")
	})
}

func testRefusedBinding(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	f.refuseBindings(f.node(2))
	id := f.muster.Submit(f.jobFile(3, "onMemberFailure: continue"))
	assert.Contains(t, f.awaitEnd(id, events.Failed, events.ReasonStartFailed).Message, "that node is spoken for")
	f.assertNothingLive(id)
	f.awaitNothingBooked()
}

func testArmadaObjects(t *testing.T, suite testSuite) {
	proxy := suite.cluster.Proxy(t, "")
	f := suite.newFakeFixture(t, 2).startWith(settings{proxy: proxy, kubernetes: "ingress: {className: edge, hostnameSuffix: example.test}"})
	id := f.muster.Submit(f.armadaPair(
		armadaJob{namespace: f.Name, fields: `labels: {mine: "job-{JobId}"}, services: [{type: Headless, ports: [9000]}]`},
		armadaJob{namespace: f.Name, fields: `ingress: [{ports: [8080], tlsEnabled: true, annotations: {note: kept}}]`},
	))
	f.eventLog.Await(id, events.Running)
	members := f.muster.Get(id).Members
	first, second := f.Pod("armada-"+members[0].JobID+"-0"), f.Pod("armada-"+members[1].JobID+"-0")

	writes, creation := proxy.Writes(), "POST /api/v1/namespaces/"+f.Name+"/pods"
	firstBinding := slices.IndexFunc(writes, func(w string) bool { return strings.HasSuffix(w, "/binding") })
	require.Positive(t, firstBinding)
	assert.NotContains(t, writes[firstBinding:], creation, "every Pod is created before any is bound")

	assert.Subset(t, first.Labels, map[string]string{
		"armada_job_id": members[0].JobID, "armada_queue_id": f.Name, "muster.dev/gang": id, "mine": "job-" + members[0].JobID,
	})
	assert.NotEmpty(t, first.Labels["armada_job_run_id"])
	assert.Equal(t, corev1.RestartPolicyNever, first.Spec.RestartPolicy)
	assert.Subset(t, second.Spec.Containers[0].Env, []corev1.EnvVar{
		{Name: "ARMADA_JOB_ID", Value: members[1].JobID}, {Name: "ARMADA_QUEUE", Value: f.Name}, {Name: "ARMADA_JOB_SET_ID", Value: "set"},
		{Name: "ARMADA_GANG_ID", Value: "pair"}, {Name: "ARMADA_GANG_CARDINALITY", Value: "2"}, {Name: "MUSTER_RANK", Value: "1"},
	})

	service := f.serviceOf(first.Name+"-service-0", first, second)
	assert.Equal(t, corev1.ClusterIPNone, service.Spec.ClusterIP)
	assert.EqualValues(t, 9000, service.Spec.Ports[0].Port)

	ingresses := testbed.Decode[networkingv1.IngressList](t, f.Kubectl("get", "ingress", "-l", gangSelector(id), "-o", "json")).Items
	require.Len(t, ingresses, 1)
	ingress := ingresses[0]
	assert.Equal(t, second.Name+"-ingress-0", ingress.Name)
	assert.Equal(t, "kept", ingress.Annotations["note"])
	assert.Equal(t, new("edge"), ingress.Spec.IngressClassName)
	assert.Len(t, ingress.Spec.TLS, 1)
	require.Len(t, ingress.Spec.Rules, 1)
	assert.Regexp(t, second.Name+`.*\.example\.test$`, ingress.Spec.Rules[0].Host)
	backend := ingress.Spec.Rules[0].HTTP.Paths[0].Backend.Service
	assert.EqualValues(t, 8080, backend.Port.Number)
	f.serviceOf(backend.Name, second, first)

	f.nodes.Exit(0, second.Name)
	f.awaitOutput("", "get", "ingress", "-o", "name")
	f.awaitOutput("", "get", "service", backend.Name, "--ignore-not-found")
	f.serviceOf(service.Name, first, second)
	f.nodes.Exit(0, first.Name)
	f.eventLog.Await(id, events.Succeeded)
	f.assertNothingLive(id)
	assert.Len(t, f.Pods(gangSelector(id)).Names(), 2, "finished Pods stay")
}

// serviceOf gets a Service, and asserts that it selects pod and does not select other.
func (f *fixture) serviceOf(name string, pod, other corev1.Pod) corev1.Service {
	f.t.Helper()
	service := testbed.Decode[corev1.Service](f.t, f.Kubectl("get", "service", name, "-o", "json"))
	selector := labels.SelectorFromSet(service.Spec.Selector)
	assert.True(f.t, selector.Matches(labels.Set(pod.Labels)), "%s selects %s", name, pod.Name)
	assert.False(f.t, selector.Matches(labels.Set(other.Labels)), "%s selects %s", name, other.Name)
	return service
}

func testKeepFinishedPods(t *testing.T, suite testSuite) {
	const keep = 4 * time.Second
	f := suite.newFakeFixture(t, 2).startWith(settings{kubernetes: "keepFinishedPods: " + keep.String()})
	id := f.muster.Submit(f.jobFile(2, ""))
	pods := f.awaitSelected(gangSelector(id), 2, 0)
	ended := time.Now().Truncate(time.Second) // The times in a Pod's status are whole seconds.
	f.nodes.Exit(0, pods.Names()...)
	f.eventLog.Await(id, events.Succeeded)
	f.eventually(func(c assert.TestingT) { assert.Empty(c, f.Pods("").Names()) })
	assert.GreaterOrEqual(t, time.Since(ended), keep)
}

// The two clusters are the halves of one cluster. Each is behind a proxy that hides the other half.
func testTwoClusters(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	sites := []string{"east", "west"}
	var clusters []string
	var proxies []*testbed.Proxy
	var jobs []armadaJob
	for _, site := range sites {
		f.nodes.Add(1, func(n *corev1.Node) { n.Labels["site"] = site })
		proxy := suite.cluster.Proxy(t, "site="+site)
		proxies = append(proxies, proxy)
		clusters = append(clusters, fmt.Sprintf("{name: %s, kubernetes: {kubeconfig: %q, namespaces: [%s]}}", site, proxy.Kubeconfig, f.Name))
		jobs = append(jobs, armadaJob{namespace: f.Name, fields: "labels: {site: " + site + "}", nodeSelector: "site: " + site, podFields: "priorityClassName: low"})
	}
	f.startWith(settings{clusters: "[" + strings.Join(clusters, ", ") + "]"})
	victim := f.muster.Submit(f.armadaPair(jobs[0], jobs[1]))
	f.eventLog.Await(victim, events.Running)
	var pods []string
	for rank, m := range f.muster.Get(victim).Members {
		pods = append(pods, "armada-"+m.JobID+"-0")
		assert.Equal(t, sites[rank], m.Cluster)
		assert.Equal(t, pods[rank:], proxies[rank].BoundPods())
	}

	urgent := f.muster.Submit(fmt.Sprintf(`{namespace: %s, priorityClass: high, labels: {site: east},
		roles: [{image: busybox, resources: {cpu: 4}, nodeSelector: {site: east}}]}`, f.Name))
	assert.Equal(t, urgent, f.awaitEnd(victim, events.Failed, events.ReasonPreempted).PreemptedBy)
	f.assertNothingLive(victim)
	for rank, proxy := range proxies {
		assert.Contains(t, proxy.Writes(), "DELETE /api/v1/namespaces/"+f.Name+"/pods/"+pods[rank])
	}
	f.eventLog.Await(urgent, events.Running)
}
