package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSlurmAndPinning(t *testing.T) {
	const (
		pools       = "pools: [{name: hpc, slurm: {url: 'http://slurm', tokenFile: jwt}}]\n"
		slurmFirst  = pools + "clusters: [{name: a, pool: hpc, kubernetes: {}}, {name: b, kubernetes: {}}]"
		nativeFirst = pools + "clusters: [{name: b, kubernetes: {}}, {name: a, pool: hpc, kubernetes: {}}]"
		limit       = ".spec.containers[0].resources.limits.cpu"
	)
	pod := func(metadata, resources string, grace int) string {
		return strings.Replace(template(metadata, fmt.Sprint("terminationGracePeriodSeconds: ", grace)), "name: c", "resources: {"+resources+": {cpu: 4, memory: 8Gi}}", 1)
	}
	pinned := pod("", "limits", 20)
	longGrace := object(job, "template: "+pod("", "requests", 30))
	const inGroup = "labels: {scheduling.x-k8s.io/pod-group: x}"
	for name, test := range map[string]struct {
		settings, file string
		want           []string
	}{
		"no configuration": {"", object(job, "parallelism: 3, template: "+pinned), []string{"warning pinned-cpu spec.template" + limit}},
		"no replicas":      {"", object(deployment, "replicas: 0, template: "+pinned), []string{"warning no-gang ", "warning pinned-cpu spec.template" + limit}},
		"an unknown kind":  {slurmFirst, object("apps/v1 DaemonSet", "template: "+strings.Replace(pinned, "schedulerName", "novel", 1)), []string{"warning unknown-kind kind", "warning pinned-cpu spec.template" + limit}},
		"both templates": {slurmFirst, object(leaderWorkerSet, "replicas: 2, leaderWorkerTemplate: {size: 2, leaderTemplate: "+pinned+", workerTemplate: "+pinned+"}"), []string{
			"error pinned-cpu spec.leaderWorkerTemplate.leaderTemplate" + limit, "error pinned-cpu spec.leaderWorkerTemplate.workerTemplate" + limit}},
		"Slurm first":  {slurmFirst, longGrace, []string{"error invalid spec.template.spec.terminationGracePeriodSeconds"}},
		"Slurm second": {nativeFirst, longGrace, nil},
		"Slurm by name": {nativeFirst, object(job, "template: "+pod("annotations: {muster.dev/pool: hpc}", "requests", 30)),
			[]string{"error invalid spec.template.spec.terminationGracePeriodSeconds"}},
		"native by name": {slurmFirst, object(job, "template: "+pod("annotations: {muster.dev/pool: default}", "requests", 30)), nil},
		"a Pod that its group leaves out": {slurmFirst, object(podGroup, "") + "---\n" + object(job, "template: "+pod(inGroup, "requests", 20)) + "---\n" +
			object(deployment, "template: "+pod(inGroup, "requests", 30)), []string{"error invalid spec.template.spec.terminationGracePeriodSeconds"}},
		"ignored": {"", annotatedJob("sunk.coreweave.com/qos: high"), []string{`warning ignored spec.template.metadata.annotations["sunk.coreweave.com/qos"]`}},
		"on the Job": {"", strings.Replace(longGrace, "name: x", "name: x, annotations: {sunk.coreweave.com/qos: high}", 1),
			[]string{`warning ignored metadata.annotations["sunk.coreweave.com/qos"]`}},
	} {
		var got []string
		for _, f := range lint(t, test.settings, test.file).Findings {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Code, " ", f.Path))
		}
		assert.Equal(t, test.want, got, name)
	}
}
