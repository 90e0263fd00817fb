package manifest_test

import (
	"fmt"
	"strings"
	"testing"
)

const trainerAPI = "trainer.kubeflow.org/v1alpha1 "

// runtimeJob returns a replicated job whose one container is named node.
func runtimeJob(name, step, fields string) string {
	labels := ""
	if step != "" {
		labels = "trainer.kubeflow.org/trainjob-ancestor-step: " + step
	}
	pod := strings.Replace(plainTemplate, "name: c", "name: node", 1)
	return fmt.Sprintf("{name: %s, template: {metadata: {labels: {%s}}, spec: {%s}}, %s}", name, labels, pod, fields)
}

func clusterRuntime(policies string, jobs ...string) string {
	return object(trainerAPI+"ClusterTrainingRuntime", "template: {spec: {replicatedJobs: ["+strings.Join(jobs, ", ")+"]}}, "+policies)
}

func trainJob(fields string) string {
	return object(trainerAPI+"TrainJob", "runtimeRef: {name: x}, "+fields)
}

func podPatch(job, pod string) string {
	return "runtimePatches: [{manager: a/b, trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: " + job + ", template: {spec: {template: {" + pod + "}}}}]}}}}]"
}

var (
	nodeJob      = runtimeJob("node", "trainer", "")
	torchRuntime = clusterRuntime("mlPolicy: {numNodes: 2, torch: {}}", nodeJob)
	onFourNodes  = trainJob("trainer: {numNodes: 4}")
)

func TestTrainJobSizes(t *testing.T) {
	mpi := func(policy string) string {
		return clusterRuntime("mlPolicy: {mpi: {"+policy+"}}", runtimeJob("launcher", "trainer", ""), runtimeJob("node", "", ""))
	}
	staged := func(policy string) string {
		return clusterRuntime("mlPolicy: {}, "+policy, runtimeJob("data", "dataset-initializer", ""), runtimeJob("node", "trainer", "dependsOn: [{name: data, status: Complete}]"))
	}
	namespaced := strings.Replace(torchRuntime, "ClusterTraining", "Training", 1)
	inNamespace := object(trainerAPI+"TrainJob", "runtimeRef: {name: x, kind: TrainingRuntime}")
	ownedGroup := withMetadata(podGroupOf2, "ownerReferences: [{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, name: x}]")
	grouped := clusterRuntime("mlPolicy: {numNodes: 2}, podGroupPolicy: {coscheduling: {}}", nodeJob)
	runCases(t, map[string]lintCase{
		"the runtime's size":          expect("a: TrainJob x 2/2", trainJob("")+"---\n"+torchRuntime),
		"its own size":                expect("b: TrainJob x 4/4", torchRuntime, onFourNodes),
		"two on one runtime":          expect("a: TrainJob x 4/4, b: TrainJob x 2/2", onFourNodes, trainJob(""), torchRuntime),
		"the runtime in its own file": expect("b: TrainJob x 2/2, a:1 no-gang ", mpi(""), trainJob("")+"---\n"+torchRuntime),
		"MPI":                         expect("a: TrainJob x 5/5", onFourNodes, mpi("")),
		"MPI's launcher as a node":    expect("a: TrainJob x 4/4", onFourNodes, mpi("runLauncherAsNode: true")),
		"an initializer":              expect("a: TrainJob x 5/1", onFourNodes, staged("")),
		"an initializer in a group":   expect("a: TrainJob x 5/1", onFourNodes, staged("podGroupPolicy: {coscheduling: {}}")),
		"Volcano's group":             expect("a: TrainJob x 5/1", onFourNodes, staged("podGroupPolicy: {volcano: {}}")),
		"a cluster's dump":            expect("a: TrainJob x 2/2", trainJob("")+"---\n"+ownedGroup, grouped),
		"a TrainingRuntime":           expect("a: TrainJob x 2/2", inNamespace, namespaced),
		"one in another namespace":    expect("a:4 missing-runtime spec.runtimeRef, b:1 no-gang ", inNamespace, withMetadata(namespaced, "namespace: ml")),
		"a cluster's, from another":   expect("a: TrainJob x 4/4", withMetadata(onFourNodes, "namespace: ml"), torchRuntime),
		"no runtime":                  expect("a:4 missing-runtime spec.runtimeRef", onFourNodes),
		"a runtime alone":             expect("a:1 no-gang ", torchRuntime),
	})
}

func TestTrainJobFindingsAreWhereTheUserWrote(t *testing.T) {
	const (
		runtimePod = "spec.template.spec.replicatedJobs[0].template.spec.template."
		patchedJob = "spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0]."
		patchedPod = patchedJob + "template.spec.template."
	)
	runCases(t, map[string]lintCase{
		"another scheduler": expect("a: TrainJob x 4/4, b:4 other-scheduler "+runtimePod+"spec.schedulerName", onFourNodes, withVolcanoScheduler(torchRuntime)),
		"pinned CPUs": expect("a: TrainJob x 2/2, a:4 pinned-cpu spec.trainer.resourcesPerNode.limits.cpu",
			trainJob("trainer: {resourcesPerNode: {limits: {cpu: 2, memory: 1Gi}}}"), torchRuntime),
		"bad resources": expect(`a:4 invalid spec.trainer.resourcesPerNode.limits["nvidia.com/gpu"]`,
			trainJob("trainer: {resourcesPerNode: {limits: {nvidia.com/gpu: 0.5}}}"), torchRuntime),
		"a bad annotation in a patch": expect("a: TrainJob x 2/2, a:4 invalid "+patchedPod+`metadata.annotations["muster.dev/qeue"]`,
			trainJob(podPatch("node", "metadata: {annotations: {muster.dev/qeue: a}}")), torchRuntime),
		"KAI's minimum in a patch": expect("a: TrainJob x 2/1", trainJob(podPatch("node", `metadata: {annotations: {kai.scheduler/batch-min-member: "1"}}`)), torchRuntime),
		"a scheduler in a patch":   expect("a: TrainJob x 2/2, a:4 ignored "+patchedPod+"spec.schedulerName", trainJob(podPatch("node", "spec: {schedulerName: muster}")), torchRuntime),
		"a patch of no job":        expect("a: TrainJob x 2/2, a:4 invalid "+patchedJob+"name", trainJob(podPatch("worker", "")), torchRuntime),
		"a hard networkTopology": expect("a: TrainJob x 4/4, b:4 unsupported spec.podGroupPolicy.volcano.networkTopology",
			onFourNodes, clusterRuntime("podGroupPolicy: {volcano: {networkTopology: {mode: hard}}}", nodeJob)),
		"a broken runtime": expect("a:1 no-gang , b:4 invalid spec.template.spec.replicatedJobs", onFourNodes, clusterRuntime("")),
		"a bad dependency": expect("a:1 no-gang , b:4 invalid spec.template.spec.replicatedJobs[0].dependsOn[0].name",
			onFourNodes, clusterRuntime("", runtimeJob("node", "trainer", "dependsOn: [{name: data, status: Ready}]"))),
		"a misspelt field": expect("a:4 invalid spec.trainer.numNode", trainJob("trainer: {numNode: 4}"), torchRuntime),
	})
}
