package workload

import corev1 "k8s.io/api/core/v1"

// podKind makes a gang of one of any Pod that no other kind takes.
var podKind = &kind{
	apiVersion: "v1", name: "Pod", byPod: true,
	claim: func(pod *corev1.Pod) string { return pod.Name },
	read: func(s *reading) {
		for _, group := range s.parts {
			var g nativeGroup
			s.decodeOther(group, &g)
			s.rank(g.Spec)
		}
		s.Roster.Min = 1
		if w := s.workload; s.current() {
			s.Subject = &corev1.ObjectReference{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, UID: s.definer.GetUID()}
		}
	},
}
