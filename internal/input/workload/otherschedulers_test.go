package workload_test

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

func kueueCases() map[string]kindCase {
	grouped := label(workload.KueueGroupLabel, "g")
	member := func(name, size string, options ...podOption) *corev1.Pod {
		return pod(name, append(options, grouped, annotation(workload.KueueGroupSizeAnnotation, size))...)
	}
	ofJob := controlledBy("Job/j")
	const path = `metadata.annotations["kueue.x-k8s.io/pod-group-total-count"]`
	return map[string]kindCase{
		"a Kueue group":                 {[]any{member("a", "3"), member("b", "3")}, []string{"KueuePodGroup/g needs 3 a b"}},
		"its succeeded Pods count":      {[]any{member("a", "2", succeeded), member("b", "2")}, []string{"KueuePodGroup/g needs 1 b"}},
		"but not a whole earlier run's": {[]any{member("a", "2", succeeded), member("b", "2", succeeded), member("c", "2")}, []string{"KueuePodGroup/g needs 2 c"}},
		"nor those of a run of another size": {
			[]any{member("a", "2", succeeded), member("b", "2", succeeded), member("c", "4"), member("d", "4")}, []string{"KueuePodGroup/g needs 4 c d"}},
		"a Job's last Pod waits for no other": {
			[]any{"Job/j {spec: {parallelism: 2, completions: 3}, status: {succeeded: 2}}",
				member("a", "2", succeeded, ofJob), member("b", "2", succeeded, ofJob), member("c", "2", ofJob)}, []string{"KueuePodGroup/g needs 1 c"}},
		"fast admission that is off": {
			[]any{member("a", "2", annotation("kueue.x-k8s.io/pod-group-fast-admission", "false"))}, []string{"KueuePodGroup/g needs 2 a"}},
		"a Pod that runs by itself does": {[]any{member("a", "2", heldFor("Pod/a")), member("b", "2")}, []string{"KueuePodGroup/g needs 1 b"}},
		"it wins over a Job's own PodGroup": {
			[]any{"Job/j {}", "PodGroup/own Job/j {}", member("a", "2", controlledBy("Job/j"), inGroup("own"))}, []string{"KueuePodGroup/g needs 2 a"}},
		"fast admission does not wait": {
			[]any{member("a", "2", annotation("kueue.x-k8s.io/pod-group-fast-admission", "true"))}, []string{"Pod/a needs 1 a"}},
		"no count": {[]any{pod("a", grouped)}, []string{
			"KueuePodGroup/g needs 1 Pod ml/a: " + path + ": this is missing; give every Pod of the group the number of Pods that must start together"}},
		"a count that is no number": {[]any{member("a", "two")}, []string{
			"KueuePodGroup/g needs 1 Pod ml/a: " + path + `: "two" is not a number of Pods; use a whole number from 1, in quotes`}},
		"counts that differ": {[]any{member("a", "3"), member("b", "2")}, []string{
			"KueuePodGroup/g needs 1 Pod ml/b: " + path + `: this is "2" here, but "3" on Pod a; give every Pod of the group the same`}},
	}
}

func kaiCases() map[string]kindCase {
	minimum := func(value string) string {
		return "metadata: {annotations: {kai.scheduler/batch-min-member: '" + value + "'}}"
	}
	ofJob := pod("a", controlledBy("Job/j"))
	ofRevision := func(name, hash string) *corev1.Pod {
		return pod(name, controlledBy("ReplicaSet/web-"+hash), label("pod-template-hash", hash), annotation(workload.KAIMinimumAnnotation, "2"))
	}
	return map[string]kindCase{
		"KAI's minimum on a Job": {[]any{"Job/j {" + minimum("2") + ", spec: {parallelism: 4}}", ofJob}, []string{"Job/j needs 2 a"}},
		"on its Pod template":    {[]any{"Job/j {spec: {parallelism: 4, template: {" + minimum("2") + "}}}", ofJob}, []string{"Job/j needs 2 a"}},
		"more than the Job runs": {[]any{"Job/j {" + minimum("5") + ", spec: {parallelism: 4}}", ofJob}, []string{
			"Job/j needs 5 a kai.scheduler/batch-min-member is 5, and the Job runs only 4 Pods at once; lower it, or raise parallelism"}},
		"zero": {[]any{"Job/j {" + minimum("0") + ", spec: {parallelism: 4}}", ofJob}, []string{
			`Job/j needs 4 Job ml/j: metadata.annotations["kai.scheduler/batch-min-member"]: "0" is not a number of Pods; use a whole number from 1, in quotes`}},
		"on a JobSet's Job template": {
			[]any{"JobSet/s {spec: {replicatedJobs: [{name: w, replicas: 2, template: {" + minimum("2") + ", spec: {parallelism: 4}}}]}}",
				"Job/s-w-0 JobSet/s {spec: {parallelism: 4}}", pod("a", controlledBy("Job/s-w-0"))},
			[]string{"JobSet/s needs 4 a"}},
		"on a PyTorchJob": {
			[]any{"PyTorchJob/p {" + minimum("2") + ", spec: {pytorchReplicaSpecs: {Worker: {replicas: 4}}}}", pod("a", controlledBy("PyTorchJob/p"))},
			[]string{"PyTorchJob/p needs 2 a"}},
		"on the Pods of a Deployment's two revisions": {[]any{ofRevision("a", "old"), ofRevision("b", "new")}, []string{"KAIPodGroup/web needs 2 a b"}},
	}
}
