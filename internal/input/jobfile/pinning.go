package jobfile

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// maxPinnedFaults equals the number of errors that a report lists.
const maxPinnedFaults = 100

// Pinning checks whether the kubelet's static CPU policy would pin cores for a Pod whose spec
// is at a place. If so, it returns the place of the CPU limit to remove, and a message that
// explains why. Otherwise the message is empty.
func Pinning(at *yamldoc.Value, pod *corev1.PodSpec) (limit *yamldoc.Value, message string) {
	cores := model.PinnedCPUs(pod)
	if cores == 0 {
		return nil, ""
	}
	field, noun, containers := "containers", "container", pod.Containers
	if !slices.ContainsFunc(containers, model.WholeCPUs) {
		field, noun, containers = "initContainers", "init container", pod.InitContainers
	}
	i := slices.IndexFunc(containers, model.WholeCPUs)
	// The message spells out the request, because a Pod that omits its request gets it from the limit.
	message = fmt.Sprintf(
		"with Guaranteed QoS and whole CPUs, the kubelet's static policy pins %d of the node's cores, which Slurm would still hand out; "+
			"to make the Pod Burstable, remove limits.cpu from %s %q and give it requests.cpu: %s",
		cores, noun, containers[i].Name, containers[i].Resources.Limits.Cpu())
	return at.Field(field).Index(i).Field("resources", "limits", "cpu"), message
}

// checkPinning records a Pod with pinned CPUs. That is an error only on a Slurm pool.
func (r *reader) checkPinning(member memberSource, pod *corev1.PodSpec) {
	limitAt, message := Pinning(member.podSpec, pod)
	if message == "" {
		return
	}
	if member.pool.Slurm != nil {
		limitAt.Errorf("%s", message)
	}
	if len(r.pinned) < maxPinnedFaults {
		r.pinned = append(r.pinned, faultAt(limitAt, message))
	}
}
