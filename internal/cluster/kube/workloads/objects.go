package workloads

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// objects shows the cache to a [workload.Reader].
type objects struct {
	cache        *cache.Cache
	claims       *claims.Reader
	installation marks.Installation
}

// NewObjects returns the cached objects of a cluster, for a [workload.Reader].
func NewObjects(cached *cache.Cache, claimReader *claims.Reader, installation marks.Installation) workload.Objects {
	return objects{cache: cached, claims: claimReader, installation: installation}
}

func (o objects) Object(key workload.Key) *unstructured.Unstructured {
	return o.cache.WorkloadObject(key)
}

func (o objects) Children(key workload.Key) []*unstructured.Unstructured {
	return o.cache.WorkloadParts(key)
}

func (o objects) Pods(key workload.Key) []*corev1.Pod { return o.cache.PodsOfWorkload(key) }

func (o objects) Node(name string) *corev1.Node { return o.cache.Nodes.Get("", name) }

func (o objects) Pod(namespace, name string) *corev1.Pod {
	pod := o.cache.Pods.Get(namespace, name)
	if pod == nil || marks.Created(pod) {
		return nil
	}
	return pod
}

func (o objects) BoundFor(pod *corev1.Pod) string {
	if !o.installation.IsMember(pod) {
		return ""
	}
	return marks.WorkloadUID(pod)
}

func (o objects) ReadClaims(pods []*corev1.Pod, roles []model.Role) {
	members := make([]claims.Member, len(pods))
	for i, pod := range pods {
		members[i] = claims.Member{Pod: pod, Role: &roles[i], Count: 1}
	}
	o.claims.Resolve(members)
}
