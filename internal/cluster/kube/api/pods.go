package api

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// GetPod reads a Pod.
func (c *Client) GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return get[corev1.Pod](ctx, c.Core, "pods", namespace, name)
}

// GetNode reads a Node.
func (c *Client) GetNode(ctx context.Context, name string) (*corev1.Node, error) {
	return get[corev1.Node](ctx, c.Core, "nodes", "", name)
}

// ListPodsOnNode lists the Pods that are bound to a node, in every namespace.
func (c *Client) ListPodsOnNode(ctx context.Context, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	err := do(ctx, c.Core.Get().Resource("pods").Param("fieldSelector", "spec.nodeName="+node)).Into(&list)
	return pointersTo(list.Items), err
}

// HasPriorityClass reports whether the cluster has a PriorityClass of that name.
func (c *Client) HasPriorityClass(ctx context.Context, name string) (bool, error) {
	err := do(ctx, c.Core.Get().AbsPath("/apis/scheduling.k8s.io/v1/priorityclasses", name)).Error()
	return err == nil, Ignore(err, apierrors.IsNotFound)
}

// CreatePod returns the Pod as the API server stored it.
func (c *Client) CreatePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	stored := new(corev1.Pod)
	if err := do(ctx, c.Core.Post().Namespace(pod.Namespace).Resource("pods").Body(pod)).Into(stored); err != nil {
		return nil, err
	}
	return stored, nil
}

// BindPod binds the Pod that has this UID to a node, and adds the annotations in the same write.
func (c *Client) BindPod(ctx context.Context, pod *corev1.Pod, node string, annotations map[string]string) error {
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotations: annotations},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}
	return do(ctx, named(c.Core.Post(), "pods", pod).SubResource("binding").Body(binding)).Error()
}

// DeletePod deletes the Pod that has this UID, with the Pod's own grace period.
func (c *Client) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	return c.deleteByUID(ctx, "pods", pod, nil)
}

// ForceDeletePod deletes the Pod that has this UID, without waiting for its kubelet.
func (c *Client) ForceDeletePod(ctx context.Context, pod *corev1.Pod) error {
	return c.deleteByUID(ctx, "pods", pod, new(int64(0)))
}

// SetPodCondition changes the Pod that has this UID.
func (c *Client) SetPodCondition(ctx context.Context, pod *corev1.Pod, cond corev1.PodCondition) error {
	// The controller manager resets a DisruptionTarget condition that has no time, because it looks stale.
	cond.LastTransitionTime = metav1.Now()
	patch := struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status"`
	}{
		Metadata: metav1.ObjectMeta{UID: pod.UID},
		Status:   corev1.PodStatus{Conditions: []corev1.PodCondition{cond}},
	}
	return c.patchPodStatus(ctx, pod, mustJSON(patch))
}

// SetPodWaiting sets an unbound Pod's condition, and its nominated node, which may be "". It fails
// if the Pod has changed, so that a Pod which has just been bound is not marked as waiting.
func (c *Client) SetPodWaiting(ctx context.Context, pod *corev1.Pod, cond corev1.PodCondition, nominatedNode string) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Conditions    []corev1.PodCondition `json:"conditions"`
			NominatedNode string                `json:"nominatedNodeName"`
		} `json:"status"`
	}
	cond.LastTransitionTime = metav1.Now()
	patch.Metadata.ResourceVersion = pod.ResourceVersion
	patch.Status.Conditions = []corev1.PodCondition{cond}
	patch.Status.NominatedNode = nominatedNode
	return c.patchPodStatus(ctx, pod, mustJSON(patch))
}

func (c *Client) patchPodStatus(ctx context.Context, pod *corev1.Pod, patch []byte) error {
	return do(ctx, named(c.Core.Patch(types.StrategicMergePatchType), "pods", pod).SubResource("status").Body(patch)).Error()
}

// MetadataChange is a change to a Pod's metadata.
type MetadataChange struct {
	SetAnnotations   map[string]string
	RemoveLabels     []string
	RemoveFinalizers []string
}

// PatchPod changes the Pod that has this UID. It fails if another Pod has taken the name.
func (c *Client) PatchPod(ctx context.Context, pod *corev1.Pod, change MetadataChange) error {
	var patch struct {
		Metadata struct {
			UID              types.UID          `json:"uid"`
			Labels           map[string]*string `json:"labels,omitempty"`
			Annotations      map[string]string  `json:"annotations,omitempty"`
			RemoveFinalizers []string           `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
		} `json:"metadata"`
	}
	patch.Metadata.UID = pod.UID
	patch.Metadata.Annotations = change.SetAnnotations
	patch.Metadata.RemoveFinalizers = change.RemoveFinalizers
	patch.Metadata.Labels = map[string]*string{}
	for _, label := range change.RemoveLabels {
		patch.Metadata.Labels[label] = nil // A null value removes the label.
	}
	return do(ctx, named(c.Core.Patch(types.StrategicMergePatchType), "pods", pod).Body(mustJSON(patch))).Error()
}

// StreamLog opens a container's log. Only ctx bounds the call.
func (c *Client) StreamLog(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) (io.ReadCloser, error) {
	return named(c.Core.Get(), "pods", pod).SubResource("log").VersionedParams(&options, c.parameters).Stream(ctx)
}
