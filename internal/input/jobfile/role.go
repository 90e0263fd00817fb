package jobfile

import (
	"cmp"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const maxTemplateBytes = 1 << 20

// memberSource says where a role, an Armada job or a Pod states what it asks for, and which gang it is in.
type memberSource struct {
	pool config.Pool
	// gangSize may be unknownSize.
	gangSize int
	// gangTimeLimit, unless it is 0, replaces the Pod's activeDeadlineSeconds.
	gangTimeLimit time.Duration

	podSpec     *yamldoc.Value
	requests    *yamldoc.Value
	gracePeriod *yamldoc.Value
	annotations *yamldoc.Value
	// gangAnnotations apply unless the member's own annotations override them. Only the short form has any.
	gangAnnotations *yamldoc.Value
}

// newMemberSource is for an Armada job or a Pod, which state everything in a Pod spec and annotations.
func newMemberSource(podSpec, annotations *yamldoc.Value, pool config.Pool, gangSize int) memberSource {
	return memberSource{
		pool:        pool,
		gangSize:    gangSize,
		podSpec:     podSpec,
		requests:    podSpec.Field("containers").Index(0).Field("resources", "requests"),
		gracePeriod: podSpec.Field("terminationGracePeriodSeconds"),
		annotations: annotations,
	}
}

// makeRole makes the role of members that Muster is to create, and on a Slurm pool also
// their placeholder. The caller sets the role's name, counts and job set.
func (r *reader) makeRole(at *yamldoc.Value, member memberSource, template model.Template) (model.Role, *model.Placeholder) {
	pod := &template.Spec
	if slurm := member.pool.Slurm; slurm != nil && pod.TerminationGracePeriodSeconds == nil {
		pod.TerminationGracePeriodSeconds = new(min(slurm.MaxGrace(), corev1.DefaultTerminationGracePeriodSeconds))
	}
	role := roleFromTemplate(at, template)
	role.TimeLimit = cmp.Or(member.gangTimeLimit, role.TimeLimit)
	if role.Needs.Claims && member.pool.Kubernetes {
		role.Needs.Awaited = model.ClaimsUnread
	} else if len(pod.ResourceClaims) > 0 {
		role.Needs.Unsupported = "only a Kubernetes cluster has resource claims, and pool " + member.pool.Name +
			" has none; request the devices as extended resources"
	}

	placeholder := r.checkForPool(member, pod)
	if placeholder == nil {
		return role, nil
	}
	if placeholder.Minutes == 0 && role.TimeLimit > 0 {
		// Slurm's limit runs from the allocation and Muster's from the members' start, so Slurm's gets one more minute.
		placeholder.Minutes = roundUpTo(time.Minute, role.TimeLimit) + 1
	}
	role.Needs.Unsupported = cmp.Or(role.Needs.Unsupported, role.Needs.UnsupportedOnSlurm(placeholder, podOf(role, pod)))
	return role, placeholder
}

// roleFromTemplate encodes a template and, unless the member has a fault, works out what the template needs.
func roleFromTemplate(at *yamldoc.Value, template model.Template) model.Role {
	encoded, err := json.Marshal(template)
	if err != nil {
		at.Errorf("%v", err)
	} else if len(encoded) > maxTemplateBytes {
		at.Errorf("this member's description is larger than the limit of %d MiB", maxTemplateBytes>>20)
	}
	role := model.Role{Template: encoded}
	if at.Faulty() {
		return role
	}
	pod := &template.Spec
	for name, total := range model.Requests(pod) {
		if total.Cmp(yamldoc.MaxQuantity) > 0 {
			at.Errorf("this member's requests for %s add up to more than the limit of 1Pi", name)
		}
	}
	role.Namespace = template.Namespace
	role.Labels = template.Labels
	role.Needs = model.NeedsOf(podOf(role, pod))
	if pod.ActiveDeadlineSeconds != nil {
		role.TimeLimit = time.Duration(*pod.ActiveDeadlineSeconds) * time.Second
	}
	return role
}

func podOf(role model.Role, spec *corev1.PodSpec) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: role.Namespace, Labels: role.Labels}, Spec: *spec}
}

// recordRole is called once for each role that is added to a piece. It warns of an
// unsupported constraint, and counts the bytes that the role repeats.
func (r *reader) recordRole(podAt *yamldoc.Value, role model.Role) {
	needs := role.Needs
	if needs.Unsupported != "" {
		message := "the gang will wait, since " + needs.Unsupported
		podAt.Warnf("%s", message)
		r.unsupported = append(r.unsupported, faultAt(podAt, message))
	}
	// The role repeats its template's labels, and each affinity term may repeat them through matchLabelKeys.
	if len(role.Labels)+len(needs.Affinity)+len(needs.AntiAffinity)+len(needs.Spread) > 0 {
		repeated, _ := json.Marshal([]any{role.Labels, needs.Affinity, needs.AntiAffinity, needs.Spread}) // Strings always encode.
		r.countCopiedBytes(podAt, len(repeated))
	}
}

func neverPreempts(pod *corev1.PodSpec) bool {
	return pod.PreemptionPolicy != nil && *pod.PreemptionPolicy == corev1.PreemptNever
}

// classPreemptionScope says whom a submitted gang of a priority class may preempt.
func classPreemptionScope(class model.PriorityClass) model.PreemptionScope {
	if class.Name == config.DefaultClass || class.Name == "armada-preemptible" {
		// The built-in classes have the value 1000, and a Pod with no class has 0.
		// Nobody chose that order, so it must not be a reason to preempt such a Pod.
		return model.PreemptOnlyPreemptible
	}
	return model.PreemptAny
}

// roundUpTo returns a duration as a number of whole units. For example, 61 seconds are 2 minutes.
func roundUpTo(unit, d time.Duration) int64 { return int64((d + unit - 1) / unit) }
