package load

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// The one cluster of [KubernetesConfig] has nodes named n1, n2 and so on.
const (
	KubernetesCluster = "kube"
	// KubernetesNodes leaves the largest gang of the mix its nodes, beside the three that long gangs may hold.
	KubernetesNodes = 12
	KubernetesCPUs  = 8
)

// Namespaces are those of [KubernetesConfig]. Job files run in the first, and each queue's Jobs in its namesake.
var Namespaces = []string{"default", "research", "product", "batch", "students"}

// jobClasses are the priority classes of [tenants], which the cluster must have too for a Job to name them.
var jobClasses = []schedulingv1.PriorityClass{
	{ObjectMeta: metav1.ObjectMeta{Name: "low"}, Value: 100},
	{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 10000},
}

// KubernetesConfig is like [Config], for a cluster that has the objects of [KubernetesManifest].
// Finished Pods soon go, so that a run can tell whether they do.
func KubernetesConfig(kubeconfig string) string {
	return fmt.Sprintf("%sclusters: [{name: %s, kubernetes: {kubeconfig: %q, namespaces: [%s], keepFinishedPods: 2s}}]\n",
		tenants, KubernetesCluster, kubeconfig, strings.Join(Namespaces, ", "))
}

// SlurmConfig is like [KubernetesConfig], with Slurm as the pool's allocator.
func SlurmConfig(kubeconfig, url, tokenFile string) string {
	return KubernetesConfig(kubeconfig) + fmt.Sprintf("pools: [{name: default, slurm: {url: %q, user: root, tokenFile: %q}}]\n", url, tokenFile)
}

// KubernetesManifest returns the nodes, namespaces and priority classes that the load needs.
func KubernetesManifest() string {
	var objects []any
	for _, node := range kubernetesNodes() {
		objects = append(objects, node)
	}
	for _, name := range Namespaces[1:] {
		objects = append(objects, corev1.Namespace{TypeMeta: coreType("Namespace"), ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for _, class := range jobClasses {
		class.TypeMeta = metav1.TypeMeta{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass"}
		objects = append(objects, class)
	}
	var manifest strings.Builder
	for _, object := range objects {
		_ = json.NewEncoder(&manifest).Encode(object) // These types always encode.
	}
	return manifest.String()
}

func coreType(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

// kubernetesNodes have as many GPUs as the testbed's Slurm gives its nodes, and less memory.
func kubernetesNodes() []corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(KubernetesCPUs, resource.DecimalSI),
		corev1.ResourceMemory: resource.MustParse("32Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
		"nvidia.com/gpu":      resource.MustParse("4"),
		longGangResource:      resource.MustParse("1G"),
	}
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}
	var nodes []corev1.Node
	for i := range KubernetesNodes {
		nodes = append(nodes, corev1.Node{
			TypeMeta:   coreType("Node"),
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i+1)},
			Status:     corev1.NodeStatus{Capacity: capacity, Allocatable: capacity, Conditions: []corev1.NodeCondition{ready}},
		})
	}
	return nodes
}

// manifestNodes returns the nodes of [KubernetesManifest], as those of the cluster.
func manifestNodes(settings *config.Config, cluster config.Cluster) []history.Node {
	platform := history.Kubernetes
	if slices.ContainsFunc(settings.Pools, func(pool config.Pool) bool { return pool.Name == cluster.Pool && pool.Slurm != nil }) {
		platform = history.Slurm
	}
	var nodes []history.Node
	for _, node := range kubernetesNodes() {
		capacity := history.Resources{}
		for name, amount := range node.Status.Allocatable {
			capacity[string(name)] = amount.MilliValue()
		}
		nodes = append(nodes, history.Node{Pool: cluster.Pool, Cluster: cluster.Name, Name: node.Name, Platform: platform, Capacity: capacity})
	}
	return nodes
}
