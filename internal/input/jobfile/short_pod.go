package jobfile

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// podSpec makes a role's Pod spec, by applying the short form's fields to the role's
// podSpec field. The fields that belong to a container apply to the first container.
func (f *shortFile) podSpec(role *shortRole) corev1.PodSpec {
	pod := *role.PodSpec.DeepCopy()
	if len(pod.Containers) == 0 {
		pod.Containers = []corev1.Container{{}}
	}
	container := &pod.Containers[0]
	container.Name = cmp.Or(container.Name, "main")
	container.Image = cmp.Or(role.Image, container.Image)
	if len(role.Command) > 0 {
		container.Command = role.Command
		container.Args = nil
	}
	container.Env = mergeEnv(container.Env, role.Env)
	container.Resources.Requests = overlay(container.Resources.Requests, role.Resources)
	container.Resources.Limits = overlay(container.Resources.Limits, role.Resources)
	if _, setsCPU := role.Resources[corev1.ResourceCPU]; setsCPU {
		delete(container.Resources.Limits, corev1.ResourceCPU) // A CPU limit would only throttle the member.
	}
	if role.Shm != nil {
		mountSharedMemory(&pod, container, role.Shm)
	}
	pod.NodeSelector = overlay(pod.NodeSelector, role.NodeSelector)
	if f.GracePeriod != nil {
		pod.TerminationGracePeriodSeconds = new(roundUpTo(time.Second, *f.GracePeriod))
	}
	if f.TimeLimit > 0 {
		pod.ActiveDeadlineSeconds = nil // The gang's time limit replaces the Pod's.
	}
	return pod
}

func mountSharedMemory(pod *corev1.PodSpec, container *corev1.Container, size *resource.Quantity) {
	const volumeName, mountPath = "muster-shm", "/dev/shm"
	pod.Volumes = append(pod.Volumes, corev1.Volume{
		Name:         volumeName,
		VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: size}},
	})
	container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == mountPath })
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volumeName, MountPath: mountPath})
}

// mergeEnv returns a container's variables, with the role's variables added or replacing them.
//
// Kubernetes expands $(NAME) only if NAME comes earlier in the list, and the role's env is a
// map with no order. So each of the role's variables goes before the first variable that
// refers to it: {A: $(B), B: b} gives B and then A. The rest are sorted by name.
func mergeEnv(containerEnv []corev1.EnvVar, roleEnv map[string]string) []corev1.EnvVar {
	list := envList{pending: maps.Clone(roleEnv)}
	for _, variable := range containerEnv {
		if _, replaced := roleEnv[variable.Name]; !replaced {
			list.addAfterReferences(variable)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(roleEnv)) {
		list.addIfPending(name)
	}
	return list.variables
}

type envList struct {
	variables []corev1.EnvVar
	// pending has the role's variables that are not in the list yet.
	pending map[string]string
}

func (l *envList) addIfPending(name string) {
	if value, isPending := l.pending[name]; isPending {
		delete(l.pending, name)
		l.addAfterReferences(corev1.EnvVar{Name: name, Value: value})
	}
}

func (l *envList) addAfterReferences(variable corev1.EnvVar) {
	for _, afterOpening := range strings.Split(variable.Value, "$(")[1:] {
		reference, _, _ := strings.Cut(afterOpening, ")")
		l.addIfPending(reference)
	}
	l.variables = append(l.variables, variable)
}

// overlay returns a new map with the entries of both maps. An override replaces the base's entry with the same key.
func overlay[M ~map[K]V, K comparable, V any](base, overrides M) M {
	all := M{}
	maps.Copy(all, base)
	maps.Copy(all, overrides)
	return all
}
