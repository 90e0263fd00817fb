package api

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// AnnotateVolumeClaim sets annotations, and removes those whose value is nil. It fails if the claim has changed since it was read.
func (c *Client) AnnotateVolumeClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, annotations map[string]*string) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = claim.ResourceVersion
	patch.Metadata.Annotations = annotations
	return do(ctx, named(c.Core.Patch(types.MergePatchType), "persistentvolumeclaims", claim).Body(mustJSON(patch))).Error()
}

// UpdateVolume fails if the volume has changed since it was read.
func (c *Client) UpdateVolume(ctx context.Context, volume *corev1.PersistentVolume) error {
	return do(ctx, c.Core.Put().Resource("persistentvolumes").Name(volume.Name).Body(volume)).Error()
}

// GetResourceClaim reads a ResourceClaim.
func (c *Client) GetResourceClaim(ctx context.Context, namespace, name string) (*resourcev1.ResourceClaim, error) {
	return get[resourcev1.ResourceClaim](ctx, c.Resource, "resourceclaims", namespace, name)
}

// ListResourceClaims lists the ResourceClaims of every namespace.
func (c *Client) ListResourceClaims(ctx context.Context) ([]*resourcev1.ResourceClaim, error) {
	var list resourcev1.ResourceClaimList
	err := do(ctx, c.Resource.Get().Resource("resourceclaims")).Into(&list)
	return pointersTo(list.Items), err
}

// PatchResourceClaim merges metadata into a claim, and overwrites *claim with the result.
func (c *Client) PatchResourceClaim(ctx context.Context, claim *resourcev1.ResourceClaim, metadata metav1.ObjectMeta) error {
	patch := mustJSON(metav1.PartialObjectMetadata{ObjectMeta: metadata})
	return do(ctx, named(c.Resource.Patch(types.MergePatchType), "resourceclaims", claim).Body(patch)).Into(claim)
}

// UpdateResourceClaimStatus fails if the claim has changed since it was read.
func (c *Client) UpdateResourceClaimStatus(ctx context.Context, claim *resourcev1.ResourceClaim) error {
	return do(ctx, named(c.Resource.Put(), "resourceclaims", claim).SubResource("status").Body(claim)).Error()
}
