package manifest

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
)

// The limits on the Pods of all the files together.
const (
	maxPods     = model.MaxSize
	maxPodBytes = 128 << 20
)

// batch is the Pods that a controller makes from the template at a place.
type batch struct {
	place
	template *corev1.PodTemplateSpec
	count    int
	// finish names and labels the ith Pod.
	finish func(i int, pod *corev1.Pod)
	delay  *delay
}

// delay says that a batch's Pods, from an index on, are made only once others run.
type delay struct {
	at        place
	from      int
	why, cure string
	// handled says that Muster allows for it, unless the Pods are in a PodGroup.
	handled bool
}

func (r *reader) checkBatch(b *batch) {
	if !b.IsMap() {
		b.Errorf("expected a Pod template, with a spec")
		return
	}
	jobfile.CheckTemplate(b.Value, b.template)
	if !b.Field("spec").Faulty() {
		r.pods = append(r.pods, b.podSpec())
	}
	checkText(b.Field("metadata"), &b.template.ObjectMeta)
	if name := schedulerOf(&b.template.Spec); !slices.Contains(r.settings.SchedulerNames, name) && !b.Faulty() {
		r.find(b.at("spec.schedulerName"), OtherScheduler, "these Pods ask for the scheduler %s; for Muster to place them, set schedulerName: %s",
			name, r.settings.SchedulerNames[0])
	}

	switch size := b.template.Size(); {
	case b.count > maxPods-r.made:
		b.Errorf("this makes %d Pods, and lint reads no more than %d in all; check it with fewer replicas", b.count, maxPods)
	case b.count*size > maxPodBytes-r.bytes:
		b.Errorf("this makes %d Pods, and lint reads no more than %d MiB of Pods in all; check it with fewer replicas", b.count, maxPodBytes>>20)
	default:
		r.made, r.bytes = r.made+b.count, r.bytes+b.count*size
	}
}

func schedulerOf(spec *corev1.PodSpec) string {
	return cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
}

func (b *batch) pod(i int, namespace string) *corev1.Pod {
	pod := &corev1.Pod{Spec: b.template.Spec}
	pod.Namespace, pod.Annotations, pod.Labels = namespace, b.template.Annotations, map[string]string{}
	maps.Copy(pod.Labels, b.template.Labels)
	b.finish(i, pod)
	pod.UID, pod.Spec.SchedulingGates = types.UID(pod.Name), nil
	return pod
}
