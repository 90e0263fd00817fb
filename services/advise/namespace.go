package advise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	prommodel "github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
)

// maxPodStepsPerQuery bounds the number of Pods times the number of steps in one query. For each container
// in a Pod, that is about 10 MB of JSON, and a hundredth of the samples that Prometheus will load by default.
const maxPodStepsPerQuery = 400_000

// objectRef names an object in a namespace.
type objectRef struct{ kind, name string }

func podObject(name string) objectRef { return objectRef{kind: advice.KindPod, name: name} }

// ownerMetric is the metric in which kube-state-metrics gives the owner of each object of a kind.
type ownerMetric struct{ kind, metric, nameLabel string }

// ownerMetrics has each kind before those that may own it.
var ownerMetrics = []ownerMetric{
	{kind: advice.KindPod, metric: "kube_pod_owner", nameLabel: "pod"},
	{kind: "ReplicaSet", metric: "kube_replicaset_owner", nameLabel: "replicaset"},
	{kind: "Job", metric: "kube_job_owner", nameLabel: "job_name"},
}

// namespaceCollector reads one namespace. Its Pods are joined to their owners here and not in PromQL,
// where one duplicate series makes a join fail, and a join drops the Pods that have no owner.
type namespaceCollector struct {
	collector
	namespace    string
	controllerOf map[objectRef]objectRef
	pods         podsByName
	// hasStateMetrics says that kube-state-metrics has reported on one of the Pods.
	hasStateMetrics bool
}

// namespaceResult is what was found in one namespace.
type namespaceResult struct {
	usage    []advice.Usage
	idleGPUs []events.IdleGPU
	// periodEnds has the end of each period in which some Pod was measured.
	periodEnds      sets.Set[time.Time]
	hasStateMetrics bool
	// unread is set, and nothing else is, if the namespace could not be read.
	unread *unreadNamespace
}

// unreadNamespace is a namespace in which even the smallest query was too large.
type unreadNamespace struct {
	// queues may be told so.
	queues sets.Set[string]
	cause  *tooLargeError
}

// collectNamespace reads the usage in a namespace, and finds the owners of the namespace's idle GPUs.
// A query that stays too large costs only its namespace. Part of one would mislead, since a workload's peak may be in the rest.
func (c collector) collectNamespace(ctx context.Context, namespace string, idleGPUs []events.IdleGPU) (namespaceResult, error) {
	n := &namespaceCollector{collector: c, namespace: namespace, controllerOf: map[objectRef]objectRef{}, pods: podsByName{}}
	result, err := n.read(ctx, idleGPUs)
	if cause, ok := errors.AsType[*tooLargeError](err); ok {
		return namespaceResult{unread: &unreadNamespace{queues: c.owners.queuesThatUse(namespace), cause: cause}}, nil
	}
	return result, err
}

func (n *namespaceCollector) read(ctx context.Context, idleGPUs []events.IdleGPU) (namespaceResult, error) {
	if err := n.readAllPods(ctx); err != nil {
		return namespaceResult{}, err
	}
	if err := n.readControllers(ctx, sets.KeySet(n.pods).Insert(holderNames(idleGPUs)...)); err != nil {
		return namespaceResult{}, err
	}
	idleGPUs, err := n.attributeGPUs(ctx, idleGPUs)
	if err != nil {
		return namespaceResult{}, err
	}
	periodEnds := sets.New[time.Time]()
	for _, pod := range n.pods {
		periodEnds.Insert(pod.periodEnds...)
	}
	return namespaceResult{usage: n.usage(), idleGPUs: idleGPUs, periodEnds: periodEnds, hasStateMetrics: n.hasStateMetrics}, nil
}

// readControllers finds the controllers of the named Pods, and those of their ReplicaSets and Jobs.
func (n *namespaceCollector) readControllers(ctx context.Context, podNames sets.Set[string]) error {
	namesByKind := map[string]sets.Set[string]{advice.KindPod: podNames}
	for _, owned := range ownerMetrics {
		err := inBatches(sets.List(namesByKind[owned.kind]), maxNamesPerQuery, func(batch []string) error {
			return n.readControllersOf(ctx, owned, batch)
		})
		if err != nil {
			return err
		}
		for _, controller := range n.controllerOf {
			if namesByKind[controller.kind] == nil {
				namesByKind[controller.kind] = sets.New[string]()
			}
			namesByKind[controller.kind].Insert(controller.name)
		}
	}
	return nil
}

// readControllersOf finds the controller of each named object. Of several, it keeps the one that had the object longest.
func (n *namespaceCollector) readControllersOf(ctx context.Context, owned ownerMetric, names []string) error {
	series := selector(owned.metric, matchNamespace(n.namespace), matchAny(owned.nameLabel, names),
		`owner_is_controller!="false"`, `owner_kind!~"|<none>|Node"`)
	// The result is sorted by the number of samples, so the longest ownership overwrites the others.
	promQL := fmt.Sprintf("sort(sum by (%s, owner_kind, owner_name) (count_over_time(%s[%s])))",
		owned.nameLabel, series, prommodel.Duration(n.window))
	samples, err := n.client.queryInstant(ctx, n.end, promQL)
	if err != nil {
		return err
	}
	for _, sample := range samples {
		object := objectRef{kind: owned.kind, name: labelValue(sample.Metric, owned.nameLabel)}
		n.controllerOf[object] = objectRef{kind: labelValue(sample.Metric, "owner_kind"), name: labelValue(sample.Metric, "owner_name")}
		n.hasStateMetrics = true
	}
	return nil
}

func (n *namespaceCollector) readAllPods(ctx context.Context) error {
	inNamespace := matchNamespace(n.namespace)
	names, err := n.client.labelValues(ctx, "pod", n.start(), n.end,
		selector(cpuMetric, inNamespace, matchContainers), selector(memoryMetric, inNamespace, matchContainers))
	if err != nil {
		return err
	}
	steps := int(n.window/n.step() + 1)
	batchSize := min(maxNamesPerQuery, maxPodStepsPerQuery/steps)
	return inBatches(names, batchSize, func(batch []string) error { return n.readPods(ctx, batch) })
}

func (n *namespaceCollector) hasController(podName string) bool {
	_, ok := n.controllerOf[podObject(podName)]
	return ok
}

// ownersOf returns the owner of each of the named Pods.
func (n *namespaceCollector) ownersOf(podNames []string) map[string]podOwner {
	owners := map[string]podOwner{}
	podsByWorkload := map[objectRef][]string{}
	for _, name := range podNames {
		if owner, ok := n.owners.submittedOwner(n.namespace, name); ok && !n.hasController(name) {
			owners[name] = owner
			continue
		}
		workload := n.topController(name)
		podsByWorkload[workload] = append(podsByWorkload[workload], name)
	}
	for workload, names := range podsByWorkload {
		owner := events.Owner{
			Queue:     n.owners.queueOf(n.namespace, names),
			Namespace: n.namespace,
			Kind:      workload.kind,
			Workload:  workload.name,
		}
		for _, name := range names {
			owners[name] = podOwner{Owner: owner}
		}
	}
	return owners
}

// topController returns the Pod's highest controller, or the Pod itself if it has no controller.
func (n *namespaceCollector) topController(podName string) objectRef {
	const maxLevels = 2 // a Deployment or a CronJob is two levels above its Pods
	object := podObject(podName)
	for range maxLevels {
		object = cmp.Or(n.controllerOf[object], object)
	}
	return object
}
