package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestJobsThatAWorkloadGroups(t *testing.T) {
	const delegated = "annotations: {scheduling.k8s.io/group-template-name: t}"
	workloadOf := func(parent string) string {
		return object("scheduling.k8s.io/v1beta1 Workload", "controllerRef: {"+parent+", name: x}, podGroupTemplates: [{name: t, schedulingPolicy: {gang: {minCount: 3}}}]")
	}
	jobs := object(jobSet, "replicatedJobs: [{name: a, replicas: 2, template: {metadata: {"+delegated+"}, spec: {parallelism: 4, "+plainTemplate+"}}}]")
	runCases(t, map[string]lintCase{
		"a JobSet's": expect("a: JobSet x 8/6", jobs, workloadOf("apiGroup: jobset.x-k8s.io, kind: JobSet")),
		"a CronJob's": expect("a: Job x 4/3", object("batch/v1 CronJob", "jobTemplate: {metadata: {"+delegated+"}, spec: {parallelism: 4, "+plainTemplate+"}}"),
			workloadOf("apiGroup: batch, kind: CronJob")),
		"another's Workload": expect(`a: JobSet x 8/8, a:4 missing-pod-group spec.replicatedJobs[0].template.metadata.annotations["scheduling.k8s.io/group-template-name"], b:1 no-gang `,
			jobs, workloadOf("apiGroup: batch, kind: CronJob")),
		"a JobSet's own minCount": expect("a: JobSet x 4/3",
			object(jobSet, "replicatedJobs: [{name: a, template: {spec: {parallelism: 4, scheduling: {schedulingPolicy: {gang: {minCount: 3}}}, "+plainTemplate+"}}}]")),
	})
}

func TestACompositesMinimumIsThatOfItsSmallestGroups(t *testing.T) {
	files := []string{object("scheduling.k8s.io/v1alpha3 CompositePodGroup", "schedulingPolicy: {gang: {minGroupCount: 2}}")}
	for name, size := range map[string]int{"a": 4, "b": 2, "c": 1} {
		group := object("scheduling.k8s.io/v1alpha3 PodGroup", fmt.Sprintf("parentCompositePodGroupName: x, schedulingPolicy: {gang: {minCount: %d}}", size))
		pods := object(job, fmt.Sprintf("parallelism: %d, template: %s", size, template("", "schedulingGroup: {podGroupName: "+name+"}")))
		files = append(files, strings.ReplaceAll(group+"---\n"+pods, "{name: x}", "{name: "+name+"}"))
	}
	assert.Equal(t, []string{"a: CompositePodGroup x 7/3"}, summarize(lint(t, "", files...)))
}
