package jobfile

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const (
	maxLabels = 100
	// maxContainers is needed because summing the requests takes time for each init container and each resource.
	maxContainers = 100
	maxSeconds    = int64(yamldoc.MaxDuration / time.Second)
)

// CheckTemplate checks the fields that Muster reads in a Pod, or in a Pod template, of a Kubernetes manifest.
func CheckTemplate(at *yamldoc.Value, template *corev1.PodTemplateSpec) {
	checkLabels(at.Field("metadata", "labels"), template.Labels)
	checkPodSpec(at.Field("spec"), &template.Spec)
}

func checkPodSpec(at *yamldoc.Value, pod *corev1.PodSpec) {
	if len(pod.Containers) == 0 {
		at.Field("containers").Errorf("list at least one container")
	}
	checkContainers(at.Field("containers"), pod.Containers)
	checkPodLevelFields(at, pod)
}

// checkPodLevelFields checks a Pod spec apart from its containers, which the short form may leave out.
func checkPodLevelFields(at *yamldoc.Value, pod *corev1.PodSpec) {
	checkContainers(at.Field("initContainers"), pod.InitContainers)
	checkLabels(at.Field("nodeSelector"), pod.NodeSelector)
	checkResources(at.Field("overhead"), pod.Overhead)
	if pod.Resources != nil {
		checkRequirements(at.Field("resources"), pod.Resources)
	}
	checkSeconds(at.Field("activeDeadlineSeconds"), pod.ActiveDeadlineSeconds, 1)
	checkSeconds(at.Field("terminationGracePeriodSeconds"), pod.TerminationGracePeriodSeconds, 0)
	if pod.NodeName != "" {
		at.Field("nodeName").Errorf("Muster chooses the node; use a nodeSelector on kubernetes.io/hostname")
	}
	policies := []corev1.PreemptionPolicy{corev1.PreemptLowerPriority, corev1.PreemptNever}
	readChoice(at.Field("preemptionPolicy"), corev1.PreemptLowerPriority, policies)
	checkAffinity(at.Field("affinity"), pod.Affinity)
	checkSpread(at.Field("topologySpreadConstraints"), pod.TopologySpreadConstraints)
}

func checkSeconds(at *yamldoc.Value, seconds *int64, minimum int64) {
	if seconds == nil {
		return
	}
	if *seconds < minimum || *seconds > maxSeconds {
		at.Errorf("must be from %d to %d", minimum, maxSeconds)
	}
}

func checkContainers(at *yamldoc.Value, containers []corev1.Container) {
	if len(containers) > maxContainers {
		at.Errorf("there are %d containers, and the limit is %d", len(containers), maxContainers)
		return
	}
	for i := range containers {
		containerAt := at.Index(i)
		checkRequirements(containerAt.Field("resources"), &containers[i].Resources)
		for j, variable := range containers[i].Env {
			checkEnvName(containerAt.Field("env").Index(j).Field("name"), variable.Name)
		}
	}
}

func checkRequirements(at *yamldoc.Value, resources *corev1.ResourceRequirements) {
	checkResources(at.Field("requests"), resources.Requests)
	checkResources(at.Field("limits"), resources.Limits)
	for name, request := range resources.Requests {
		limit, hasLimit := resources.Limits[name]
		if hasLimit && request.Cmp(limit) > 0 && !at.Field("limits", string(name)).Faulty() {
			at.Field("requests", string(name)).Errorf("the request is above the limit of %s; lower it or raise the limit", &limit)
		}
	}
}

func checkResources(at *yamldoc.Value, resources corev1.ResourceList) {
	for name, quantity := range resources {
		resourceAt := at.Field(string(name))
		config.CheckKey(resourceAt, string(name))
		divisible := name == corev1.ResourceCPU || model.InBytes(string(name))
		if !divisible && quantity.MilliValue()%1000 != 0 {
			resourceAt.Errorf("%s comes only in whole units; round it up", name)
		}
	}
}

func checkEnvName(at *yamldoc.Value, name string) {
	if len(validation.IsRelaxedEnvVarName(name)) > 0 {
		// The message does not quote the name, because the text after a '=' may be a secret.
		at.Errorf("this is not a variable's name; use printable ASCII with no '='")
	}
}

// sampleJobID has the form of a job id, which is 26 letters and digits.
var sampleJobID = strings.Repeat("0", 26)

func checkLabels(at *yamldoc.Value, labels map[string]string) {
	if len(labels) > maxLabels {
		at.Errorf("there are %d labels, and the limit is %d", len(labels), maxLabels)
		return
	}
	for key, value := range labels {
		config.CheckKey(at.Field(key), key)
		expanded := strings.ReplaceAll(value, model.JobIDPlaceholder, sampleJobID)
		if len(validation.IsValidLabelValue(expanded)) > 0 {
			at.Field(key).Errorf("%q is not a valid label value; "+
				"use up to 63 letters, digits, '-', '_' or '.', and begin and end with a letter or digit", value)
		}
	}
}
