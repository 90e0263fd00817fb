package api

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// GetService reads a Service.
func (c *Client) GetService(ctx context.Context, namespace, name string) (*corev1.Service, error) {
	return get[corev1.Service](ctx, c.Core, "services", namespace, name)
}

// ListServices lists the Services of a namespace that match a label selector.
func (c *Client) ListServices(ctx context.Context, namespace, selector string) ([]*corev1.Service, error) {
	var list corev1.ServiceList
	err := do(ctx, c.Core.Get().Namespace(namespace).Resource("services").Param("labelSelector", selector)).Into(&list)
	return pointersTo(list.Items), err
}

// CreateService fails if a Service of that name exists already.
func (c *Client) CreateService(ctx context.Context, service *corev1.Service) error {
	return do(ctx, c.Core.Post().Namespace(service.Namespace).Resource("services").Body(service)).Error()
}

// DeleteService deletes the Service that has this UID.
func (c *Client) DeleteService(ctx context.Context, service *corev1.Service) error {
	return c.deleteByUID(ctx, "services", service, nil)
}

// CreateIngress succeeds if an Ingress of that name exists already.
func (c *Client) CreateIngress(ctx context.Context, ingress *networkingv1.Ingress) error {
	err := do(ctx, c.networking.Post().Namespace(ingress.Namespace).Resource("ingresses").Body(ingress)).Error()
	return Ignore(err, apierrors.IsAlreadyExists)
}

// DeleteIngress deletes an Ingress by its name.
func (c *Client) DeleteIngress(ctx context.Context, namespace, name string) error {
	err := do(ctx, c.networking.Delete().Namespace(namespace).Resource("ingresses").Name(name)).Error()
	return Ignore(err, apierrors.IsNotFound)
}
