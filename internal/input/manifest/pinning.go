package manifest

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/jobfile"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// podSpec is a Pod's spec, and where it is written.
type podSpec struct {
	place
	spec *corev1.PodSpec
}

func (b *batch) podSpec() podSpec { return podSpec{b.at("spec"), &b.template.Spec} }

func (r *reader) findPinning(pod podSpec, severity Severity) {
	if at, message := jobfile.Pinning(pod.Value, pod.spec); message != "" {
		r.tell(place{pod.file, at}, workload.PinnedCPU, severity, message)
	}
}

// refusePinning covers every template of a gang, whose reading stops at the first with a fault.
func (r *reader) refusePinning(g *group) {
	var last *batch
	for _, pod := range g.pods {
		if b := g.batches[pod]; b != last {
			last = b
			r.findPinning(b.podSpec(), Error)
		}
	}
}

// findPodSpecs looks through an object of an unknown kind. A DaemonSet's Pods pin cores as well as any.
func (r *reader) findPodSpecs(under place) {
	under.Find(func(name string) bool { return name == "spec" }, func(_ string, at *yamldoc.Value) {
		if !at.Field("containers").Index(0).IsMap() {
			r.findPodSpecs(place{under.file, at})
			return
		}
		pod := podSpec{place{under.file, at.Muted()}, new(corev1.PodSpec)}
		pod.Decode(pod.spec, yamldoc.Lenient)
		if !pod.Faulty() {
			r.pods = append(r.pods, pod)
		}
	})
}
