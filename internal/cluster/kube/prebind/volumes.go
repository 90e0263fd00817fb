package prebind

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
)

// annotationChosenNode is on a volume claim for which Muster has selected a node. A provisioner that fails
// on that node removes Kubernetes' own annotation, so a claim that has only this annotation has failed.
const annotationChosenNode = "muster.dev/selected-node"

// bindVolumes makes one pass over the claimants' volume claims. It returns [cluster.NotReady] until Kubernetes has bound them all.
func (b *Binder) bindVolumes(ctx context.Context, claimants []claimant) error {
	pass := &volumePass{
		client:       b.API,
		claims:       b.Claims,
		handled:      sets.New[*corev1.PersistentVolumeClaim](),
		takenVolumes: sets.New[string](),
	}
	// The choices are made in rank order, so that every pass makes the same choices.
	for _, m := range claimants {
		for _, entry := range b.Claims.VolumeClaimsOf(m.pod) {
			pass.plan(m, entry)
		}
	}
	if err := pass.steps.run(ctx, b.API); err != nil {
		return err
	}
	return pass.notReady
}

// volumePass is one pass over the volume claims of a gang.
type volumePass struct {
	client *api.Client
	claims *claims.Reader

	steps stepList
	// handled has the claims that already have a step. Several members may share a claim.
	handled sets.Set[*corev1.PersistentVolumeClaim]
	// takenVolumes has the names of the volumes that this pass has chosen.
	takenVolumes sets.Set[string]
	// notReady names the first claim that is not yet bound.
	notReady error
}

// plan adds the step, if one is needed, that takes a claim towards a volume which the member's node can use.
func (p *volumePass) plan(m claimant, entry claims.VolumeClaim) {
	claim := entry.Claim
	if claim == nil {
		p.waitFor(entry.Name)
		return
	}
	if volume := p.claims.BoundVolume(claim); volume != nil {
		if !claims.CanReach(m.node, volume) {
			p.steps.add(m.Member, failWith(api.Racef("the volume of its claim %s is out of the node's reach", entry.Name)))
		}
		return
	}
	p.waitFor(entry.Name)
	class := p.claims.DelayedBindingClass(claim)
	isProvisioning := claim.Annotations[claims.AnnotationSelectedNode] != ""
	if class == nil || isProvisioning || p.handled.Has(claim) {
		return
	}
	p.handled.Insert(claim)
	bind := p.chooseVolume(m, claim, class)
	p.steps.add(m.Member, func(ctx context.Context) error {
		// A conflict means that the cache is behind. The next pass will have the newer object.
		return api.Ignore(bind(ctx), apierrors.IsConflict)
	})
}

func (p *volumePass) waitFor(claim string) {
	if p.notReady == nil {
		p.notReady = cluster.NotReady(fmt.Sprintf("the volume claim %s is not yet bound; see kubectl describe pvc %[1]s", claim))
	}
}

// chooseVolume is for a claim that waits for its first consumer. It prefers a volume that exists to a new volume.
func (p *volumePass) chooseVolume(m claimant, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) step {
	if failedNode := claim.Annotations[annotationChosenNode]; failedNode != "" {
		return func(ctx context.Context) error {
			if err := p.selectNode(ctx, claim, nil); err != nil {
				return err
			}
			return api.Racef("the provisioner of its volume claim %s gave up on %s", claim.Name, failedNode)
		}
	}
	for _, volume := range p.claims.MatchingVolumes(claim) {
		if !p.takenVolumes.Has(volume.Name) && claims.NodeMatches(m.node, claims.VolumeNodes(volume)) {
			p.takenVolumes.Insert(volume.Name)
			return func(ctx context.Context) error { return p.setClaimRef(ctx, volume, claim) }
		}
	}
	if claims.Provisions(class) {
		return func(ctx context.Context) error { return p.selectNode(ctx, claim, &m.Node) }
	}
	return failWith(api.Racef("no free volume that the node can reach suits its claim %s", claim.Name))
}

func failWith(err error) step {
	return func(context.Context) error { return err }
}

// selectNode asks the claim's provisioner for a volume that the node can use. A nil node removes the last selection.
func (p *volumePass) selectNode(ctx context.Context, claim *corev1.PersistentVolumeClaim, node *string) error {
	annotations := map[string]*string{claims.AnnotationSelectedNode: node, annotationChosenNode: node}
	return p.client.RetryIfDenied(ctx, func() error { return p.client.AnnotateVolumeClaim(ctx, claim, annotations) })
}

// setClaimRef names the claim in the volume. Kubernetes then binds the two.
func (p *volumePass) setClaimRef(ctx context.Context, volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) error {
	if volume.Spec.ClaimRef != nil {
		return nil
	}
	volume = volume.DeepCopy()
	volume.Spec.ClaimRef = &corev1.ObjectReference{
		APIVersion: "v1",
		Kind:       "PersistentVolumeClaim",
		Namespace:  claim.Namespace,
		Name:       claim.Name,
		UID:        claim.UID,
	}
	metav1.SetMetaDataAnnotation(&volume.ObjectMeta, claims.AnnotationBoundByController, "yes")
	return p.client.RetryIfDenied(ctx, func() error { return p.client.UpdateVolume(ctx, volume) })
}
