package jobfile

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// placeholder checks a member for its pool, and works out what it asks of Slurm.
// It is nil on a native pool, and if the member's Pod is in doubt.
func (r *reader) placeholder(m member, pod *corev1.PodSpec) *model.Placeholder {
	sound := !m.pod.Faulty() && !m.requests.Faulty() && !r.report.Full()
	if sound {
		r.checkPinning(m, pod)
	}
	if m.pool.Slurm == nil {
		return nil
	}
	p := r.readSunk(m)
	checkGrace(m.grace, pod.TerminationGracePeriodSeconds, m.pool.Slurm)
	if !sound {
		return nil
	}
	requests := model.Requests(pod)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if q := requests[name]; q.Sign() <= 0 {
			m.requests.Field(string(name)).Errorf("Slurm books a member by its requests, and this one has none for %s; request more than zero", name)
		}
	}
	gpus := requests[model.GPU]
	p.CPUs, p.MemoryMiB, p.GPUs = requests.Cpu().Value(), (requests.Memory().Value()+1<<20-1)>>20, gpus.Value()
	if p.CPUs > maxSlurm16 {
		m.requests.Field("cpu").Errorf("this member requests %d CPUs, and Slurm counts to %d; request fewer", p.CPUs, maxSlurm16)
	}
	if p.GPUs > 0 {
		p.GPUType = gpuClass(pod)
		if p.GPUType != "" && !oneName.pattern.MatchString(p.GPUType) {
			m.pod.Field("affinity").Errorf("the %s %q cannot be the type of a GPU in Slurm; %s", model.GPUClass, p.GPUType, oneName.advice)
		}
	}
	return p
}

// gpuClass is the one class that all of a Pod's nodes must have, or "".
func gpuClass(pod *corev1.PodSpec) (class string) {
	if class := pod.NodeSelector[model.GPUClass]; class != "" || pod.Affinity == nil || pod.Affinity.NodeAffinity == nil {
		return class
	}
	required := ptr.Deref(pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{})
	for _, term := range required.NodeSelectorTerms { // a node needs to match only one
		i := slices.IndexFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return e.Key == model.GPUClass && e.Operator == corev1.NodeSelectorOpIn && len(e.Values) == 1
		})
		if i < 0 || class != "" && class != term.MatchExpressions[i].Values[0] {
			return ""
		}
		class = term.MatchExpressions[i].Values[0]
	}
	return class
}

func checkGrace(at *yamldoc.Value, seconds *int64, slurm *config.Slurm) {
	grace := ptr.Deref(seconds, corev1.DefaultTerminationGracePeriodSeconds)
	if grace <= slurm.MaxGrace() {
		return
	}
	note := ""
	if grace == corev1.DefaultTerminationGracePeriodSeconds {
		note = ", Kubernetes' default,"
	}
	at.Errorf("a grace period of %ds%s could outlast Slurm's hold on the node: pollInterval %s + %[1]ds + %[4]s must be below killWait %s; set it to %ds or less",
		grace, note, slurm.PollInterval, config.KillMargin, slurm.KillWait, slurm.MaxGrace())
}

// refuseTopology leaves the choice of nodes to Slurm.
func refuseTopology(at settings, pool string) {
	for _, setting := range []*yamldoc.Value{at.required, at.preferred, at.segment} {
		if setting.Text() != "" {
			setting.Errorf("Slurm chooses the nodes in pool %s; remove this, and use the annotation %ssegment or %[2]sconstraints", pool, model.SunkPrefix)
		}
	}
}

// Mismatch says how a member's placeholder differs from that of the first, who is named, or is "".
func Mismatch(p, first *model.Placeholder, name string) string {
	what, here, there := p.FirstDifference(first)
	if what == "" {
		return ""
	}
	return fmt.Sprintf("%s is %s here, but %s for %s; %s", what, here, there, name, model.SamePlaceholderAdvice)
}
