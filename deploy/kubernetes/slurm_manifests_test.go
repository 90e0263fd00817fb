//go:build e2e

package kubernetes

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/deploy/testbed"
)

// forSlurm makes a member one that a Slurm pool takes.
func forSlurm(p *corev1.PodTemplateSpec) {
	requesting(corev1.ResourceMemory, "100Mi")(p)
	grace(20)(p)
}

func requesting(name corev1.ResourceName, amount string) edit {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(amount)
	}
}

func grace(seconds int64) edit {
	return func(p *corev1.PodTemplateSpec) { p.Spec.TerminationGracePeriodSeconds = &seconds }
}

func inPartition(name string) edit { return annotated(sunk+"partition", name) }

// guaranteed sets each limit to its request.
func guaranteed(p *corev1.PodTemplateSpec) {
	p.Spec.Containers[0].Resources.Limits = p.Spec.Containers[0].Resources.Requests
}

// sleeper is a real container that takes one of Slurm's CPUs, and little of the kubelet's.
var sleeper = []edit{cpu("10m"), forSlurm, command("sleep", "600")}

// member is for the scene's fake nodes.
func (s *slurmScene) member(edits ...edit) []edit {
	return append([]edit{forSlurm, inPartition(s.block.partition())}, edits...)
}

func (s *slurmScene) job(name string, size int32, edits ...edit) *batchv1.Job {
	return job(name, size, s.member(edits...)...)
}

// groups is the LeaderWorkerSet "serve", whose groups are of two. The fields are its spec's.
func (s *slurmScene) groups(fields string, edits ...edit) string {
	return fmt.Sprintf(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: serve},
		spec: {leaderWorkerTemplate: {size: 2, restartPolicy: RecreateGroupOnPodRestart, workerTemplate: %s}, %s}}`,
		testbed.JSON(s.t, template("serve", corev1.RestartPolicyAlways, s.member(edits...))), fields)
}

// jobFile is a gang in the short form, for the scene's fake nodes.
func (s *slurmScene) jobFile(size int, fields string) string {
	return fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s, pool: hpc,
roles: [{count: %[2]d, image: busybox, resources: {cpu: 4, memory: 100Mi}, nodeSelector: {%[3]s: %[1]s}}], %[4]s}`, s.Name, size, testbed.OwnerLabel, fields)
}
