package api

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

// GetObject reads an object of any resource.
func (c *Client) GetObject(
	ctx context.Context, resource schema.GroupVersionResource, namespace, name string,
) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	object, err := c.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	return object, Ignore(err, apierrors.IsNotFound)
}

// PatchWorkloadStatus writes the status of one of a workload's objects.
func (c *Client) PatchWorkloadStatus(ctx context.Context, namespace string, s workload.Status) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	objects := c.Dynamic.Resource(s.Resource).Namespace(namespace)
	_, err := objects.Patch(ctx, s.Name, types.MergePatchType, s.Patch, metav1.PatchOptions{}, s.Subresources...)
	return err
}

// DeleteJob deletes the Job that has this UID, and its Pods.
func (c *Client) DeleteJob(ctx context.Context, namespace, name string, uid types.UID) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	jobs := c.Dynamic.Resource(schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"})
	err := jobs.Namespace(namespace).Delete(ctx, name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &uid},
		// With the default policy, the Job's Pods would outlive the Job.
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	return Ignore(err, apierrors.IsNotFound, apierrors.IsConflict)
}
