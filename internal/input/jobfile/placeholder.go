package jobfile

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// checkForPool makes the checks of a member that depend on its pool. On a Slurm pool it returns
// the member's placeholder, which is what the member asks of Slurm. It returns nil on a
// native pool, and for a member whose Pod spec has a fault.
func (r *reader) checkForPool(member memberSource, pod *corev1.PodSpec) *model.Placeholder {
	// A full report does not mark places as faulty, so it cannot show that the Pod spec is valid.
	podIsValid := !member.podSpec.Faulty() && !member.requests.Faulty() && !r.report.Full()
	if podIsValid {
		r.checkPinning(member, pod)
	}
	if member.pool.Slurm == nil {
		return nil
	}
	placeholder := r.readSunkAnnotations(member)
	checkGracePeriod(member.gracePeriod, pod.TerminationGracePeriodSeconds, member.pool.Slurm)
	if !podIsValid {
		return nil
	}
	setSlurmResources(placeholder, member, pod)
	return placeholder
}

// setSlurmResources sets a placeholder's CPUs, memory and GPUs from a Pod's requests, rounding up.
func setSlurmResources(placeholder *model.Placeholder, member memberSource, pod *corev1.PodSpec) {
	requests := model.Requests(pod)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if request := requests[name]; request.Sign() <= 0 {
			member.requests.Field(string(name)).Errorf(
				"Slurm books a member by its requests, and this one has none for %s; request more than zero", name)
		}
	}
	const mebibyte = 1 << 20
	gpus := requests[model.GPU]
	placeholder.CPUs = requests.Cpu().Value()
	placeholder.MemoryMiB = (requests.Memory().Value() + mebibyte - 1) / mebibyte
	placeholder.GPUs = gpus.Value()
	if placeholder.CPUs > maxSlurmUint16 {
		member.requests.Field("cpu").Errorf("this member requests %d CPUs, and Slurm counts to %d; request fewer",
			placeholder.CPUs, maxSlurmUint16)
	}
	if placeholder.GPUs <= 0 {
		return
	}
	placeholder.GPUType = requiredGPUClass(pod)
	if placeholder.GPUType != "" && !nameSyntax.pattern.MatchString(placeholder.GPUType) {
		member.podSpec.Field("affinity").Errorf("the %s %q cannot be the type of a GPU in Slurm; %s",
			model.GPUClass, placeholder.GPUType, nameSyntax.remedy)
	}
}

// requiredGPUClass returns the GPU class that every node which the Pod accepts must have, or "" if there is no single class.
func requiredGPUClass(pod *corev1.PodSpec) string {
	if class := pod.NodeSelector[model.GPUClass]; class != "" {
		return class
	}
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil {
		return ""
	}
	// A node has to match only one term, so all terms must name the same class.
	required := ptr.Deref(pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{})
	class := ""
	for _, term := range required.NodeSelectorTerms {
		termClass, found := gpuClassOfTerm(term)
		differs := class != "" && termClass != class
		if !found || differs {
			return ""
		}
		class = termClass
	}
	return class
}

func gpuClassOfTerm(term corev1.NodeSelectorTerm) (class string, found bool) {
	for _, expression := range term.MatchExpressions {
		if expression.Key == model.GPUClass && expression.Operator == corev1.NodeSelectorOpIn && len(expression.Values) == 1 {
			return expression.Values[0], true
		}
	}
	return "", false
}

// checkGracePeriod checks that a Pod is gone before Slurm gives its node to another job.
func checkGracePeriod(at *yamldoc.Value, seconds *int64, slurm *config.Slurm) {
	grace := ptr.Deref(seconds, corev1.DefaultTerminationGracePeriodSeconds)
	if grace <= slurm.MaxGrace() {
		return
	}
	note := ""
	if grace == corev1.DefaultTerminationGracePeriodSeconds {
		note = ", Kubernetes' default,"
	}
	at.Errorf("a grace period of %ds%s could outlast Slurm's hold on the node: "+
		"pollInterval %s + %ds + %s must be below killWait %s; set it to %ds or less",
		grace, note, slurm.PollInterval, grace, config.KillMargin, slurm.KillWait, slurm.MaxGrace())
}

// Mismatch says how a member's placeholder differs from the first member's, which
// the message calls firstName. It returns "" if the two are the same.
func Mismatch(placeholder, first *model.Placeholder, firstName string) string {
	setting, value, firstValue := placeholder.FirstDifference(first)
	if setting == "" {
		return ""
	}
	return fmt.Sprintf("%s is %s here, but %s for %s; %s", setting, value, firstValue, firstName, model.SamePlaceholderAdvice)
}
