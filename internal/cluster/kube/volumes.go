package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
)

// annotationSelected is on a volume claim for which Muster has chosen a node. A provisioner
// that fails there removes Kubernetes' own annotation, and this one shows that it has.
const annotationSelected = "muster.dev/selected-node"

// claimant is a member with claims, its Pod and its node.
type claimant struct {
	cluster.Member
	pod  *corev1.Pod
	node *corev1.Node
}

// meetClaims binds the members' volumes, and then gives them their devices. It
// returns [cluster.NotReady] while it waits for Kubernetes.
func (c *Cluster) meetClaims(ctx context.Context, a cluster.Attempt, members []cluster.Member) error {
	var claimants []claimant
	for _, m := range members {
		if !m.Role().Needs.Claims {
			continue
		}
		pod, err := c.find(ctx, a, m.Handle)
		if err != nil {
			return err
		}
		if node := c.nodes.Get("", m.Node); node == nil {
			return cluster.NotReady("its node " + m.Node + " is not yet seen")
		} else if pod != nil && pod.Spec.NodeName == "" { // what else has become of it, its Binding will tell
			claimants = append(claimants, claimant{m, pod, node})
		}
	}
	if err := c.bindVolumes(ctx, claimants); err != nil {
		return err
	}
	return c.reserveDevices(ctx, a, claimants)
}

// volumePass is one pass over a gang's volume claims.
type volumePass struct {
	*Cluster
	// begun has the claims that some member has seen to, and taken their volumes.
	begun   map[*corev1.PersistentVolumeClaim]bool
	taken   map[string]bool
	pending error
}

func (c *Cluster) bindVolumes(ctx context.Context, claimants []claimant) error {
	b := &volumePass{Cluster: c, begun: map[*corev1.PersistentVolumeClaim]bool{}, taken: map[string]bool{}}
	// The choices come in rank order, so that each pass makes the same ones.
	calls, members := map[int][]func(context.Context) error{}, []cluster.Member{}
	for _, m := range claimants {
		for _, claim := range c.claims.VolumesOf(m.pod) {
			if call := b.next(m, claim); call != nil {
				calls[m.Rank] = append(calls[m.Rank], call)
			}
		}
		if calls[m.Rank] != nil {
			members = append(members, m.Member)
		}
	}
	return cmp.Or(c.eachMember(ctx, members, func(m cluster.Member) (err error) {
		for i := 0; i < len(calls[m.Rank]) && err == nil; i++ {
			err = ignore(calls[m.Rank][i](ctx), apierrors.IsConflict) // the cache is behind, and the next pass will see
		}
		return err
	}), b.pending)
}

// next is the call that takes a claim towards being bound within the member's reach, or nil.
func (b *volumePass) next(m claimant, v claims.VolumeClaim) func(context.Context) error {
	refuse := func(format string, args ...any) func(context.Context) error {
		return func(context.Context) error { return refusal{fmt.Errorf(format, args...), true} }
	}
	if v.Claim != nil {
		if bound := b.claims.BoundVolume(v.Claim); bound != nil && !claims.Reaches(m.node, claims.Reach(bound)) {
			return refuse("the volume of its claim %s is out of the node's reach", v.Name)
		} else if bound != nil {
			return nil
		}
	}
	b.pending = cmp.Or[error](b.pending, cluster.NotReady(fmt.Sprintf("the volume claim %s is not yet bound; see kubectl describe pvc %[1]s", v.Name)))
	if v.Claim == nil || b.begun[v.Claim] || b.claims.WaitingClass(v.Claim) == nil || v.Claim.Annotations[claims.SelectedNode] != "" {
		return nil
	}
	b.begun[v.Claim] = true
	free := slices.DeleteFunc(b.claims.Suiting(v.Claim), func(free *corev1.PersistentVolume) bool {
		return b.taken[free.Name] || !claims.Reaches(m.node, claims.Reach(free))
	})
	switch {
	case v.Claim.Annotations[annotationSelected] != "":
		failed := refuse("the provisioner of its volume claim %s gave up on %s", v.Name, v.Claim.Annotations[annotationSelected])
		return func(ctx context.Context) error { return cmp.Or(b.selectNode(ctx, v.Claim, ""), failed(ctx)) }
	case len(free) > 0:
		b.taken[free[0].Name] = true
		return func(ctx context.Context) error { return b.prebind(ctx, free[0], v.Claim) }
	case claims.Provisions(b.claims.WaitingClass(v.Claim)):
		return func(ctx context.Context) error { return b.selectNode(ctx, v.Claim, m.Node) }
	}
	return refuse("no free volume that the node can reach suits its claim %s", v.Name)
}

// selectNode has a claim provisioned for a node. With none, it forgets the last.
func (c *Cluster) selectNode(ctx context.Context, claim *corev1.PersistentVolumeClaim, node string) error {
	value := &node
	if node == "" {
		value = nil
	}
	patch := struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}{}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = claim.ResourceVersion, map[string]*string{claims.SelectedNode: value, annotationSelected: value}
	return c.insist(ctx, func() error {
		return do(ctx, c.core.Patch(types.MergePatchType).Namespace(claim.Namespace).Resource("persistentvolumeclaims").Name(claim.Name).Body(mustJSON(patch))).Error()
	})
}

// prebind names the claim in the volume. Kubernetes then binds the two.
func (c *Cluster) prebind(ctx context.Context, free *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) error {
	if free.Spec.ClaimRef != nil {
		return nil
	}
	bound := free.DeepCopy()
	bound.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	metav1.SetMetaDataAnnotation(&bound.ObjectMeta, claims.BoundByController, "yes")
	return c.insist(ctx, func() error {
		return do(ctx, c.core.Put().Resource("persistentvolumes").Name(bound.Name).Body(bound)).Error()
	})
}
