package jobfile

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// maxPinned is as many as a report has errors.
const maxPinned = 100

// Pinning finds a CPU limit without which the kubelet would pin no cores for
// the Pod whose spec is at a place. The message is empty if it pins none.
func Pinning(at *yamldoc.Value, pod *corev1.PodSpec) (limit *yamldoc.Value, message string) {
	cores := model.PinnedCPUs(pod)
	if cores == 0 {
		return nil, ""
	}
	field, kind, containers := "containers", "container", pod.Containers
	if !slices.ContainsFunc(containers, model.WholeCPUs) {
		field, kind, containers = "initContainers", "init container", pod.InitContainers
	}
	i := slices.IndexFunc(containers, model.WholeCPUs)
	// The request is spelt out, since it may be there only as the limit's default.
	return at.Field(field).Index(i).Field("resources", "limits", "cpu"), fmt.Sprintf(
		"with Guaranteed QoS and whole CPUs, the kubelet's static policy pins %d of the node's cores, which Slurm would still hand out; "+
			"to make the Pod Burstable, remove limits.cpu from %s %q and give it requests.cpu: %s",
		cores, kind, containers[i].Name, containers[i].Resources.Limits.Cpu())
}

func (r *reader) checkPinning(m member, pod *corev1.PodSpec) {
	at, message := Pinning(m.pod, pod)
	if message == "" {
		return
	}
	if m.pool.Slurm != nil {
		at.Errorf("%s", message)
	}
	if len(r.pinned) < maxPinned {
		r.pinned = append(r.pinned, events.Fault{Path: at.Path(), Line: at.Line(), Message: message})
	}
}
