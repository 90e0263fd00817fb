//go:build e2e

package testbed

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Namespace is one test's part of a cluster.
type Namespace struct {
	Name    string
	Cluster *Cluster

	t testing.TB
}

// Namespace creates one, unless it exists. It is left for the cluster's end.
func (c *Cluster) Namespace(t testing.TB, name string) *Namespace {
	t.Helper()
	create := func(err error) {
		if !errors.IsAlreadyExists(err) {
			require.NoError(t, err)
		}
	}
	create(c.Core.Post().Resource("namespaces").Body(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}).Do(t.Context()).Error())
	// Pods are refused until this exists, and its controller takes a moment.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	create(c.Core.Post().Namespace(name).Resource("serviceaccounts").Body(account).Do(t.Context()).Error())

	n := &Namespace{Name: name, Cluster: c, t: t}
	t.Cleanup(func() {
		if t.Failed() {
			for _, args := range [][]string{{"get", "pods,services", "-o", "wide"}, {"events"}} {
				out, err := n.Command(args...).Try()
				t.Logf("kubectl %s: %v\n%s", args, err, out)
			}
		}
	})
	return n
}

// Command is kubectl in the namespace.
func (n *Namespace) Command(args ...string) Command {
	return n.Cluster.Command(append([]string{"kubectl", "--namespace=" + n.Name}, args...)...)
}

// Kubectl runs a command that must succeed.
func (n *Namespace) Kubectl(args ...string) string {
	n.t.Helper()
	return n.Command(args...).Run(n.t)
}

// Apply takes manifests as text, or objects, and applies them in order.
func (n *Namespace) Apply(manifests ...any) {
	n.t.Helper()
	// The server refuses unknown fields anyway, and kubectl would fetch every schema to learn that.
	n.Command("apply", "--server-side", "--validate=false", "-f", "-").With(Manifest(n.t, manifests...)).Run(n.t)
}

// Pods lists those that match a label selector.
func (n *Namespace) Pods(selector string) Pods {
	n.t.Helper()
	pods, err := n.listPods(n.t.Context(), selector)
	require.NoError(n.t, err)
	return pods
}

func (n *Namespace) listPods(ctx context.Context, selector string) (Pods, error) {
	var list corev1.PodList
	err := n.Cluster.Core.Get().Namespace(n.Name).Resource("pods").Param("labelSelector", selector).Do(ctx).Into(&list)
	return list.Items, err
}

// Pod gets one that must exist.
func (n *Namespace) Pod(name string) (pod corev1.Pod) {
	n.t.Helper()
	require.NoError(n.t, n.Cluster.Core.Get().Namespace(n.Name).Resource("pods").Name(name).Do(n.t.Context()).Into(&pod))
	return pod
}

// Services lists those that match a label selector.
func (n *Namespace) Services(selector string) []corev1.Service {
	n.t.Helper()
	var list corev1.ServiceList
	require.NoError(n.t, n.Cluster.Core.Get().Namespace(n.Name).Resource("services").Param("labelSelector", selector).Do(n.t.Context()).Into(&list))
	return list.Items
}

// Events has a line "KIND/NAME REASON: MESSAGE" for each of a component's Events.
func (n *Namespace) Events(component string) (lines string) {
	n.t.Helper()
	var list corev1.EventList
	require.NoError(n.t, n.Cluster.Core.Get().Namespace(n.Name).Resource("events").Do(n.t.Context()).Into(&list))
	for _, e := range slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return e.Source.Component != component }) {
		lines += fmt.Sprintf("%s/%s %s: %s\n", e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Reason, e.Message)
	}
	return lines
}
