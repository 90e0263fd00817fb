//go:build e2e

package testbed

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Namespace is one test's part of a cluster.
type Namespace struct {
	Name    string
	Cluster *Cluster

	t testing.TB
}

// Namespace creates a namespace, unless it exists. The namespace is never deleted.
func (c *Cluster) Namespace(t testing.TB, name string) *Namespace {
	t.Helper()
	createUnlessExists(t, c.Core.Post().Resource("namespaces").Body(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	// Pods are refused until the default service account exists, and its controller takes a moment to create it.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	createUnlessExists(t, c.Core.Post().Namespace(name).Resource("serviceaccounts").Body(account))

	namespace := &Namespace{Name: name, Cluster: c, t: t}
	t.Cleanup(func() {
		if t.Failed() {
			namespace.logState()
		}
	})
	return namespace
}

func createUnlessExists(t testing.TB, post *rest.Request) {
	t.Helper()
	err := post.Do(t.Context()).Error()
	if !errors.IsAlreadyExists(err) {
		require.NoError(t, err)
	}
}

func (n *Namespace) logState() {
	for _, args := range [][]string{{"get", "pods,services", "-o", "wide"}, {"events"}} {
		output, err := n.Command(args...).Try()
		n.t.Logf("kubectl %s: %v\n%s", args, err, output)
	}
}

// RestrictToNodes makes admission give each of the namespace's Pods a node selector for the label.
// So tests can share a cluster, and their manifests need no change.
func (n *Namespace) RestrictToNodes(label, value string) {
	n.t.Helper()
	ctx, core := n.t.Context(), n.Cluster.Core
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"scheduler.alpha.kubernetes.io/node-selector": "%s=%s"}}}`, label, value)
	require.NoError(n.t, core.Patch(types.MergePatchType).Resource("namespaces").Name(n.Name).Body(patch).Do(ctx).Error())

	// Admission reads namespaces from a cache, so a dry run must show that it has seen the patch.
	Eventually(n.t, func(c assert.TestingT) {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "probe"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "busybox"}}},
		}
		err := core.Post().Namespace(n.Name).Resource("pods").Param("dryRun", metav1.DryRunAll).Body(pod).Do(ctx).Into(pod)
		assert.Contains(c, pod.Spec.NodeSelector, label, err)
	})
}

// Command returns a kubectl command for the namespace.
func (n *Namespace) Command(args ...string) Command {
	return n.Cluster.Command(append([]string{"kubectl", "--namespace=" + n.Name}, args...)...)
}

// Kubectl runs a kubectl command that must succeed, and returns its output.
func (n *Namespace) Kubectl(args ...string) string {
	n.t.Helper()
	return n.Command(args...).Run(n.t)
}

// Apply applies manifests in order. Each is a text or an object.
func (n *Namespace) Apply(manifests ...any) {
	n.t.Helper()
	// The server refuses unknown fields in any case, and kubectl's own validation would fetch every schema.
	n.Command("apply", "--server-side", "--validate=false", "-f", "-").WithStdin(Manifest(n.t, manifests...)).Run(n.t)
}

// get begins a request for a resource in the namespace.
func (n *Namespace) get(resource string) *rest.Request {
	return n.Cluster.Core.Get().Namespace(n.Name).Resource(resource)
}

// Pods lists the Pods that match a label selector.
func (n *Namespace) Pods(selector string) Pods {
	n.t.Helper()
	pods, err := n.listPods(n.t.Context(), selector)
	require.NoError(n.t, err)
	return pods
}

func (n *Namespace) listPods(ctx context.Context, selector string) (Pods, error) {
	var list corev1.PodList
	err := n.get("pods").Param("labelSelector", selector).Do(ctx).Into(&list)
	return list.Items, err
}

// Pod gets a Pod, which must exist.
func (n *Namespace) Pod(name string) corev1.Pod {
	n.t.Helper()
	var pod corev1.Pod
	require.NoError(n.t, n.get("pods").Name(name).Do(n.t.Context()).Into(&pod))
	return pod
}

// Services lists the Services that match a label selector.
func (n *Namespace) Services(selector string) []corev1.Service {
	n.t.Helper()
	var list corev1.ServiceList
	require.NoError(n.t, n.get("services").Param("labelSelector", selector).Do(n.t.Context()).Into(&list))
	return list.Items
}

// Events returns a line "KIND/NAME REASON: MESSAGE" for each Kubernetes Event from the component.
func (n *Namespace) Events(component string) string {
	n.t.Helper()
	var list corev1.EventList
	require.NoError(n.t, n.get("events").Do(n.t.Context()).Into(&list))
	var lines strings.Builder
	for _, event := range list.Items {
		if event.Source.Component == component {
			fmt.Fprintf(&lines, "%s/%s %s: %s\n", event.InvolvedObject.Kind, event.InvolvedObject.Name, event.Reason, event.Message)
		}
	}
	return lines.String()
}
