package model

import corev1 "k8s.io/api/core/v1"

// The annotations that matter after a job file is read.
const (
	AnnotationID                = "armadaproject.io/gangId"
	AnnotationCardinality       = "armadaproject.io/gangCardinality"
	AnnotationSimulatedDuration = "muster.dev/simulated-duration"
	AnnotationSimulatedExitCode = "muster.dev/simulated-exit-code"
)

// JobIDPlaceholder stands for the member's job id in a label's or annotation's value.
const JobIDPlaceholder = "{JobId}"

// Template describes the Pod or process of each member of a role.
type Template struct {
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Spec        corev1.PodSpec    `json:"spec"`
	Services    []Service         `json:"services,omitempty"`
	Ingress     []Ingress         `json:"ingress,omitempty"`
}

// Service is a Kubernetes Service for one member, as Armada describes it.
type Service struct {
	Name     string  `json:"name,omitempty"`
	Headless bool    `json:"headless,omitempty"`
	Ports    []int32 `json:"ports"`
}

// Ingress is a Kubernetes Ingress for one member, as Armada describes it.
type Ingress struct {
	Ports        []int32           `json:"ports"`
	Annotations  map[string]string `json:"annotations,omitempty"`
	TLSEnabled   bool              `json:"tlsEnabled,omitempty"`
	CertName     string            `json:"certName,omitempty"`
	UseClusterIP bool              `json:"useClusterIP,omitempty"`
}
