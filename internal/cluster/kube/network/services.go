package network

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// Services creates and deletes members' Services, each with its Ingress if it has one.
type Services struct {
	API          *api.Client
	Installation marks.Installation
	Ingress      config.Ingress
}

// Create creates the Services and Ingresses that a member's template asks for. For rank 0 of a gang
// that has several members, it also creates the [LeaderService]. It may return an [api.PermanentError].
func (s *Services) Create(ctx context.Context, a cluster.Attempt, m cluster.Member, pod *corev1.Pod) error {
	wanted := &builder{attempt: a, member: m, pod: pod, labels: s.Installation.Labels(a, m), settings: s.Ingress}
	wanted.build()
	for _, service := range wanted.services {
		if err := s.createService(ctx, service); err != nil {
			return err
		}
	}
	for _, ingress := range wanted.ingresses {
		if err := s.API.RetryIfDenied(ctx, func() error { return s.API.CreateIngress(ctx, ingress) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *Services) createService(ctx context.Context, wanted *corev1.Service) error {
	createErr := s.API.RetryIfDenied(ctx, func() error { return s.API.CreateService(ctx, wanted) })
	if !apierrors.IsAlreadyExists(createErr) {
		return createErr
	}
	existing, err := s.API.GetService(ctx, wanted.Namespace, wanted.Name)
	if err != nil {
		return errors.Join(createErr, err)
	}
	// Where createErr is returned, the caller tries again, and by then the name may be free.
	switch {
	case existing == nil || existing.DeletionTimestamp != nil:
		return createErr
	case existing.Labels[marks.LabelRunID] == wanted.Labels[marks.LabelRunID]:
		return nil // An earlier call for this attempt created the Service.
	case existing.Labels[marks.LabelJobID] == wanted.Labels[marks.LabelJobID]:
		err := s.Delete(ctx, existing) // An earlier attempt left the Service behind.
		return errors.Join(createErr, err)
	default:
		return api.Permanentf("the Service %s/%s exists already; give this one another name", wanted.Namespace, wanted.Name)
	}
}

// Delete deletes a Service's Ingress, and then the Service.
func (s *Services) Delete(ctx context.Context, service *corev1.Service) error {
	if ingress := service.Annotations[annotationIngress]; ingress != "" {
		if err := s.API.DeleteIngress(ctx, service.Namespace, ingress); err != nil {
			return err
		}
	}
	return s.API.DeleteService(ctx, service)
}

// DeleteAllOfPod deletes every Service of a Pod. It lists them from the API server, because they may be too new for the cache.
func (s *Services) DeleteAllOfPod(ctx context.Context, pod *corev1.Pod) error {
	services, err := s.API.ListServices(ctx, pod.Namespace, marks.LabelRunID+"="+pod.Labels[marks.LabelRunID])
	if err != nil {
		return err
	}
	for _, service := range services {
		if err := s.Delete(ctx, service); err != nil {
			return err
		}
	}
	return nil
}
