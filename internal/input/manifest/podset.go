package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// The limits on the Pods of all the files together.
const (
	maxPods     = model.MaxSize
	maxPodBytes = 128 << 20
)

// podSet is the Pods that a controller creates from one template. Its location is that of the template.
type podSet struct {
	location
	template *corev1.PodTemplateSpec
	count    int
	// identify gives Pod i the name, the labels and the owner that the controller would give it.
	identify func(i int, pod *corev1.Pod)
	// delay is nil if the controller creates all the Pods at once.
	delay *creationDelay
	// controller is the object or the template that directly controls the Pods, if its annotations may be read.
	controller *location
	// gangKind is the kind of the Pods' workloads. It is set once the Pods have been created.
	gangKind string
}

// creationDelay says that a controller creates some Pods only once other Pods run. A gang that needs those Pods cannot start.
type creationDelay struct {
	// at is the field that causes the delay.
	at location
	// firstDelayed is the index of the first Pod in the set that is delayed.
	firstDelayed int
	// reason and remedy are parts of the message.
	reason, remedy string
	// onlyInPodGroup says that the delay matters only if the Pods are in a PodGroup.
	// Otherwise package workload knows of the delay, and holds room for the Pods.
	onlyInPodGroup bool
}

// controlledPods describes Pods that are named namePrefix-0, namePrefix-1 and so on, and that the source controls.
type controlledPods struct {
	templatePath string
	template     *corev1.PodTemplateSpec
	count        int
	namePrefix   string
	// labels are added to those of the template.
	labels map[string]string
	// indexLabel, if set, is the label that holds each Pod's number.
	indexLabel string
	// controller is as in podSet.
	controller *location
}

// addPods adds Pods that the source controls.
func (s *source) addPods(pods controlledPods) *podSet {
	set := &podSet{
		location:   s.body.sub(pods.templatePath),
		template:   pods.template,
		count:      pods.count,
		controller: pods.controller,
		identify: func(i int, pod *corev1.Pod) {
			pod.Name = pods.namePrefix + "-" + strconv.Itoa(i)
			pod.OwnerReferences = controlledBy(s.key(), s.meta.UID)
			maps.Copy(pod.Labels, pods.labels)
			if pods.indexLabel != "" {
				pod.Labels[pods.indexLabel] = strconv.Itoa(i)
			}
		},
	}
	s.podSets = append(s.podSets, set)
	return set
}

// newPod creates Pod i of the set. The Pods of a set share their annotations and most of their spec.
func (set *podSet) newPod(i int, namespace string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Annotations: set.template.Annotations, Labels: map[string]string{}},
		Spec:       set.template.Spec,
	}
	maps.Copy(pod.Labels, set.template.Labels)
	set.identify(i, pod)
	pod.UID = types.UID(pod.Name)
	pod.Spec.SchedulingGates = nil
	return pod
}

// isDelayed reports whether the workload with the key would wait in vain for Pod i.
func (set *podSet) isDelayed(i int, key workload.Key) bool {
	if set.delay == nil || i < set.delay.firstDelayed {
		return false
	}
	return !set.delay.onlyInPodGroup || key.IsPodGroup() || key.HasFixedUID()
}

// checkPodSet checks a template, and counts its Pods against the limits.
func (l *linter) checkPodSet(set *podSet) {
	if !set.IsMap() {
		set.Errorf("expected a Pod template, with a spec")
		return
	}
	jobfile.CheckTemplate(set.Value, set.template)
	if !set.Field("spec").Faulty() {
		l.podSpecs = append(l.podSpecs, set.podSpec())
	}
	checkValuesAreText(set.Field("metadata"), &set.template.ObjectMeta)
	if !set.Faulty() && !l.asksForMuster(&set.template.Spec) {
		l.reportf(set.sub("spec.schedulerName"), OtherScheduler,
			"these Pods ask for the scheduler %s; for Muster to place them, set schedulerName: %s",
			schedulerOf(&set.template.Spec), l.settings.SchedulerNames[0])
	}
	l.countAgainstLimits(set)
}

func (l *linter) countAgainstLimits(set *podSet) {
	if set.count > maxPods-l.podCount {
		set.Errorf("this makes %d Pods, and lint reads no more than %d in all; check it with fewer replicas", set.count, maxPods)
		return
	}
	bytes := set.count * set.template.Size()
	if bytes > maxPodBytes-l.podBytes {
		set.Errorf("this makes %d Pods, and lint reads no more than %d MiB of Pods in all; check it with fewer replicas",
			set.count, maxPodBytes>>20)
		return
	}
	l.podCount += set.count
	l.podBytes += bytes
}

func (l *linter) asksForMuster(spec *corev1.PodSpec) bool {
	return slices.Contains(l.settings.SchedulerNames, schedulerOf(spec))
}

func schedulerOf(spec *corev1.PodSpec) string {
	return cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
}
