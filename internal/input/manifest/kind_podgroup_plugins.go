package manifest

import corev1 "k8s.io/api/core/v1"

// pluginsPodGroupSpec is the spec of the PodGroup of the scheduler-plugins project.
type pluginsPodGroupSpec struct {
	MinMember         *int32              `json:"minMember"`
	MinResources      corev1.ResourceList `json:"minResources"`
	ScheduleTimeout   int32               `json:"scheduleTimeoutSeconds"`
	SchedulingTimeout int32               `json:"schedulingTimeoutSeconds"`
}

func expandPluginsPodGroup(s *source) {
	spec := decodeSpec[pluginsPodGroupSpec](s)
	s.checkCount("spec.minMember", spec.MinMember, 1)
	if spec.SchedulingTimeout != 0 {
		s.At("spec.schedulingTimeoutSeconds").Warnf(
			"the CRD lacks this field, so the API server refuses or drops it; write scheduleTimeoutSeconds")
	}
	s.addOwnGroup(spec)
}
