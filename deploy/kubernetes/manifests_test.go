//go:build e2e

package kubernetes

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
)

// workloadLabel is a label of every test Pod. Its value is the name of the Pod's workload, whatever the workload's kind.
const workloadLabel = "workload"

const priorityClasses = `
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 100}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10000}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 10000, preemptionPolicy: Never}`

type edit = func(*corev1.PodTemplateSpec)

// template returns the template of a member that fills a fake node.
func template(workload string, restart corev1.RestartPolicy, edits []edit) corev1.PodTemplateSpec {
	p := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{workloadLabel: workload}, Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{SchedulerName: "muster", RestartPolicy: restart, Containers: []corev1.Container{{Name: "main", Image: "busybox:latest"}}},
	}
	for _, edit := range append([]edit{cpu("4")}, edits...) {
		edit(&p)
	}
	return p
}

func cpu(amount string) edit {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
}

func inGroup(name string) edit {
	return func(p *corev1.PodTemplateSpec) {
		p.Labels["scheduling.x-k8s.io/pod-group"] = name
		p.Labels[workloadLabel] = name
	}
}

func annotated(key, value string) edit {
	return func(p *corev1.PodTemplateSpec) { p.Annotations[key] = value }
}

func command(args ...string) edit {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Command = args
		p.Spec.TerminationGracePeriodSeconds = new(int64(1))
	}
}

func class(name string) edit {
	return func(p *corev1.PodTemplateSpec) { p.Spec.PriorityClassName = name }
}

func scheduler(name string) edit {
	return func(p *corev1.PodTemplateSpec) { p.Spec.SchedulerName = name }
}

// boundByOtherScheduler makes a Pod look as if another scheduler had bound it to the node.
func boundByOtherScheduler(node string) edit {
	return func(p *corev1.PodTemplateSpec) { p.Spec.SchedulerName, p.Spec.NodeName = "other", node }
}

func inRack(name string) func(*corev1.Node) { return func(n *corev1.Node) { n.Labels["rack"] = name } }

func pod(name string, edits ...edit) *corev1.Pod {
	p := template(name, corev1.RestartPolicyNever, edits)
	p.Name = name
	return &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: p.ObjectMeta, Spec: p.Spec}
}

// members returns Pods of a PodGroup that have no controller. They are named GROUP-SUFFIX.
func members(group string, suffixes ...string) (pods []any) {
	for _, suffix := range suffixes {
		pods = append(pods, pod(group+"-"+suffix, inGroup(group)))
	}
	return pods
}

func job(name string, size int32, edits ...edit) *batchv1.Job {
	return &batchv1.Job{
		TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: batchv1.JobSpec{
			Parallelism: new(size), Completions: new(size), CompletionMode: new(batchv1.IndexedCompletion),
			Template: template(name, corev1.RestartPolicyNever, edits),
		},
	}
}

// deployment returns a Deployment whose Pods are in the PodGroup of the same name.
func deployment(name string, size int32, edits ...edit) *appsv1.Deployment {
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &size, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{workloadLabel: name}},
			Template: template(name, corev1.RestartPolicyAlways, append(edits, inGroup(name))),
		},
	}
}

func podGroup(name, spec string) string {
	return fmt.Sprintf("{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: %s}, spec: {%s}}", name, spec)
}

// leaderWorkerSet has one group, NAME-0, of a leader and two workers.
func (f *fixture) leaderWorkerSet(name, startupPolicy string, workerEdits ...edit) string {
	return fmt.Sprintf(`
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: %s}
spec:
  startupPolicy: %s
  leaderWorkerTemplate: {size: 3, restartPolicy: RecreateGroupOnPodRestart, leaderTemplate: %s, workerTemplate: %s}`, name, startupPolicy,
		testbed.JSON(f.t, template(name+"-0", corev1.RestartPolicyAlways, nil)),
		testbed.JSON(f.t, template(name+"-0", corev1.RestartPolicyAlways, workerEdits)))
}

// jobFile returns a gang in the short form. Each member fills one of the fixture's fake nodes.
func (f *fixture) jobFile(size int, fields string) string {
	return fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s,
roles: [{count: %[2]d, image: busybox, resources: {cpu: 4}, nodeSelector: {%[3]s: %[1]s}}], %[4]s}`, f.Name, size, testbed.OwnerLabel, fields)
}

// armadaJob is one of the two jobs of an armadaPair. Each fills one of the fixture's fake nodes.
type armadaJob struct{ namespace, fields, podFields, nodeSelector string }

func (f *fixture) armadaPair(first, second armadaJob) string {
	file := fmt.Sprintf("queue: %s\njobSetId: set\njobs:", f.Name)
	for _, j := range []armadaJob{first, second} {
		file += fmt.Sprintf(`
  - {namespace: %s, annotations: {armadaproject.io/gangId: pair, armadaproject.io/gangCardinality: "2"},
     podSpec: {nodeSelector: {%s: %s, %s}, containers: [{name: main, image: busybox,
       ports: [{name: web, containerPort: 8080}, {name: peers, containerPort: 9000}], resources: {requests: {cpu: 4}}}], %s}, %s}`,
			j.namespace, testbed.OwnerLabel, f.Name, j.nodeSelector, j.podFields, j.fields)
	}
	return file
}

// scriptJobFile returns a gang in the short form that runs a shell script on the real nodes.
func (f *fixture) scriptJobFile(size int, script, roleFields, fields string) string {
	return fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s, gracePeriod: 1s,
roles: [{count: %[2]d, image: "busybox:latest", command: [sh, -c, %[3]q], resources: {cpu: 10m}, %[4]s}], %[5]s}`, f.Name, size, script, roleFields, fields)
}
