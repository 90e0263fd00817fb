package jobfile

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// member is where a role, an Armada job or a Pod states what it asks for.
type member struct {
	pool config.Pool
	// size is the gang's, or 0 if that is in doubt.
	size int
	// timeLimit, if it is set, takes the place of the Pod's.
	timeLimit time.Duration

	pod, requests, grace *yamldoc.Value
	// annotations are laid over shared, which is nil but in the short form.
	annotations, shared *yamldoc.Value
}

func newMember(pod, annotations *yamldoc.Value, pool config.Pool, size int) member {
	return member{
		pool: pool, size: size, pod: pod, annotations: annotations,
		requests: pod.Field("containers").Index(0).Field("resources", "requests"), grace: pod.Field("terminationGracePeriodSeconds"),
	}
}

// sunk finds one of SUNK's annotations.
func (m member) sunk(name string) *yamldoc.Value {
	own := m.annotations.Field(model.SunkPrefix + name)
	if !own.Present() && m.shared != nil {
		return m.shared.Field(model.SunkPrefix + name)
	}
	return own
}

// submit makes the role of a member that Muster is to create, and on a Slurm pool its placeholder.
func (r *reader) submit(at *yamldoc.Value, m member, template model.Template) (model.Role, *model.Placeholder) {
	pod, slurm := &template.Spec, m.pool.Slurm
	if slurm != nil && pod.TerminationGracePeriodSeconds == nil {
		pod.TerminationGracePeriodSeconds = new(min(slurm.MaxGrace(), corev1.DefaultTerminationGracePeriodSeconds))
	}
	role := newRole(at, template)
	role.TimeLimit = cmp.Or(m.timeLimit, role.TimeLimit)
	if role.Needs.Claims && m.pool.Kubernetes {
		role.Needs.Awaited = model.ClaimsUnread
	} else if len(pod.ResourceClaims) > 0 {
		role.Needs.Unsupported = "only a Kubernetes cluster has resource claims, and pool " + m.pool.Name + " has none; request the devices as extended resources"
	}
	p := r.placeholder(m, pod)
	if p == nil {
		return role, nil
	}
	if p.Minutes == 0 && role.TimeLimit > 0 {
		// Slurm counts from the grant, and Muster from when the members run.
		p.Minutes = int64((role.TimeLimit+time.Minute-1)/time.Minute) + 1
	}
	own := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: role.Namespace, Labels: role.Labels}, Spec: *pod}
	role.Needs.Unsupported = cmp.Or(role.Needs.Unsupported, role.Needs.UnsupportedOnSlurm(p, own))
	return role, p
}
