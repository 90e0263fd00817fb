package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// claimCaches have all that volume claims and resource claims depend on.
type claimCaches struct {
	volumeClaims   *informer[*corev1.PersistentVolumeClaim]
	volumes        *informer[*corev1.PersistentVolume]
	storageClasses *informer[*storagev1.StorageClass]
	resourceClaims *informer[*resourcev1.ResourceClaim]
	templates      *informer[*resourcev1.ResourceClaimTemplate]
	deviceClasses  *informer[*resourcev1.DeviceClass]
	slices         *informer[*resourcev1.ResourceSlice]

	claims *claims.Reader
	// counted are the claims' resources that the nodes last had.
	counted atomic.Pointer[sets.Set[string]]
	// allocating keeps two gangs from being given one device.
	allocating sync.Mutex
}

func (c *Cluster) openClaims() {
	c.volumeClaims = builtIn(c.core, "persistentvolumeclaims", "", new(corev1.PersistentVolumeClaim), nil, nil)
	c.volumes = builtIn(c.core, "persistentvolumes", "", new(corev1.PersistentVolume), nil, nil)
	c.storageClasses = builtIn(c.storage, "storageclasses", "", new(storagev1.StorageClass), nil, nil)
	c.resourceClaims = optional(c.resource, "resourceclaims", new(resourcev1.ResourceClaim))
	c.templates = optional(c.resource, "resourceclaimtemplates", new(resourcev1.ResourceClaimTemplate))
	c.deviceClasses = optional(c.resource, "deviceclasses", new(resourcev1.DeviceClass))
	c.slices = optional(c.resource, "resourceslices", new(resourcev1.ResourceSlice))
	c.counted.Store(new(sets.Set[string]))
	c.claims = claims.NewReader(claims.Objects{
		Nodes: c.nodes, VolumeClaims: c.volumeClaims, Volumes: c.volumes, StorageClasses: c.storageClasses,
		DeviceClasses: c.deviceClasses, Slices: c.slices, ResourceClaims: c.resourceClaims, Templates: c.templates,
		PodGroup: c.podGroup, Covers: c.settings.Covers,
	})
}

func (c *Cluster) podGroup(pod *corev1.Pod) *schedulingv1beta1.PodGroup {
	if g := pod.Spec.SchedulingGroup; g != nil && g.PodGroupName != nil {
		group, o := new(schedulingv1beta1.PodGroup), objects{c}.Object(workload.NativeGroup(pod.Namespace, *g.PodGroupName))
		if o != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, group) == nil {
			return group
		}
	}
	return nil
}

// ReadClaims gives a role's first member a role of its own, if it is to ask for a resource claim that they all share.
func (c *Cluster) ReadClaims(r *gang.Record) (roles []model.Role, err error) {
	var pods []*corev1.Pod
	for i, role := range r.Roles {
		var template model.Template
		if err := json.Unmarshal(role.Template, &template); err != nil {
			return nil, err
		}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: template.Namespace, Name: r.Name, Labels: template.Labels}, Spec: template.Spec}
		unsupported := role.Needs.Unsupported
		role.Needs, role.Groups, role.Labels = model.NeedsOf(pod), nil, template.Labels
		role.Needs.Unsupported = unsupported
		if role.Needs.Claims {
			role.Needs.Cluster = c.name
		}
		shares := slices.ContainsFunc(pod.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool { return claim.ResourceClaimName != nil })
		if shares && role.Count > 1 && role.EndsGang {
			role.Needs.Unsupported = "Muster cannot count a resource claim that the members of an endsGang role share; give the role one member, or a claim template"
		} else if shares && role.Count > 1 && (i == 0 || !slices.Equal(r.Roles[i-1].Template, role.Template)) {
			first := role
			first.Count, first.Min = 1, min(role.Min, 1)
			role.Count, role.Min = role.Count-1, role.Min-first.Min
			roles, pods = append(roles, first), append(pods, pod)
		}
		roles, pods = append(roles, role), append(pods, pod)
	}
	members := make([]claims.Member, len(roles))
	for i := range roles {
		members[i] = claims.Member{Pod: pods[i], Role: &roles[i], Count: roles[i].Min}
	}
	c.claims.Resolve(members)
	return roles, nil
}

// WatchClaims calls changed whenever what claims ask of a node may have changed.
func (c *Cluster) WatchClaims(ctx context.Context, changed func()) error {
	return follow(ctx, c.claimWatchers(func(string) { changed() })...)
}

// claimWatchers call changed with the namespace whose Pods a change may bear on, or "" for all.
func (c *Cluster) claimWatchers(changed func(namespace string)) []watcher {
	return []watcher{
		inNamespace(c.volumeClaims, changed), inNamespace(c.volumes, changed), inNamespace(c.storageClasses, changed),
		inNamespace(c.templates, changed), inNamespace(c.deviceClasses, changed), inNamespace(c.slices, changed),
		c.resourceClaims.on(func(old, now *resourcev1.ResourceClaim) {
			if allocated(old) != allocated(now) { // its devices may be ones that any namespace waits for
				changed("")
			} else {
				changed(cmp.Or(now, old).Namespace)
			}
		}),
		c.nodes.on(func(old, now *corev1.Node) {
			if old == nil || now != nil && !maps.Equal(old.Labels, now.Labels) {
				changed("")
			}
		}),
	}
}

func inNamespace[T object](i *informer[T], changed func(namespace string)) watcher {
	return i.on(func(old, now T) { changed(cmp.Or(now, old).GetNamespace()) })
}

func allocated(claim *resourcev1.ResourceClaim) bool {
	return claim != nil && claim.Status.Allocation != nil
}
