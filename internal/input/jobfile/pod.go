package jobfile

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const (
	maxLabels      = 100
	maxAnnotations = 1000
	// Adding up init containers takes their number times that of the resources.
	maxContainers = 100
	maxTemplate   = 1 << 20
	maxSeconds    = int64(yamldoc.MaxDuration / time.Second)
)

// newRole works out what a template needs. The caller fills in the rest.
func newRole(at *yamldoc.Value, template model.Template) (role model.Role) {
	pod := &template.Spec
	var err error
	role.Template, err = json.Marshal(template)
	if err != nil {
		at.Errorf("%v", err)
	} else if len(role.Template) > maxTemplate {
		at.Errorf("this member's description is larger than the limit of %d MiB", maxTemplate>>20)
	}
	if at.Faulty() {
		return role
	}
	for name, q := range model.Requests(pod) {
		if q.Cmp(yamldoc.MaxQuantity) > 0 {
			at.Errorf("this member's requests for %s add up to more than the limit of 1Pi", name)
		}
	}
	role.Namespace, role.Labels = template.Namespace, template.Labels
	role.Needs = model.NeedsOf(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: role.Namespace, Labels: role.Labels}, Spec: *pod})
	if pod.ActiveDeadlineSeconds != nil {
		role.TimeLimit = time.Duration(*pod.ActiveDeadlineSeconds) * time.Second
	}
	return role
}

// keep accounts for a role that the file adds to a gang.
func (r *reader) keep(podAt *yamldoc.Value, role model.Role) {
	if why := role.Needs.Unsupported; why != "" {
		wait := events.Fault{Path: podAt.Path(), Line: podAt.Line(), Message: "the gang will wait, since " + why}
		podAt.Warnf("%s", wait.Message)
		r.unsupported = append(r.unsupported, wait)
	}
	// The role repeats its template's labels, and so may each term, through matchLabelKeys.
	if len(role.Labels)+len(role.Needs.Affinity)+len(role.Needs.AntiAffinity)+len(role.Needs.Spread) > 0 {
		copies, _ := json.Marshal([]any{role.Labels, role.Needs.Affinity, role.Needs.AntiAffinity, role.Needs.Spread}) // strings always encode
		r.countCopies(podAt, len(copies))
	}
}

func (r *reader) countCopies(at *yamldoc.Value, bytes int) {
	r.copied += bytes
	if r.copied > maxCopiedBytes {
		at.Errorf("the labels and annotations, copied to each role, and Pod affinity terms pass the limit of %d MiB in all; use fewer", maxCopiedBytes>>20)
	}
}

// reach says whom a gang of the class may preempt, as far as one of its Pods goes.
func reach(class model.PriorityClass, pod *corev1.PodSpec) model.PreemptionScope {
	switch {
	case pod.PreemptionPolicy != nil && *pod.PreemptionPolicy == corev1.PreemptNever:
		return model.PreemptNone
	case class.Name == config.DefaultClass || class.Name == "armada-preemptible":
		// Their value of 1000 is above that of a Pod with no class, which nobody chose to rank below them.
		return model.PreemptOnlyPreemptible
	}
	return model.PreemptAny
}

func (r *reader) namespace(at *yamldoc.Value) string {
	allowed := r.queue.SubmissionNamespaces()
	namespace := cmp.Or(at.Text(), allowed[0])
	config.CheckNamespace(at, namespace)
	if len(r.rules.Queues) > 0 && r.queueExists {
		r.checkAllowed(at, "namespace", namespace, allowed)
	}
	return namespace
}

// CheckTemplate checks what Muster reads of a Pod, or of a template, in a Kubernetes manifest.
func CheckTemplate(at *yamldoc.Value, template *corev1.PodTemplateSpec) {
	checkLabels(at.Field("metadata", "labels"), template.Labels)
	checkPod(at.Field("spec"), &template.Spec)
}

func checkPod(at *yamldoc.Value, pod *corev1.PodSpec) {
	if len(pod.Containers) == 0 {
		at.Field("containers").Errorf("list at least one container")
	}
	checkContainers(at.Field("containers"), pod.Containers)
	checkPodFields(at, pod)
}

func checkPodFields(at *yamldoc.Value, pod *corev1.PodSpec) {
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
	oneOf(at.Field("preemptionPolicy"), corev1.PreemptLowerPriority, corev1.PreemptLowerPriority, corev1.PreemptNever)
	checkAffinity(at.Field("affinity"), pod.Affinity)
	checkSpread(at.Field("topologySpreadConstraints"), pod.TopologySpreadConstraints)
}

func checkSeconds(at *yamldoc.Value, seconds *int64, least int64) {
	if seconds != nil && (*seconds < least || *seconds > maxSeconds) {
		at.Errorf("must be from %d to %d", least, maxSeconds)
	}
}

func checkContainers(at *yamldoc.Value, containers []corev1.Container) {
	if len(containers) > maxContainers {
		at.Errorf("there are %d containers, and the limit is %d", len(containers), maxContainers)
		return
	}
	for i := range containers {
		c, at := &containers[i], at.Index(i)
		checkRequirements(at.Field("resources"), &c.Resources)
		for j, variable := range c.Env {
			checkVariable(at.Field("env").Index(j).Field("name"), variable.Name)
		}
	}
}

func checkRequirements(at *yamldoc.Value, resources *corev1.ResourceRequirements) {
	checkResources(at.Field("requests"), resources.Requests)
	checkResources(at.Field("limits"), resources.Limits)
	for name, request := range resources.Requests {
		if limit, set := resources.Limits[name]; set && request.Cmp(limit) > 0 && !at.Field("limits", string(name)).Faulty() {
			at.Field("requests", string(name)).Errorf("the request is above the limit of %s; lower it or raise the limit", &limit)
		}
	}
}

func checkResources(at *yamldoc.Value, resources corev1.ResourceList) {
	for name, q := range resources {
		at := at.Field(string(name))
		config.CheckKey(at, string(name))
		if name != corev1.ResourceCPU && !model.InBytes(string(name)) && q.MilliValue()%1000 != 0 {
			at.Errorf("%s comes only in whole units; round it up", name)
		}
	}
}

func checkVariable(at *yamldoc.Value, name string) {
	if len(validation.IsRelaxedEnvVarName(name)) > 0 {
		at.Errorf("this is not a variable's name; use printable ASCII with no '='") // what follows a '=' may be a secret
	}
}

func checkLabels(at *yamldoc.Value, labels map[string]string) {
	if len(labels) > maxLabels {
		at.Errorf("there are %d labels, and the limit is %d", len(labels), maxLabels)
		return
	}
	for key, value := range labels {
		config.CheckKey(at.Field(key), key)
		// The job id that replaces the placeholder is 26 letters and digits.
		if len(validation.IsValidLabelValue(strings.ReplaceAll(value, model.JobIDPlaceholder, strings.Repeat("0", 26)))) > 0 {
			at.Field(key).Errorf("%q is not a valid label value; use up to 63 letters, digits, '-', '_' or '.', and begin and end with a letter or digit", value)
		}
	}
}
