package api

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// CreateResourceClaim overwrites *claim with the claim as the API server stored it.
func (c *Client) CreateResourceClaim(ctx context.Context, claim *resourcev1.ResourceClaim) error {
	return do(ctx, c.Resource.Post().Namespace(claim.Namespace).Resource("resourceclaims").Body(claim)).Into(claim)
}

// DeleteResourceClaim deletes the claim that has this UID.
func (c *Client) DeleteResourceClaim(ctx context.Context, claim *resourcev1.ResourceClaim) error {
	options := metav1.NewPreconditionDeleteOptions(string(claim.UID))
	err := do(ctx, named(c.Resource.Delete(), "resourceclaims", claim).Body(options)).Error()
	return Ignore(err, apierrors.IsNotFound, apierrors.IsConflict)
}

// SetExtendedClaim tells the kubelet of the Pod that has this UID which claim has the devices
// for its extended resources. It returns the Pod as the API server stored it.
func (c *Client) SetExtendedClaim(ctx context.Context, pod *corev1.Pod, claim *corev1.PodExtendedResourceClaimStatus) (*corev1.Pod, error) {
	patch := struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status"`
	}{
		Metadata: metav1.ObjectMeta{UID: pod.UID},
		Status:   corev1.PodStatus{ExtendedResourceClaimStatus: claim},
	}
	stored := new(corev1.Pod)
	request := named(c.Core.Patch(types.MergePatchType), "pods", pod).SubResource("status")
	return stored, do(ctx, request.Body(mustJSON(patch))).Into(stored)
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
