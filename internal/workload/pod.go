package workload

import corev1 "k8s.io/api/core/v1"

// podKind makes a gang of one of any Pod that no other kind claims.
var podKind = &kind{
	apiVersion: "v1", name: "Pod", byPod: true,
	claim: func(pod *corev1.Pod) string { return pod.Name },
	owns:  func(s *reading, pod *corev1.Pod) bool { return string(pod.UID) == s.workload.UID },
	read: func(s *reading) {
		s.Roster.Min = 1
		if w := s.workload; s.current() {
			s.Subject = &corev1.ObjectReference{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, UID: s.definer.GetUID()}
		}
	},
}
