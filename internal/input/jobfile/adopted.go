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

// namesSetByMuster lists the annotations that Muster itself puts on Pods, without their prefix.
var namesSetByMuster = []string{"installation", "attempt", "gang", "rank", "size", "leader", "booked", "pod-uid", "workload-uid"}

// Workload has the settings of a Pod's gang that do not come from the Pod.
type Workload struct {
	// Min is the number of Pods that the gang cannot start without.
	Min int
	// Queue, if it is set, replaces the Pod's namespace as the default queue.
	Queue string
	// GangQueue is the queue of the workload's live gang, if there is such a gang. A gang never changes its queue.
	GangQueue string
	// Pool is the pool of the Pod's cluster.
	Pool string
	// Class, if it is set, replaces the Pod's priority class.
	Class string
	// Priority is the priority of a PodGroup that names no class.
	Priority int32
}

// PodSettings is what a Pod's annotations ask of its gang. The faults have paths in the Pod, and no lines.
type PodSettings struct {
	// Spec has a queue, a pool, a submitter, a topology, policies, timeouts and, on a Slurm pool, a placeholder.
	Spec             model.Spec
	Errors, Warnings []events.Fault
	// Pinned has the same meaning as in [File].
	Pinned []events.Fault
}

// ReadPod checks a Pod that Muster did not create, by the same rules as an Armada job.
func ReadPod(pod *corev1.Pod, workload Workload, rules *config.Rules) PodSettings {
	annotations := annotationsToCheck(pod)
	parsed := parseAsManifest(annotations)
	if len(parsed.Documents) == 0 {
		return PodSettings{Errors: parsed.Report.Errors()}
	}
	r := reader{rules: rules, report: parsed.Report}
	doc := parsed.Documents[0]
	annotationsAt := doc.Field("metadata", "annotations")
	checkAnnotations(annotationsAt, annotations)
	r.setPodQueue(annotationsAt.Field(queueAnnotation), cmp.Or(workload.Queue, pod.Namespace))
	r.checkPodNamespace(doc.Field("metadata", "namespace"), pod.Namespace)
	class := cmp.Or(model.PriorityClass{Name: workload.Class, Value: workload.Priority}, priorityClassOf(pod))
	r.checkPodClass(doc.Field("spec", "priorityClassName"), class)
	r.checkClassInGangQueue(annotationsAt.Field(queueAnnotation), class, workload.GangQueue)

	fields := annotatedGangFields(annotationsAt)
	r.checkAgreesWithWorkload(fields, workload)
	pool := rules.Pool(workload.Pool)
	spec := r.readPolicies(fields, pool, workload.Min)
	checkSunkKeys(annotationsAt, annotations, pool)
	spec.Placeholder = r.checkForPool(newMemberSource(doc.Field("spec"), annotationsAt, pool, workload.Min), &pod.Spec)
	return PodSettings{
		Spec:     spec,
		Errors:   withoutLines(r.report.Errors()),
		Warnings: withoutLines(r.report.Warnings()),
		Pinned:   withoutLines(r.pinned),
	}
}

// annotationsToCheck leaves out the annotations that Muster set. It also empties
// the values that Muster does not read, since they may be long and only their keys are checked.
func annotationsToCheck(pod *corev1.Pod) map[string]string {
	annotations := map[string]string{}
	for key, value := range pod.Annotations {
		if name, hasPrefix := strings.CutPrefix(key, musterPrefix); hasPrefix && slices.Contains(namesSetByMuster, name) {
			continue
		}
		if !isValueRead(key) {
			value = ""
		}
		annotations[key] = value
	}
	return annotations
}

func isValueRead(key string) bool {
	return slices.Contains(knownAnnotations, key) || isSunkAnnotation(key)
}

// parseAsManifest makes a document that has the annotations where a Pod's manifest would, so that faults get their paths.
func parseAsManifest(annotations map[string]string) yamldoc.File {
	var manifest struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	manifest.Metadata.Annotations = annotations
	data, _ := json.Marshal(manifest) // Strings always encode.
	return yamldoc.ParseFile(data)
}

// setPodQueue sets the reader's queue from the Pod's queue annotation, or else from the default.
func (r *reader) setPodQueue(at *yamldoc.Value, defaultQueue string) {
	r.queue, r.queueExists = r.rules.Queue(cmp.Or(at.Text(), defaultQueue))
	switch {
	case at.Text() != "":
		r.checkQueue(at)
	case !events.ValidName(defaultQueue):
		at.Errorf("this defaults to %q, which is not a valid queue name; set it, and %s", defaultQueue, events.NameRule)
	case !r.queueExists:
		at.Errorf("this defaults to %s, and there is no such queue; set it to one that the configuration lists", defaultQueue)
	}
}

func (r *reader) checkPodNamespace(at *yamldoc.Value, namespace string) {
	if !r.queueExists {
		return
	}
	queue := r.queue.Name
	if len(r.rules.Queues) == 0 {
		// With no queues configured, any name is a queue. But a queue that is named
		// after a configured namespace is closed to the Pods of other namespaces.
		if queue != namespace && slices.Contains(r.rules.Namespaces, queue) {
			at.Errorf("queue %s belongs to the namespace %[1]s; use another, or have it listed with %q among its namespaces", queue, namespace)
		}
		return
	}
	allowed := r.queue.PodNamespaces()
	if len(allowed) == 0 {
		at.Errorf("queue %s may not use the namespace %q; use another queue, or have the namespace listed in its namespaces", queue, namespace)
		return
	}
	r.checkAllowed(at, "namespace", namespace, allowed)
}

func priorityClassOf(pod *corev1.Pod) model.PriorityClass {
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

// checkClassInGangQueue checks the class of a Pod that names one queue, but would join a live gang in another queue.
func (r *reader) checkClassInGangQueue(at *yamldoc.Value, class model.PriorityClass, gangQueueName string) {
	gangQueue, _ := r.rules.Queue(gangQueueName)
	if gangQueue.Name != r.queue.Name && !r.rules.AllowsPodClass(gangQueue, class) {
		at.Errorf("the Pod would join a gang in queue %s, which may not use its priority class; "+
			"use one of %s, or make the workload again in queue %s", gangQueue.Name, strings.Join(gangQueue.PriorityClasses, ", "), r.queue.Name)
	}
}

// checkAgreesWithWorkload checks the annotations for the pool and the size, which a Pod may state but cannot choose.
func (r *reader) checkAgreesWithWorkload(fields gangFields, workload Workload) {
	if pool := fields.pool.Text(); pool != "" && pool != workload.Pool {
		fields.pool.Errorf("a Pod runs in its cluster's pool, which is %s and not %q; remove the annotation", workload.Pool, pool)
	}
	r.checkAllowed(fields.pool, "pool", workload.Pool, r.queue.Pools)
	size := readInt(fields.size, 1, workload.Min)
	if size != workload.Min {
		fields.size.Errorf("this does not make Pods a gang, and theirs has a minimum of %d, not %d; use a Job or a PodGroup", workload.Min, size)
	}
}

func withoutLines(faults []events.Fault) []events.Fault {
	for i := range faults {
		faults[i].Line = 0
	}
	return faults
}

// Disagreement returns a gang annotation on which two Pods differ, or "" if they agree on all.
func Disagreement(a, b *corev1.Pod) string {
	for _, key := range gangAnnotations {
		if a.Annotations[key] != b.Annotations[key] {
			return key
		}
	}
	return ""
}

// Alike reports whether [ReadPod] would give the same spec and faults for two Pods of
// one workload. It is far cheaper than ReadPod, and must compare everything that ReadPod reads.
func Alike(a, b *corev1.Pod, pool config.Pool) bool {
	if len(a.Annotations) != len(b.Annotations) || priorityClassOf(a) != priorityClassOf(b) {
		return false
	}
	for key, valueOfA := range a.Annotations {
		valueOfB, found := b.Annotations[key]
		if !found {
			return false
		}
		if valueOfA != valueOfB && isValueRead(key) {
			return false
		}
	}
	return pool.Slurm == nil || reflect.DeepEqual(placeholderInputs(&a.Spec), placeholderInputs(&b.Spec))
}

// placeholderInputs returns the fields of a Pod spec on which its placeholder depends.
func placeholderInputs(pod *corev1.PodSpec) corev1.PodSpec {
	return corev1.PodSpec{
		Containers:                    pod.Containers,
		InitContainers:                pod.InitContainers,
		Resources:                     pod.Resources,
		Overhead:                      pod.Overhead,
		NodeSelector:                  pod.NodeSelector,
		Affinity:                      pod.Affinity,
		TerminationGracePeriodSeconds: pod.TerminationGracePeriodSeconds,
	}
}
