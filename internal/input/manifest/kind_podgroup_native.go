package manifest

import (
	"strings"

	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// expandNativePodGroup serves both v1alpha3 and v1beta1, which have the same fields.
func expandNativePodGroup(s *source) {
	spec := decodeSpec[schedulingv1alpha3.PodGroupSpec](s)
	s.checkGroupPolicy("minCount")
	s.whyNoGang = "a PodGroup that is basic, or whose parent is not in the files, is no gang by itself"
	s.addOwnGroup(spec)
}

func expandCompositePodGroup(s *source) {
	spec := decodeSpec[schedulingv1alpha3.CompositePodGroupSpec](s)
	s.checkGroupPolicy("minGroupCount")
	s.addOwnObject(spec)
}

// expandV1alpha2PodGroup reads only the minimum of Kubernetes 1.36's PodGroup, and converts the group to v1alpha3.
func expandV1alpha2PodGroup(s *source) {
	warnOfV1alpha2(s)
	var spec schedulingv1alpha3.PodGroupSpec
	s.At("spec.schedulingPolicy").Decode(&spec.SchedulingPolicy, yamldoc.Lenient)
	s.checkGroupPolicy("minCount")
	s.apiVersion = schedulingv1alpha3.SchemeGroupVersion.String()
	s.addOwnObject(&spec)
}

func warnOfV1alpha2(s *source) {
	s.Field("apiVersion").Warnf("on a cluster, Muster reads only v1beta1 and v1alpha3, which Kubernetes 1.37 has; use one of those")
}

// checkGroupPolicy checks the spec of a group, in which the policy and a gang's minimum are required.
func (s *source) checkGroupPolicy(minField string) {
	policy := s.At("spec.schedulingPolicy")
	gangLacksMinimum := policy.Field("gang").Present() && !policy.Field("gang", minField).Present()
	if !policy.Present() || gangLacksMinimum {
		reportBadPolicy(policy, minField)
	}
	checkScheduling(s.Field("spec"), minField)
}

func reportBadPolicy(policy *yamldoc.Value, minField string) {
	policy.Errorf("give either basic: {} or gang: {%s: N}", minField)
}

// checkScheduling checks the spec of a group, or the spec.scheduling of a Job. It allows every field to be left out.
func checkScheduling(spec *yamldoc.Value, minField string) {
	policy := spec.Field("schedulingPolicy")
	hasExactlyOne := policy.Field("basic").Present() != policy.Field("gang").Present()
	if policy.Present() && !hasExactlyOne {
		reportBadPolicy(policy, minField)
	} else {
		checkMinimum(policy.Field("gang", minField))
	}
	checkTopology(spec.Field("schedulingConstraints", "topology"))
}

func checkMinimum(at *yamldoc.Value) {
	if !at.Present() {
		return
	}
	var minimum int32
	at.Muted().Decode(&minimum, yamldoc.Lenient) // decoding the spec has already reported a wrong type
	if minimum < 1 && !at.Faulty() {
		at.Errorf("expected 1 or more")
	}
}

// checkTopology checks a list of topology constraints. A constraint without a key
// gets only a warning, because the gang can be read without it.
func checkTopology(constraints *yamldoc.Value) {
	first := constraints.Index(0)
	key := strings.TrimSpace(first.Field("key").Text())
	switch {
	case constraints.Index(1).Present():
		constraints.Errorf("Kubernetes takes one topology constraint; keep the narrowest")
	case key != "":
		config.CheckKey(first.Field("key"), key)
	case first.Present():
		first.Warnf("the API server will refuse this; name the node label in key")
	}
}
