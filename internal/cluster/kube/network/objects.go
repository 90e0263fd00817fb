package network

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// annotationIngress is on a Service, and names the Ingress that leads to it. The two are deleted together.
const annotationIngress = "muster.dev/ingress"

// LeaderService is the name of the headless Service by which a gang's members find rank 0.
func LeaderService(gangID string) string { return "muster-" + strings.ToLower(gangID) }

// builder makes the Services and Ingresses of one member, in memory.
type builder struct {
	attempt  cluster.Attempt
	member   cluster.Member
	pod      *corev1.Pod
	labels   map[string]string
	settings config.Ingress

	services  []*corev1.Service
	ingresses []*networkingv1.Ingress
	// defaultNames counts the Services that have been given a default name.
	defaultNames int
}

func (b *builder) build() {
	m := b.member
	for _, wanted := range m.Template.Services {
		name := strings.ReplaceAll(wanted.Name, model.JobIDPlaceholder, m.JobID())
		service := b.addService(name, corev1.ServiceTypeNodePort, wanted.Ports)
		if wanted.Headless {
			makeHeadless(service)
		}
	}
	for _, wanted := range m.Template.Ingress {
		service := b.addService("", corev1.ServiceTypeClusterIP, wanted.Ports)
		if !wanted.UseClusterIP {
			makeHeadless(service)
		}
		b.addIngress(wanted, service)
	}
	if m.Rank == 0 && len(m.Record.Members) > 1 {
		service := b.addService(LeaderService(b.attempt.ID), corev1.ServiceTypeClusterIP, nil)
		makeHeadless(service)
	}
}

func (b *builder) metadata(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            name,
		Namespace:       b.pod.Namespace,
		Labels:          b.labels,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: b.pod.Name, UID: b.pod.UID}},
	}
}

// addService gives a Service with no name a default name. Members derive that name from a job id, so it is the same in every attempt.
func (b *builder) addService(name string, serviceType corev1.ServiceType, ports []int32) *corev1.Service {
	if name == "" {
		name = fmt.Sprintf("armada-%s-0-service-%d", b.member.JobID(), b.defaultNames)
		b.defaultNames++
	}
	service := &corev1.Service{
		ObjectMeta: b.metadata(name),
		Spec: corev1.ServiceSpec{
			Type:     serviceType,
			Selector: map[string]string{marks.LabelRunID: marks.RunID(b.attempt, b.member)},
			Ports:    servicePorts(&b.member.Template.Spec, ports),
		},
	}
	service.Annotations = map[string]string{marks.AnnotationAttempt: b.attempt.String()}
	b.services = append(b.services, service)
	return service
}

func makeHeadless(service *corev1.Service) {
	service.Spec.Type = corev1.ServiceTypeClusterIP
	service.Spec.ClusterIP = corev1.ClusterIPNone
	// A leader is seldom ready before its workers have found it.
	service.Spec.PublishNotReadyAddresses = true
}

// servicePorts names each port after the last container or sidecar that declares the port, or else after the first container.
func servicePorts(spec *corev1.PodSpec, numbers []int32) []corev1.ServicePort {
	containers := model.LastingContainers(spec)
	var ports []corev1.ServicePort
	for _, number := range sets.List(sets.New(numbers...)) {
		port := corev1.ServicePort{Port: number}
		containerName := spec.Containers[0].Name
		for _, container := range containers {
			i := slices.IndexFunc(container.Ports, func(declared corev1.ContainerPort) bool { return declared.ContainerPort == number })
			if i >= 0 {
				containerName = container.Name
				port.Protocol = container.Ports[i].Protocol
			}
		}
		port.Name = fmt.Sprintf("%.57s-%d", containerName, number) // A port's name may have 63 characters.
		ports = append(ports, port)
	}
	return ports
}

// addIngress adds an Ingress that has one host for each port of the Service.
func (b *builder) addIngress(wanted model.Ingress, service *corev1.Service) {
	ingress := &networkingv1.Ingress{ObjectMeta: b.metadata(fmt.Sprintf("%s-ingress-%d", b.pod.Name, len(b.ingresses)))}
	ingress.Annotations = wanted.Annotations
	if b.settings.ClassName != "" {
		ingress.Spec.IngressClassName = &b.settings.ClassName
	}
	// A host has the Pod's name in the first attempt, so that the host is the same in every attempt.
	firstPodName := marks.CreatedPodName(cluster.Attempt{Ref: b.attempt.Ref, Number: 1}, b.member.Rank)
	var hosts []string
	for _, port := range service.Spec.Ports {
		host := fmt.Sprintf("%s-%s.%s.%s", port.Name, firstPodName, b.member.Namespace, b.settings.HostnameSuffix)
		hosts = append(hosts, host)
		ingress.Spec.Rules = append(ingress.Spec.Rules, ingressRule(host, service.Name, port.Port))
	}
	if wanted.TLSEnabled {
		secret := cmp.Or(wanted.CertName, b.member.Namespace+"-") + b.settings.CertNameSuffix
		ingress.Spec.TLS = []networkingv1.IngressTLS{{Hosts: hosts, SecretName: secret}}
	}
	service.Annotations[annotationIngress] = ingress.Name
	b.ingresses = append(b.ingresses, ingress)
}

// ingressRule sends every request for a host to one port of a Service.
func ingressRule(host, service string, port int32) networkingv1.IngressRule {
	backend := &networkingv1.IngressServiceBackend{Name: service, Port: networkingv1.ServiceBackendPort{Number: port}}
	everyPath := networkingv1.HTTPIngressPath{
		Path:     "/",
		PathType: new(networkingv1.PathTypePrefix),
		Backend:  networkingv1.IngressBackend{Service: backend},
	}
	rule := networkingv1.IngressRule{Host: host}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{everyPath}}
	return rule
}
