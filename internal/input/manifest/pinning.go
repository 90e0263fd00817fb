package manifest

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/jobfile"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// podSpec is the spec of a Pod, with its location.
type podSpec struct {
	location
	spec *corev1.PodSpec
}

func (set *podSet) podSpec() podSpec {
	return podSpec{location: set.sub("spec"), spec: &set.template.Spec}
}

// checkPinning reports a Pod spec for which the kubelet would pin cores.
func (l *linter) checkPinning(pod podSpec, severity Severity) {
	if at, message := jobfile.Pinning(pod.Value, pod.spec); message != "" {
		l.addFinding(pod.withValue(at), workload.PinnedCPU, severity, message)
	}
}

// rejectPinning reports pinning as an error in every template of a workload on a Slurm pool.
// The workload's reading is not enough for that, because it stops at the first Pod with a fault.
func (l *linter) rejectPinning(w *fileWorkload) {
	var previous *podSet
	for _, pod := range w.pods {
		set := w.podSetOf[pod]
		if set != previous {
			l.checkPinning(set.podSpec(), Error)
		}
		previous = set
	}
}

// collectPodSpecs finds the Pod specs in an object of an unknown kind. The Pods of a DaemonSet, for example, can pin cores too.
func (l *linter) collectPodSpecs(under location) {
	under.Find(fieldNamed("spec"), func(_ string, at *yamldoc.Value) {
		if isPodSpec := at.Field("containers").Index(0).IsMap(); !isPodSpec {
			l.collectPodSpecs(under.withValue(at))
			return
		}
		pod := podSpec{location: under.withValue(at.Muted()), spec: new(corev1.PodSpec)}
		pod.Decode(pod.spec, yamldoc.Lenient)
		if !pod.Faulty() {
			l.podSpecs = append(l.podSpecs, pod)
		}
	})
}
