package manifest

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

type podGroupSpec struct {
	MinMember         *int32              `json:"minMember"`
	MinResources      corev1.ResourceList `json:"minResources"`
	ScheduleTimeout   int32               `json:"scheduleTimeoutSeconds"`
	SchedulingTimeout int32               `json:"schedulingTimeoutSeconds"`
}

func podGroup(s *source) {
	spec := decodeSpec[podGroupSpec](s)
	s.count("spec.minMember", spec.MinMember, 1)
	if spec.SchedulingTimeout != 0 {
		s.At("spec.schedulingTimeoutSeconds").Warnf("the CRD lacks this field, so the API server refuses or drops it; write scheduleTimeoutSeconds")
	}
	s.hold(spec)
}

// nativeGroup serves for v1beta1 too, which has the same fields.
func nativeGroup(s *source) {
	spec := decodeSpec[schedulingv1alpha3.PodGroupSpec](s)
	s.checkPolicy("minCount")
	s.hold(spec)
	// If its Job is not in the files, it has a gang to show by itself.
	if s.ownerPresent {
		s.objects[0].SetOwnerReferences(controlledBy(s.owner().APIVersion, s.owner().Kind, s.owner().Name, ""))
	}
}

func compositeGroup(s *source) {
	spec := decodeSpec[schedulingv1alpha3.CompositePodGroupSpec](s)
	s.checkPolicy("minGroupCount")
	s.hold(spec)
}

// earlyGroup is Kubernetes 1.36's, read for its minimum.
func earlyGroup(s *source) {
	s.warnEarly()
	var spec schedulingv1alpha3.PodGroupSpec
	s.At("spec.schedulingPolicy").Decode(&spec.SchedulingPolicy, yamldoc.Lenient)
	s.checkPolicy("minCount")
	s.apiVersion = schedulingv1alpha3.SchemeGroupVersion.String()
	s.hold(&spec)
}

func (s *source) warnEarly() {
	s.Field("apiVersion").Warnf("on a cluster, Muster reads only v1beta1 and v1alpha3, which Kubernetes 1.37 has; use one of those")
}

// templates is a Workload, which makes no gang until a controller copies one of them to a PodGroup.
func templates(s *source) { decodeSpec[schedulingv1alpha3.WorkloadSpec](s) }

func (s *source) checkPolicy(minimum string) {
	policy := s.At("spec.schedulingPolicy")
	if !policy.Present() || policy.Field("gang").Present() && !policy.Field("gang", minimum).Present() {
		policy.Errorf("give either basic: {} or gang: {%s: N}", minimum)
	}
	checkScheduling(s.Field("spec"), minimum)
}

// checkScheduling serves for a Job's spec.scheduling too, where all may be left out.
func checkScheduling(spec *yamldoc.Value, minimum string) {
	policy, least := spec.Field("schedulingPolicy"), int32(0)
	if policy.Present() && policy.Field("basic").Present() == policy.Field("gang").Present() {
		policy.Errorf("give either basic: {} or gang: {%s: N}", minimum)
	} else if at := policy.Field("gang", minimum); at.Present() {
		at.Muted().Decode(&least, yamldoc.Lenient)
		if least < 1 && !at.Faulty() {
			at.Errorf("expected 1 or more")
		}
	}
	checkTopology(spec)
}

// checkTopology only warns of a constraint with no key, since the gang is clear without it.
func checkTopology(spec *yamldoc.Value) {
	list := spec.Field("schedulingConstraints", "topology")
	if first := list.Index(0); list.Index(1).Present() {
		list.Errorf("Kubernetes takes one topology constraint; keep the narrowest")
	} else if key := strings.TrimSpace(first.Field("key").Text()); key != "" {
		config.CheckKey(first.Field("key"), key)
	} else if first.Present() {
		first.Warnf("the API server will refuse this; name the node label in key")
	}
}
