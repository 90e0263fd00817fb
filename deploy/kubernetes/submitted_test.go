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

func testQuota(t *testing.T, b bed) {
	proxy := b.cluster.Proxy(t, "")
	s := b.fake(t, 4).startWith(settings{via: proxy})
	s.Kubectl("create", "quota", "two", "--hard=pods=2")
	s.awaitOutput("0", "get", "quota", "two", "-o", "jsonpath={.status.used.pods}")

	id := s.muster.Submit(s.jobFile(4, ""))
	assert.Contains(t, s.awaitEnd(id, events.Failed, events.ReasonStartFailed).Message, "exceeded quota")
	assert.Empty(t, proxy.Bound())
	s.assertNothingLive(id)
}

func testMissingNamespace(t *testing.T, b bed) {
	proxy, s := b.cluster.Proxy(t, ""), b.fake(t, 2)
	s.startWith(settings{via: proxy, namespaces: []string{s.Name, "absent"}})
	id := s.muster.Submit(s.armadaPair(armadaJob{namespace: s.Name}, armadaJob{namespace: "absent"}))
	assert.Contains(t, s.awaitEnd(id, events.Failed, events.ReasonStartFailed).Message, `"absent" not found`)
	assert.Empty(t, proxy.Bound())
	s.assertNothingLive(id)
}

// refuseBindings has admission refuse those to a node.
func (s *scene) refuseBindings(node string) {
	s.Apply(fmt.Sprintf(`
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
spec: {policyName: %[1]s, validationActions: [Deny]}`, s.Name, node))
	s.eventually(func(c assert.TestingT) {
		probe := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Target: corev1.ObjectReference{Name: node}}
		err := s.Cluster.Core.Post().Namespace(s.Name).Resource("pods").Name("probe").SubResource("binding").Body(probe).Do(s.t.Context()).Error()
		assert.ErrorContains(c, err, "that node is spoken for", "the policy is not in force yet")
	})
}

func testRefusedBinding(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	s.refuseBindings(s.node(2))
	id := s.muster.Submit(s.jobFile(3, "onMemberFailure: continue"))
	assert.Contains(t, s.awaitEnd(id, events.Failed, events.ReasonStartFailed).Message, "that node is spoken for")
	s.assertNothingLive(id)
	s.awaitNothingBooked()
}

func testArmadaObjects(t *testing.T, b bed) {
	proxy := b.cluster.Proxy(t, "")
	s := b.fake(t, 2).startWith(settings{via: proxy, kubernetes: "ingress: {className: edge, hostnameSuffix: example.test}"})
	id := s.muster.Submit(s.armadaPair(
		armadaJob{namespace: s.Name, fields: `labels: {mine: "job-{JobId}"}, services: [{type: Headless, ports: [9000]}]`},
		armadaJob{namespace: s.Name, fields: `ingress: [{ports: [8080], tlsEnabled: true, annotations: {note: kept}}]`},
	))
	s.stories.Await(id, events.Running)
	members := s.muster.Get(id).Members
	first, second := s.Pod("armada-"+members[0].JobID+"-0"), s.Pod("armada-"+members[1].JobID+"-0")

	writes, creation := proxy.Writes(), "POST /api/v1/namespaces/"+s.Name+"/pods"
	firstBinding := slices.IndexFunc(writes, func(w string) bool { return strings.HasSuffix(w, "/binding") })
	require.Positive(t, firstBinding)
	assert.NotContains(t, writes[firstBinding:], creation, "every Pod is created before any is bound")

	assert.Subset(t, first.Labels, map[string]string{
		"armada_job_id": members[0].JobID, "armada_queue_id": s.Name, "muster.dev/gang": id, "mine": "job-" + members[0].JobID,
	})
	assert.NotEmpty(t, first.Labels["armada_job_run_id"])
	assert.Equal(t, corev1.RestartPolicyNever, first.Spec.RestartPolicy)
	assert.Subset(t, second.Spec.Containers[0].Env, []corev1.EnvVar{
		{Name: "ARMADA_JOB_ID", Value: members[1].JobID}, {Name: "ARMADA_QUEUE", Value: s.Name}, {Name: "ARMADA_JOB_SET_ID", Value: "set"},
		{Name: "ARMADA_GANG_ID", Value: "pair"}, {Name: "ARMADA_GANG_CARDINALITY", Value: "2"}, {Name: "MUSTER_RANK", Value: "1"},
	})

	service := s.serviceOf(first.Name+"-service-0", first, second)
	assert.Equal(t, corev1.ClusterIPNone, service.Spec.ClusterIP)
	assert.EqualValues(t, 9000, service.Spec.Ports[0].Port)

	ingresses := testbed.Decode[networkingv1.IngressList](t, s.Kubectl("get", "ingress", "-l", ofGang(id), "-o", "json")).Items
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
	s.serviceOf(backend.Name, second, first)

	s.nodes.Exit(0, second.Name)
	s.awaitOutput("", "get", "ingress", "-o", "name")
	s.awaitOutput("", "get", "service", backend.Name, "--ignore-not-found")
	s.serviceOf(service.Name, first, second)
	s.nodes.Exit(0, first.Name)
	s.stories.Await(id, events.Succeeded)
	s.assertNothingLive(id)
	assert.Len(t, s.Pods(ofGang(id)).Names(), 2, "finished Pods stay")
}

// serviceOf gets a Service, which must select one Pod and not the other.
func (s *scene) serviceOf(name string, pod, other corev1.Pod) corev1.Service {
	s.t.Helper()
	service := testbed.Decode[corev1.Service](s.t, s.Kubectl("get", "service", name, "-o", "json"))
	selector := labels.SelectorFromSet(service.Spec.Selector)
	assert.True(s.t, selector.Matches(labels.Set(pod.Labels)), "%s selects %s", name, pod.Name)
	assert.False(s.t, selector.Matches(labels.Set(other.Labels)), "%s selects %s", name, other.Name)
	return service
}

func testKeepFinishedPods(t *testing.T, b bed) {
	const keep = 4 * time.Second
	s := b.fake(t, 2).startWith(settings{kubernetes: "keepFinishedPods: " + keep.String()})
	id := s.muster.Submit(s.jobFile(2, ""))
	pods := s.awaitSelected(ofGang(id), 2, 0)
	ended := time.Now().Truncate(time.Second) // as a Pod's status has it
	s.nodes.Exit(0, pods.Names()...)
	s.stories.Await(id, events.Succeeded)
	s.eventually(func(c assert.TestingT) { assert.Empty(c, s.Pods("").Names()) })
	assert.GreaterOrEqual(t, time.Since(ended), keep)
}

// The two clusters are two halves of one, each behind a proxy that hides the other.
func testTwoClusters(t *testing.T, b bed) {
	s := b.fake(t, 0)
	sites := []string{"east", "west"}
	var clusters []string
	var proxies []*testbed.Proxy
	var jobs []armadaJob
	for _, site := range sites {
		s.nodes.Add(1, func(n *corev1.Node) { n.Labels["site"] = site })
		proxy := b.cluster.Proxy(t, "site="+site)
		proxies = append(proxies, proxy)
		clusters = append(clusters, fmt.Sprintf("{name: %s, kubernetes: {kubeconfig: %q, namespaces: [%s]}}", site, proxy.Kubeconfig, s.Name))
		jobs = append(jobs, armadaJob{namespace: s.Name, fields: "labels: {site: " + site + "}", nodeSelector: "site: " + site, podFields: "priorityClassName: low"})
	}
	s.startWith(settings{clusters: "[" + strings.Join(clusters, ", ") + "]"})
	victim := s.muster.Submit(s.armadaPair(jobs[0], jobs[1]))
	s.stories.Await(victim, events.Running)
	var pods []string
	for rank, m := range s.muster.Get(victim).Members {
		pods = append(pods, "armada-"+m.JobID+"-0")
		assert.Equal(t, sites[rank], m.Cluster)
		assert.Equal(t, pods[rank:], proxies[rank].Bound())
	}

	urgent := s.muster.Submit(fmt.Sprintf(`{namespace: %s, priorityClass: high, labels: {site: east},
		roles: [{image: busybox, resources: {cpu: 4}, nodeSelector: {site: east}}]}`, s.Name))
	assert.Equal(t, urgent, s.awaitEnd(victim, events.Failed, events.ReasonPreempted).PreemptedBy)
	s.assertNothingLive(victim)
	for rank, proxy := range proxies {
		assert.Contains(t, proxy.Writes(), "DELETE /api/v1/namespaces/"+s.Name+"/pods/"+pods[rank])
	}
	s.stories.Await(urgent, events.Running)
}
