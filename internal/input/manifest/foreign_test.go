package manifest_test

import (
	"fmt"
	"strings"
	"testing"
)

func barePod(name, metadata string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s, %s}\nspec: {schedulerName: muster, containers: [{name: c}]}\n", name, metadata)
}

func TestSettingsThatMusterIgnores(t *testing.T) {
	const rack = "annotations: {kueue.x-k8s.io/podset-required-topology: rack}"
	const rackPath = `metadata.annotations["kueue.x-k8s.io/podset-required-topology"]`
	runCases(t, map[string]lintCase{
		"on the object": expect("a: Job x 1/1, a:3 ignored "+rackPath, withMetadata(object(job, plainTemplate), rack)),
		"in a nested template": expect("a: JobSet x 1/1, a:4 ignored spec.replicatedJobs[0].template.spec.template."+rackPath,
			object(jobSet, "replicatedJobs: [{name: a, template: {spec: {template: "+template(rack, "")+"}}}]")),
		"in an unknown kind": expect("a:2 unknown-kind kind, a:4 ignored spec.template."+rackPath, object("apps/v1 DaemonSet", "template: "+template(rack, ""))),
		"a resource": expect(`a: Job x 1/1, a:4 ignored spec.template.spec.initContainers[0].resources.limits["nvidia.com/gpumem"]`,
			object(job, "template: "+template("", "initContainers: [{resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 9}}}]"))),
		"a field": expect("a: PodGroup x 0/1, a:4 members-missing spec.minMember, a:4 ignored spec.networkTopology",
			object(volcano, "minMember: 1, networkTopology: {mode: soft}")),
		"a field for which the gang waits": expect("a: Job x 2/2, a:4 unsupported spec.tasks[0].partitionPolicy",
			object("batch.volcano.sh/v1alpha1 Job", "tasks: [{replicas: 2, partitionPolicy: {totalPartitions: 2}, "+plainTemplate+"}]")),
		"a JobSet's own scheduling": expect("a: JobSet x 1/1, a:4 unsupported spec.scheduling",
			object(jobSet, "scheduling: {}, replicatedJobs: [{name: a, template: {spec: {"+plainTemplate+"}}}]")),
		"a kind":               expect("a:2 unknown-kind kind, a:4 ignored spec.subGroups", object("scheduling.run.ai/v2alpha2 PodGroup", "subGroups: [{name: a}]")),
		"Armada's id on a Job": expect(`a: Job x 1/1, a:3 ignored metadata.annotations["armadaproject.io/gangId"]`, withMetadata(object(job, plainTemplate), "annotations: {armadaproject.io/gangId: g}")),
		"a group's label on the Job alone": expect(`a: Job x 1/1, a:3 ignored metadata.labels["scheduling.x-k8s.io/pod-group"]`,
			withMetadata(object(job, plainTemplate), "labels: {scheduling.x-k8s.io/pod-group: x}")),
		"a group's label as an annotation": expect(`a: Job x 4/4, a:4 ignored spec.template.metadata.annotations["scheduling.x-k8s.io/pod-group"]`,
			annotatedJob("scheduling.x-k8s.io/pod-group: x")),
		"a group's label on both":  expect("b: PodGroup x 2/2", withMetadata(object(job, "parallelism: 2, "+groupedTemplate), "labels: {scheduling.x-k8s.io/pod-group: x}"), podGroupOf2),
		"on a kind with no Pods":   expect("a: Job x 1/1", withMetadata(object("v1 Service", ""), rack)+"---\n"+object(job, plainTemplate)),
		"a queue is no such thing": expect("a: Job x 1/1", withMetadata(object(job, plainTemplate), "labels: {kueue.x-k8s.io/queue-name: q}")),
	})
}

func TestKueuePodGroups(t *testing.T) {
	const countPath = `metadata.annotations["kueue.x-k8s.io/pod-group-total-count"]`
	inGroup := func(count string) string {
		return fmt.Sprintf("labels: {kueue.x-k8s.io/pod-group-name: g}, annotations: {kueue.x-k8s.io/pod-group-total-count: %q}", count)
	}
	fast := strings.Replace(inGroup("2"), "annotations: {", `annotations: {kueue.x-k8s.io/pod-group-fast-admission: "true", `, 1)
	runCases(t, map[string]lintCase{
		"in two files":    expect("a: KueuePodGroup g 2/2", barePod("p", inGroup("2")), barePod("q", inGroup("2"))),
		"too few":         expect("a: KueuePodGroup g 1/2, a:3 members-missing "+countPath, barePod("p", inGroup("2"))),
		"counts differ":   expect("a: KueuePodGroup g 2/1, b:3 invalid "+countPath, barePod("p", inGroup("2")), barePod("q", inGroup("3"))),
		"a count alone":   expect("a: Pod p 1/1, a:3 ignored "+countPath, barePod("p", `annotations: {kueue.x-k8s.io/pod-group-total-count: "2"}`)),
		"fast admission":  expect(`a: Pod p 1/1, a:3 ignored metadata.annotations["kueue.x-k8s.io/pod-group-fast-admission"]`, barePod("p", fast)),
		"made one by one": expect("a: KueuePodGroup g 2/2, a:4 never-complete spec.podManagementPolicy", object(statefulSet, "replicas: 2, template: "+template(inGroup("2"), ""))),
		"under a PodGroup": expect(`b: PodGroup x 1/1, a:3 ignored metadata.labels["kueue.x-k8s.io/pod-group-name"]`,
			barePod("p", strings.Replace(inGroup("2"), "labels: {", "labels: {scheduling.x-k8s.io/pod-group: x, ", 1)), strings.Replace(podGroupOf2, "minMember: 2", "minMember: 1", 1)),
		"with their ranks": expect("a: KueuePodGroup g 1/1", barePod("p", strings.Replace(inGroup("1"), "labels: {", `labels: {kueue.x-k8s.io/pod-group-pod-index: "0", `, 1))),
	})
}

func TestKAIsMinimum(t *testing.T) {
	const two = `annotations: {kai.scheduler/batch-min-member: "2"}`
	const path = `metadata.annotations["kai.scheduler/batch-min-member"]`
	onPods := "template: " + template(two, "")
	workers := "pytorchReplicaSpecs: {Worker: {replicas: 4, " + plainTemplate + "}}"
	runCases(t, map[string]lintCase{
		"on a Job":               expect("a: Job x 4/2", withMetadata(object(job, "parallelism: 4, "+plainTemplate), two)),
		"on a Job's Pods":        expect("a: Job x 4/2", object(job, "parallelism: 4, "+onPods)),
		"on a CronJob's Jobs":    expect("a: Job x 4/2", object("batch/v1 CronJob", "jobTemplate: {metadata: {"+two+"}, spec: {parallelism: 4, "+plainTemplate+"}}")),
		"on a JobSet's Jobs":     expect("a: JobSet x 8/4", object(jobSet, "replicatedJobs: [{name: a, replicas: 2, template: {metadata: {"+two+"}, spec: {parallelism: 4, "+plainTemplate+"}}}]")),
		"on a JobSet's Pods":     expect("a: JobSet x 4/2", object(jobSet, "replicatedJobs: [{name: a, template: {spec: {parallelism: 4, "+onPods+"}}}]")),
		"on a PyTorchJob":        expect("a: PyTorchJob x 4/2", withMetadata(object("kubeflow.org/v1 PyTorchJob", workers), two)),
		"on a Deployment's Pods": expect("a: KAIPodGroup x 3/2", object(deployment, "replicas: 3, "+onPods)),
		"more than there are":    expect("a: Job x 1/2, a:3 never-complete "+path, withMetadata(object(job, plainTemplate), two)),
		"on a JobSet":            expect("a: JobSet x 4/4, a:3 ignored "+path, withMetadata(object(jobSet, "replicatedJobs: [{name: a, template: {spec: {parallelism: 4, "+plainTemplate+"}}}]"), two)),
		"on a Deployment":        expect("a: Pod x-0 1/1, a:3 ignored "+path, withMetadata(object(deployment, plainTemplate), two)),
		"more than a PyTorchJob has": expect("a: PyTorchJob x 1/1, a:3 ignored "+path,
			withMetadata(object("kubeflow.org/v1 PyTorchJob", strings.Replace(workers, "replicas: 4", "replicas: 1", 1)), two)),
		"on a bare Pod":    expect("a: Pod p 1/1, a:3 ignored "+path, barePod("p", two)),
		"under a PodGroup": expect("b: PodGroup x 4/2, a:3 ignored "+path, withMetadata(object(job, "parallelism: 4, "+groupedTemplate), two), podGroupOf2),
	})
}
