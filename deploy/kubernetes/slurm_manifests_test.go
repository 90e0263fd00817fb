//go:build e2e

package kubernetes

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/deploy/testbed"
)

// forSlurm gives a member the memory request and the grace period that a Slurm pool requires.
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

// sleepingMember makes a real container that takes one of Slurm's CPUs, and little of the kubelet's CPU.
var sleepingMember = []edit{cpu("10m"), forSlurm, command("sleep", "600")}

// memberEdits returns the edits that send a member to the fixture's fake nodes, followed by the given edits.
func (f *slurmFixture) memberEdits(edits ...edit) []edit {
	return append([]edit{forSlurm, inPartition(f.block.partition())}, edits...)
}

func (f *slurmFixture) job(name string, size int32, edits ...edit) *batchv1.Job {
	return job(name, size, f.memberEdits(edits...)...)
}

// serveSet returns the LeaderWorkerSet "serve", whose groups have two Pods. fields are added to its spec.
func (f *slurmFixture) serveSet(fields string, edits ...edit) string {
	return fmt.Sprintf(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: serve},
		spec: {leaderWorkerTemplate: {size: 2, restartPolicy: RecreateGroupOnPodRestart, workerTemplate: %s}, %s}}`,
		testbed.JSON(f.t, template("serve", corev1.RestartPolicyAlways, f.memberEdits(edits...))), fields)
}

// jobFile returns a gang in the short form, for the fixture's fake nodes.
func (f *slurmFixture) jobFile(size int, fields string) string {
	return fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s, pool: hpc,
roles: [{count: %[2]d, image: busybox, resources: {cpu: 4, memory: 100Mi}, nodeSelector: {%[3]s: %[1]s}}], %[4]s}`, f.Name, size, testbed.OwnerLabel, fields)
}
