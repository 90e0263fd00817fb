package api

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// CreateEvent succeeds if an Event of that name exists already.
func (c *Client) CreateEvent(ctx context.Context, event *corev1.Event) error {
	err := do(ctx, c.Core.Post().Namespace(event.Namespace).Resource("events").Body(event)).Error()
	return Ignore(err, apierrors.IsAlreadyExists)
}

// ListKubeletEvents lists the Events that kubelets have written in a namespace.
func (c *Client) ListKubeletEvents(ctx context.Context, namespace string) ([]*corev1.Event, error) {
	var list corev1.EventList
	err := do(ctx, c.Core.Get().Namespace(namespace).Resource("events").Param("fieldSelector", "source=kubelet")).Into(&list)
	return pointersTo(list.Items), err
}
