package claims

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

const sharedClaimInEndsGangRole = "Muster cannot count a resource claim that the members of an endsGang role share; " +
	"give the role one member, or a claim template"

// Submitted reads the claims of submitted gangs, whose Pods do not exist until the gang is placed.
type Submitted struct {
	Reader *Reader
	Cache  *cache.Cache
	// ClusterName is this cluster's name in gang records.
	ClusterName string
}

// ReadClaims returns the gang's roles, with what their claims ask of a node now.
//
// The devices of a claim that a role's members share must be requested only once. So a role of 4 such
// members becomes two roles: 1 member that requests the devices, and 3 members that do not.
func (s *Submitted) ReadClaims(r *gang.Record) ([]model.Role, error) {
	var roles []model.Role
	var pods []*corev1.Pod // There is one for each of roles.
	for i, role := range r.Roles {
		pod, err := podFromTemplate(r.Name, role.Template)
		if err != nil {
			return nil, err
		}
		role = s.withoutResolvedClaims(role, pod)
		if role.Count > 1 && namesResourceClaim(pod) {
			// If the previous role has the same template, its first member requests the devices.
			repeatsTemplate := i > 0 && slices.Equal(r.Roles[i-1].Template, role.Template)
			switch {
			case role.EndsGang:
				role.Needs.Unsupported = sharedClaimInEndsGangRole
			case !repeatsTemplate:
				first, others := splitFirstMember(role)
				roles = append(roles, first)
				pods = append(pods, pod)
				role = others
			}
		}
		roles = append(roles, role)
		pods = append(pods, pod)
	}
	members := make([]Member, len(roles))
	for i := range roles {
		members[i] = Member{Pod: pods[i], Role: &roles[i], Count: roles[i].Min}
	}
	s.Reader.Resolve(members)
	return roles, nil
}

// WatchClaims calls changed whenever the result of ReadClaims may have changed, until ctx ends.
func (s *Submitted) WatchClaims(ctx context.Context, changed func()) error {
	return cache.Watch(ctx, Watchers(s.Cache, func(string) { changed() })...)
}

func podFromTemplate(name string, encoded []byte) (*corev1.Pod, error) {
	var template model.Template
	if err := json.Unmarshal(encoded, &template); err != nil {
		return nil, err
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: template.Namespace, Name: name, Labels: template.Labels},
		Spec:       template.Spec,
	}, nil
}

// withoutResolvedClaims resets a role to what its template needs, dropping whatever an earlier Resolve added.
func (s *Submitted) withoutResolvedClaims(role model.Role, pod *corev1.Pod) model.Role {
	needs := model.NeedsOf(pod)
	needs.Unsupported = role.Needs.Unsupported
	if needs.Claims {
		needs.Cluster = s.ClusterName
	}
	role.Needs = needs
	role.Groups = nil
	role.Labels = pod.Labels
	return role.WithAdmitted(role.Admitted)
}

// namesResourceClaim reports whether the Pod uses a resource claim by its name, and not through a template.
func namesResourceClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool { return claim.ResourceClaimName != nil })
}

func splitFirstMember(role model.Role) (first, others model.Role) {
	first = role
	first.Count = 1
	first.Min = min(role.Min, 1)
	others = role
	others.Count -= first.Count
	others.Min -= first.Min
	return first, others
}
