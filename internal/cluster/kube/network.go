package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// annotationIngress names the Ingress that leads to a Service, and goes with it.
const annotationIngress = "muster.dev/ingress"

func leaderService(gangID string) string { return "muster-" + strings.ToLower(gangID) }

// podOfService is the namespace and name of the Pod that a Service was made for.
func podOfService(s *corev1.Service) string {
	if len(s.OwnerReferences) == 0 || s.DeletionTimestamp != nil {
		return ""
	}
	return s.Namespace + "/" + s.OwnerReferences[0].Name
}

// network is a member's Services and Ingresses, as Armada names them.
func (c *Cluster) network(a cluster.Attempt, m cluster.Member, pod *corev1.Pod) (services []*corev1.Service, ingresses []*networkingv1.Ingress) {
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Namespace: pod.Namespace, Labels: c.labels(a, m), OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		}}
	}
	add := func(name string, kind corev1.ServiceType, headless bool, ports []int32) *corev1.Service {
		// Members work a name out from a job id, so it is the same in every attempt.
		name = cmp.Or(name, fmt.Sprintf("armada-%s-0-service-%d", m.JobID(), len(services)))
		s := &corev1.Service{ObjectMeta: meta(name), Spec: corev1.ServiceSpec{
			Type: kind, Selector: map[string]string{labelRunID: runID(a, m)}, Ports: servicePorts(&m.Template.Spec, ports),
		}}
		if headless { // a leader is seldom ready before its workers have found it
			s.Spec.Type, s.Spec.ClusterIP, s.Spec.PublishNotReadyAddresses = corev1.ServiceTypeClusterIP, corev1.ClusterIPNone, true
		}
		s.Annotations, services = map[string]string{annotationAttempt: a.String()}, append(services, s)
		return s
	}
	for _, s := range m.Template.Services {
		add(strings.ReplaceAll(s.Name, model.JobIDPlaceholder, m.JobID()), corev1.ServiceTypeNodePort, s.Headless, s.Ports)
	}
	for i, wanted := range m.Template.Ingress {
		service := add("", corev1.ServiceTypeClusterIP, !wanted.UseClusterIP, wanted.Ports)
		ingress := &networkingv1.Ingress{ObjectMeta: meta(fmt.Sprintf("%s-ingress-%d", pod.Name, i)), Spec: c.ingressSpec(a, m, wanted, service)}
		ingress.Annotations, service.Annotations[annotationIngress] = wanted.Annotations, ingress.Name
		ingresses = append(ingresses, ingress)
	}
	if m.Rank == 0 && len(m.Record.Members) > 1 {
		add(leaderService(a.ID), corev1.ServiceTypeClusterIP, true, nil)
	}
	return services, ingresses
}

// servicePorts are named after the container that declares them, or else the first.
func servicePorts(spec *corev1.PodSpec, numbers []int32) (ports []corev1.ServicePort) {
	for _, number := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		port := corev1.ServicePort{Name: fmt.Sprintf("%.57s-%d", spec.Containers[0].Name, number), Port: number}
		for _, c := range spec.Containers {
			if i := slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == number }); i >= 0 {
				port.Name, port.Protocol = fmt.Sprintf("%.57s-%d", c.Name, number), c.Ports[i].Protocol
			}
		}
		ports = append(ports, port)
	}
	return ports
}

func (c *Cluster) ingressSpec(a cluster.Attempt, m cluster.Member, wanted model.Ingress, service *corev1.Service) (spec networkingv1.IngressSpec) {
	settings, first := c.settings.Ingress, cluster.Attempt{Ref: a.Ref, Number: 1}
	if settings.ClassName != "" {
		spec.IngressClassName = &settings.ClassName
	}
	var hosts []string
	for _, port := range service.Spec.Ports {
		hosts = append(hosts, fmt.Sprintf("%s-%s.%s.%s", port.Name, podName(first, m.Rank), m.Namespace, settings.HostnameSuffix))
		spec.Rules = append(spec.Rules, networkingv1.IngressRule{Host: hosts[len(hosts)-1], IngressRuleValue: networkingv1.IngressRuleValue{
			HTTP: &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{
				Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{
					Service: &networkingv1.IngressServiceBackend{Name: service.Name, Port: networkingv1.ServiceBackendPort{Number: port.Port}},
				},
			}}},
		}})
	}
	if wanted.TLSEnabled {
		spec.TLS = []networkingv1.IngressTLS{{Hosts: hosts, SecretName: cmp.Or(wanted.CertName, m.Namespace+"-") + settings.CertNameSuffix}}
	}
	return spec
}

func (c *Cluster) createNetwork(ctx context.Context, a cluster.Attempt, m cluster.Member, pod *corev1.Pod) error {
	services, ingresses := c.network(a, m, pod)
	for _, s := range services {
		if err := c.createService(ctx, s); err != nil {
			return err
		}
	}
	for _, ingress := range ingresses {
		if err := c.insist(ctx, func() error {
			return ignore(do(ctx, c.networking.Post().Namespace(ingress.Namespace).Resource("ingresses").Body(ingress)).Error(), apierrors.IsAlreadyExists)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) createService(ctx context.Context, s *corev1.Service) error {
	err := c.insist(ctx, func() error {
		return do(ctx, c.core.Post().Namespace(s.Namespace).Resource("services").Body(s)).Error()
	})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	switch other, getErr := get[corev1.Service](ctx, c.core, "services", s.Namespace, s.Name); {
	case getErr != nil || other == nil || other.DeletionTimestamp != nil:
		return errors.Join(err, getErr)
	case other.Labels[labelRunID] == s.Labels[labelRunID]:
		return nil
	case other.Labels[labelJobID] == s.Labels[labelJobID]: // an earlier attempt's
		return errors.Join(err, c.deleteService(ctx, other))
	}
	return refusal{error: fmt.Errorf("the Service %s/%s exists already; give this one another name", s.Namespace, s.Name)}
}

func (c *Cluster) deleteService(ctx context.Context, s *corev1.Service) error {
	if name := s.Annotations[annotationIngress]; name != "" {
		err := do(ctx, c.networking.Delete().Namespace(s.Namespace).Resource("ingresses").Name(name)).Error()
		if err := ignore(err, apierrors.IsNotFound); err != nil {
			return err
		}
	}
	return c.delete(ctx, "services", s, nil)
}
