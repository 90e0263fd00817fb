package jobfile

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// stamps are the annotations, less their prefix, that Muster itself puts on Pods.
var stamps = []string{"installation", "attempt", "gang", "rank", "size", "leader", "booked", "pod-uid", "workload-uid"}

// Workload is what a Pod's gang has from outside the Pod.
type Workload struct {
	Min int
	// Queue, if it is set, takes the namespace's place as the default.
	Queue string
	// GangQueue is that of the workload's live gang, if it has one. A gang never changes its queue.
	GangQueue string
	// Pool is the cluster's.
	Pool string
	// Class, if it is set, takes the place of the Pod's priority class.
	Class string
	// Priority is that of a group which names no class.
	Priority int32
}

// PodSettings is what a Pod's annotations ask of its gang. The faults' paths are in the Pod.
type PodSettings struct {
	// Spec has a queue, a pool, a topology, policies, timeouts and, on a Slurm pool, a placeholder.
	Spec             model.Spec
	Errors, Warnings []events.Fault
	// Pinned is as in [File].
	Pinned []events.Fault
}

// ReadPod checks a Pod that Muster did not create as it would an Armada job.
func ReadPod(pod *corev1.Pod, w Workload, rules *config.Rules) PodSettings {
	r := reader{rules: rules}
	doc, annotations := r.podDocument(pod)
	if doc == nil {
		return PodSettings{Errors: r.report.Errors()}
	}
	at := doc.Field("metadata", "annotations")
	checkAnnotations(at, annotations)
	r.podQueue(at.Field(queueAnnotation), cmp.Or(w.Queue, pod.Namespace))
	class := model.PriorityClass{Name: w.Class, Value: w.Priority}
	if class == (model.PriorityClass{}) {
		class = ownClass(pod)
	}
	r.checkPodNamespace(doc.Field("metadata", "namespace"), pod.Namespace)
	r.checkPodClass(doc.Field("spec", "priorityClassName"), class)
	if joined, _ := rules.Queue(w.GangQueue); joined.Name != r.queue.Name && !rules.AllowsPodClass(joined, class) {
		at.Field(queueAnnotation).Errorf("the Pod would join a gang in queue %s, which may not use its priority class; "+
			"use one of %s, or make the workload again in queue %s", joined.Name, strings.Join(joined.PriorityClasses, ", "), r.queue.Name)
	}

	s := annotated(at)
	if pool := s.pool.Text(); pool != "" && pool != w.Pool {
		s.pool.Errorf("a Pod runs in its cluster's pool, which is %s and not %q; remove the annotation", w.Pool, pool)
	}
	r.checkAllowed(s.pool, "pool", w.Pool, r.queue.Pools)
	if size := number(s.size, 1, w.Min); size != w.Min {
		s.size.Errorf("this does not make Pods a gang, and theirs has a minimum of %d, not %d; use a Job or a PodGroup", w.Min, size)
	}
	pool := rules.Pool(w.Pool)
	spec := r.policies(s, pool, w.Min, model.Continue)
	checkSunkKeys(at, annotations, pool)
	spec.Placeholder = r.placeholder(newMember(doc.Field("spec"), at, pool, w.Min), &pod.Spec)
	return PodSettings{Spec: spec, Errors: unlined(r.report.Errors()), Warnings: unlined(r.report.Warnings()), Pinned: unlined(r.pinned)}
}

// podDocument has the Pod's annotations where its manifest would, so that faults have paths.
func (r *reader) podDocument(pod *corev1.Pod) (doc *yamldoc.Value, annotations map[string]string) {
	var manifest struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	annotations = map[string]string{}
	for key, value := range pod.Annotations {
		if name, ours := strings.CutPrefix(key, musterPrefix); ours && slices.Contains(stamps, name) {
			continue
		} else if !valueCounts(key) {
			value = "" // it may be long, and only the key is checked
		}
		annotations[key] = value
	}
	manifest.Metadata.Annotations = annotations
	data, _ := json.Marshal(manifest) // strings always encode
	if docs := yamldoc.Parse(data, &r.report); len(docs) > 0 {
		doc = docs[0]
	}
	return doc, annotations
}

func valueCounts(key string) bool { return slices.Contains(knownAnnotations, key) || isSunk(key) }

func (r *reader) podQueue(at *yamldoc.Value, otherwise string) {
	r.queue, r.queueExists = r.rules.Queue(cmp.Or(at.Text(), otherwise))
	switch {
	case at.Text() != "":
		r.checkQueue(at)
	case !events.ValidName(otherwise):
		at.Errorf("this defaults to %q, which is not a valid queue name; set it, and %s", otherwise, events.NameRule)
	case !r.queueExists:
		at.Errorf("this defaults to %s, and there is no such queue; set it to one that the configuration lists", otherwise)
	}
}

func (r *reader) checkPodNamespace(at *yamldoc.Value, namespace string) {
	queue, allowed := r.queue.Name, r.queue.PodNamespaces()
	switch {
	case !r.queueExists:
	case len(r.rules.Queues) == 0:
		// Any name is a queue, but a namespace's own is not open to the Pods of another.
		if queue != namespace && slices.Contains(r.rules.Namespaces, queue) {
			at.Errorf("queue %s belongs to the namespace %[1]s; use another, or have it listed with %q among its namespaces", queue, namespace)
		}
	case len(allowed) == 0:
		at.Errorf("queue %s may not use the namespace %q; use another queue, or have the namespace listed in its namespaces", queue, namespace)
	default:
		r.checkAllowed(at, "namespace", namespace, allowed)
	}
}

func ownClass(pod *corev1.Pod) model.PriorityClass {
	return model.PriorityClass{Name: pod.Spec.PriorityClassName, Value: ptr.Deref(pod.Spec.Priority, 0)}
}

func (r *reader) checkPodClass(at *yamldoc.Value, class model.PriorityClass) {
	if class.Name != "" {
		r.checkAllowed(at, "priority class", class.Name, r.queue.PriorityClasses)
	} else if !r.rules.AllowsPodClass(r.queue, class) {
		at.Errorf("queue %s may not use a Pod with no priority class, which has priority %d and is not preemptible; use one of %s",
			r.queue.Name, class.Value, strings.Join(r.queue.PriorityClasses, ", "))
	}
}

func unlined(faults []events.Fault) []events.Fault {
	for i := range faults {
		faults[i].Line = 0
	}
	return faults
}

// Disagreement names an annotation that shapes the gang and differs between two Pods, or is "".
func Disagreement(a, b *corev1.Pod) string {
	for _, key := range gangAnnotations {
		if a.Annotations[key] != b.Annotations[key] {
			return key
		}
	}
	return ""
}

// Alike reports whether [ReadPod] would find the same faults and spec in two Pods of a workload. It is far cheaper.
func Alike(a, b *corev1.Pod, pool config.Pool) bool {
	if len(a.Annotations) != len(b.Annotations) || ownClass(a) != ownClass(b) {
		return false
	}
	for key, value := range a.Annotations {
		if other, ok := b.Annotations[key]; !ok || other != value && valueCounts(key) {
			return false
		}
	}
	return pool.Slurm == nil || reflect.DeepEqual(readBySlurm(&a.Spec), readBySlurm(&b.Spec))
}

func readBySlurm(pod *corev1.PodSpec) []any {
	return []any{pod.Containers, pod.InitContainers, pod.Resources, pod.Overhead, pod.NodeSelector, pod.Affinity, pod.TerminationGracePeriodSeconds}
}
