package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// These are the indexes of Pods. Each is described at the method that reads it.
const (
	podsByNode           = "node"
	nomineesByNode       = "nominee"
	podsByVolumeClaim    = "volume claim"
	podsByAttempt        = "attempt"
	createdPodsByGang    = "gang"
	podsByWorkload       = "workload"
	podsBehindGroups     = "behind"
	askingPodsByWorkload = "asking"
	// podsWaitingWithClaims is a set: its only key is its own name.
	podsWaitingWithClaims = "claims"
)

func (c *Cache) podIndexes() indexes[*corev1.Pod] {
	installation := c.options.Installation
	return indexes[*corev1.Pod]{
		podsByNode:     func(pod *corev1.Pod) string { return pod.Spec.NodeName },
		nomineesByNode: c.nominatedNode,
		podsByAttempt: func(pod *corev1.Pod) string {
			if a, _, ok := installation.Member(pod); ok {
				return a.String()
			}
			return ""
		},
		createdPodsByGang: func(pod *corev1.Pod) string {
			if a, h, ok := installation.Member(pod); ok && !marks.HasAdoptedPod(h) && inspect.Bound(pod) {
				return a.ID
			}
			return ""
		},
		podsByWorkload: func(pod *corev1.Pod) string {
			if marks.Created(pod) {
				return ""
			}
			return workload.KeyNamedBy(pod).String()
		},
		podsBehindGroups: func(pod *corev1.Pod) string {
			if key := workload.KeyBehindGroup(pod); !key.IsZero() && !marks.Created(pod) {
				return key.String()
			}
			return ""
		},
		askingPodsByWorkload: func(pod *corev1.Pod) string {
			if !c.AsksForMuster(pod) {
				return ""
			}
			return workload.KeyNamedBy(pod).String()
		},
		podsWaitingWithClaims: func(pod *corev1.Pod) string {
			if c.WaitsForMuster(pod) && model.HasClaims(pod) {
				return podsWaitingWithClaims
			}
			return ""
		},
	}
}

func (c *Cache) transformPod(pod *corev1.Pod) {
	trimPod(pod)
	if a, h, ok := c.options.Installation.Member(pod); ok {
		c.options.OnMemberPod(a, h, pod)
		c.noteLeavingMember(pod)
	}
	if inspect.Evicted(pod) {
		c.options.OnEvictedPod(pod)
	}
}

// trimPod saves memory by dropping the large fields of a Pod that have no bearing on where it may run.
func trimPod(pod *corev1.Pod) {
	delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
	trimContainers(pod.Spec.Containers)
	trimContainers(pod.Spec.InitContainers)
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return !model.LimitsPlacement(v) })
}

func trimContainers(containers []corev1.Container) {
	for i, full := range containers {
		containers[i] = corev1.Container{
			Name:               full.Name,
			Resources:          full.Resources,
			Ports:              full.Ports,
			RestartPolicy:      full.RestartPolicy,
			RestartPolicyRules: full.RestartPolicyRules,
		}
		for _, mount := range full.VolumeMounts {
			if len(mount.BindMountOptions) > 0 { // The node must declare that it has these.
				containers[i].VolumeMounts = append(containers[i].VolumeMounts, mount)
			}
		}
		if security := full.SecurityContext; security != nil && security.AppArmorProfile != nil {
			containers[i].SecurityContext = &corev1.SecurityContext{AppArmorProfile: security.AppArmorProfile}
		}
	}
}

// AsksForMuster reports whether a Pod is for Muster to adopt: it names Muster as its scheduler,
// it is in a namespace that Muster covers, and Muster did not create it.
func (c *Cache) AsksForMuster(pod *corev1.Pod) bool {
	namesMuster := slices.Contains(c.options.SchedulerNames, pod.Spec.SchedulerName)
	return namesMuster && !marks.Created(pod) && c.options.Settings.Covers(pod.Namespace)
}

// WaitsForMuster reports whether a Pod asks for Muster and is not yet bound.
func (c *Cache) WaitsForMuster(pod *corev1.Pod) bool {
	return !inspect.Bound(pod) && c.AsksForMuster(pod)
}

// nominatedNode returns the node on which another scheduler has made room for an unbound Pod, or "".
// The engine itself keeps the room of Muster's own preemptors.
func (c *Cache) nominatedNode(pod *corev1.Pod) string {
	if pod.Status.NominatedNodeName == "" || inspect.Bound(pod) || inspect.FinishedOrDeleted(pod) {
		return ""
	}
	if c.AsksForMuster(pod) || c.options.Installation.IsMember(pod) {
		return ""
	}
	return pod.Status.NominatedNodeName
}

// NodeHeldBy returns the node on which a Pod takes room, or on which another scheduler has nominated it. Otherwise,
// or if the Pod is nil, it returns "".
func (c *Cache) NodeHeldBy(pod *corev1.Pod) string {
	switch {
	case pod == nil:
		return ""
	case inspect.TakesRoom(pod):
		return pod.Spec.NodeName
	default:
		return c.nominatedNode(pod)
	}
}

// NodesWithPods returns the names of the nodes that any Pod is bound to, or is nominated to by another scheduler.
func (c *Cache) NodesWithPods() sets.Set[string] {
	return sets.New(c.Pods.indexKeys(podsByNode)...).Insert(c.Pods.indexKeys(nomineesByNode)...)
}

// PodsHoldingNode returns the Pods for which [Cache.NodeHeldBy] is that node.
func (c *Cache) PodsHoldingNode(node string) []*corev1.Pod {
	// The nominees are read first, so that a Pod which is bound meanwhile is in at least one of the lists.
	nominees := c.NomineesOnNode(node)
	return WithNominees(slices.DeleteFunc(c.PodsOnNode(node), inspect.Finished), nominees)
}

// NomineesOnNode returns the unbound Pods that another scheduler has nominated to a node.
func (c *Cache) NomineesOnNode(node string) []*corev1.Pod {
	return c.Pods.byIndex(nomineesByNode, node)
}

// WithNominees appends to a node's Pods those nominees that are not among them.
func WithNominees(pods, nominees []*corev1.Pod) []*corev1.Pod {
	for _, nominee := range nominees {
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == nominee.UID }) {
			pods = append(pods, nominee)
		}
	}
	return pods
}

func (c *Cache) heldVolumeClaims(pod *corev1.Pod) []string {
	if c.NodeHeldBy(pod) == "" {
		return nil
	}
	var keys []string
	for _, name := range inspect.VolumeClaimNames(pod) {
		keys = append(keys, pod.Namespace+"/"+name)
	}
	return keys
}

// PodsHoldingVolumeClaim returns the Pods that use a volume claim, and for which [Cache.NodeHeldBy] is some node.
func (c *Cache) PodsHoldingVolumeClaim(namespace, name string) []*corev1.Pod {
	return c.Pods.byIndex(podsByVolumeClaim, namespace+"/"+name)
}

// PodsOnNode returns the Pods that are bound to a node, including finished Pods.
func (c *Cache) PodsOnNode(node string) []*corev1.Pod { return c.Pods.byIndex(podsByNode, node) }

// PodsOfAttempt returns the Pods that this installation created or bound for an attempt.
func (c *Cache) PodsOfAttempt(a cluster.Attempt) []*corev1.Pod {
	return c.Pods.byIndex(podsByAttempt, a.String())
}

// MemberPods returns every Pod that this installation created or bound.
func (c *Cache) MemberPods() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, attempt := range c.Pods.indexKeys(podsByAttempt) {
		pods = append(pods, c.Pods.byIndex(podsByAttempt, attempt)...)
	}
	return pods
}

// CreatedPodsOfGang returns the bound Pods that this installation created for any attempt of a gang.
func (c *Cache) CreatedPodsOfGang(id string) []*corev1.Pod {
	return c.Pods.byIndex(createdPodsByGang, id)
}

// PodsOfWorkload returns a workload's Pods, whatever their scheduler or state. A Pod that Muster created has no workload.
// A Pod in a PodGroup that its own controller made is found under both.
func (c *Cache) PodsOfWorkload(key workload.Key) []*corev1.Pod {
	return append(c.Pods.byIndex(podsByWorkload, key.String()), c.Pods.byIndex(podsBehindGroups, key.String())...)
}

// HasPodAskingForMuster reports whether any of a workload's Pods asks for Muster.
func (c *Cache) HasPodAskingForMuster(key workload.Key) bool {
	return len(c.Pods.byIndex(askingPodsByWorkload, key.String())) > 0
}

// PodsWaitingWithClaims returns the Pods that wait for Muster and of which [model.HasClaims] is true.
func (c *Cache) PodsWaitingWithClaims() []*corev1.Pod {
	return c.Pods.byIndex(podsWaitingWithClaims, podsWaitingWithClaims)
}

// ConsumerTakesRoom reports whether a resource claim's consumer is a Pod that takes room on a node, or a PodGroup that has such a Pod.
func (c *Cache) ConsumerTakesRoom(namespace string, consumer inspect.Consumer) bool {
	if inspect.IsPodGroup(consumer) {
		return slices.ContainsFunc(c.PodsOfWorkload(workload.NativeGroupKey(namespace, consumer.Name)), inspect.TakesRoom)
	}
	pod := c.Pods.Get(namespace, consumer.Name)
	return inspect.TakesRoom(pod) && pod.UID == consumer.UID
}
