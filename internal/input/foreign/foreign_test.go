package foreign_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/input/foreign"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

func parse(t *testing.T, text string) *yamldoc.Value {
	file := yamldoc.ParseFile([]byte(text))
	require.Empty(t, file.Report.Errors())
	return file.Documents[0]
}

func TestKeysAndTheirRemedies(t *testing.T) {
	for remedy, keys := range map[string]string{
		"with muster.dev/required-topology,":  "kueue.x-k8s.io/podset-required-topology kai.scheduler/topology-required-placement",
		"with muster.dev/preferred-topology,": "kueue.x-k8s.io/podset-preferred-topology kai.scheduler/topology-preferred-placement",
		"required-topology or": `kai.scheduler/topology gang.scheduling.koordinator.sh/network-topology-spec
			volcano.sh/network-topology-mode volcano.sh/a-topology-of-tomorrow`,
		"may go anywhere": "kueue.x-k8s.io/podset-unconstrained-topology",
		"muster.dev/segment, for the size": `kueue.x-k8s.io/podset-slice-size kueue.x-k8s.io/podset-slice-required-topology
			kueue.x-k8s.io/podset-slice-required-topology-constraints kai.scheduler/segment-size kai.scheduler/segment-topology-preferred-placement`,
		"CompositePodGroup": "kueue.x-k8s.io/podset-group-name kai.scheduler/subgroup-name",
		"set minMember": `kueue.x-k8s.io/job-min-parallelism scheduling.volcano.sh/group-min-member
			gang.scheduling.koordinator.sh/min-available pod-group.scheduling.sigs.k8s.io/min-available`,
		"is a gang as it is": `yunikorn.apache.org/task-groups yunikorn.apache.org/task-group-name yunikorn.apache.org/schedulingPolicyParameters
			gang.scheduling.koordinator.sh/name gang.scheduling.koordinator.sh/groups pod-group.scheduling.sigs.k8s.io pod-group-name
			pod-group.scheduling.sigs.k8s.io/name armadaproject.io/gangId grove.io/podgang godel.bytedance.com/pod-group-name`,
		"waits for room for": "scheduling.volcano.sh/group-min-resources",
		"Pod affinity":       "volcano.sh/task-topology-affinity volcano.sh/task-topology-anti-affinity appgroup.diktyo.x-k8s.io.workload",
		"Topology Manager":   "volcano.sh/numa-topology-policy scheduling.koordinator.sh/numa-topology-spec nvidia.com/numa-bind",
		"whole GPUs":         "gpu-fraction gpu-memory gpu-fraction-num-devices nvidia.com/use-gputype hami.io/gpu-scheduler-policy volcano.sh/vgpu-mode",
		"Slurm pool":         "slurmjob.slinky.slurm.net/min-nodes slurmjob.slinky.slurm.net/gres",
	} {
		for key := range strings.FieldsSeq(keys) {
			settings := foreign.Find(parse(t, fmt.Sprintf("metadata: {annotations: {%s: x}}", key)))
			require.Len(t, settings, 1, key)
			assert.Contains(t, settings[0].ManifestMessage(), remedy, key)
		}
	}
}

func TestResources(t *testing.T) {
	for want, names := range map[int]string{
		1: `volcano.sh/vgpu-number volcano.sh/vgpu-memory volcano.sh/gpu-memory nvidia.com/gpumem nvidia.com/gpumem-percentage nvidia.com/gpucores
			koordinator.sh/gpu-core koordinator.sh/gpu.shared aliyun.com/gpu-mem tencent.com/vcuda-core hygon.com/dcumem iluvatar.ai/MR-V100.vMem`,
		0: "cpu nvidia.com/gpu nvidia.com/gpu.shared nvidia.com/mig-1g.5gb amd.com/gpu koordinator.sh/rdma gpu-memory",
	} {
		for name := range strings.FieldsSeq(names) {
			assert.Len(t, foreign.Find(parse(t, fmt.Sprintf("resources: {limits: {%s: 1}}", name))), want, name)
			assert.Len(t, foreign.Find(parse(t, fmt.Sprintf("roles: [{resources: {%s: 1}}]", name))), want, name)
		}
	}
}

func TestOtherKeysGiveNoNoise(t *testing.T) {
	for key := range strings.FieldsSeq(`kueue.x-k8s.io/queue-name kueue.x-k8s.io/priority-class kueue.x-k8s.io/workload-slice-name
		kai.scheduler/queue volcano.sh/task-spec volcano.sh/jdb-min-available scheduling.volcano.sh/queue-name yunikorn.apache.org/app-id
		slurmjob.slinky.slurm.net/group-id slurmjob.slinky.slurm.net/partition topology.kubernetes.io/zone example.com/gang notvolcano.sh/gang
		leaderworkerset.sigs.k8s.io/exclusive-topology ray.io/gang-scheduling-enabled muster.dev/required-topology
		armadaproject.io/gangNodeUniformityLabel nvidia.com/gpu.product`) {
		assert.Empty(t, foreign.Find(parse(t, fmt.Sprintf("metadata: {annotations: {%[1]s: x}, labels: {%[1]s: x}}", key))), key)
	}
	assert.Empty(t, foreign.Find(parse(t, "{labels: {gpu-memory: 80g}, nodeSelector: {volcano.sh/hypernode: a}, matchLabels: {grove.io/podgang: a}}")))
}

func TestFieldsAndKinds(t *testing.T) {
	for text, want := range map[string]string{
		"batch.volcano.sh/v1alpha1, kind: Job, spec: {networkTopology: {mode: soft}, tasks: [{topologyPolicy: none}, {topologyPolicy: restricted}]}": "spec.networkTopology spec.tasks[1].topologyPolicy",

		"batch.volcano.sh/v1alpha1, kind: Job, spec: {networkTopology: {mode: hard}}":                  "",
		"kubeflow.org/v1, kind: PyTorchJob, spec: {runPolicy: {schedulingPolicy: {minResources: {}}}}": "spec.runPolicy.schedulingPolicy.minResources",
		"scheduling.run.ai/v2alpha2, kind: PodGroup, spec: {subGroups: [], topologyConstraint: {}}":    "kind spec.subGroups spec.topologyConstraint",
		"grove.io/v1alpha1, kind: PodCliqueSet, spec: {template: {topologyConstraint: {}}}":            "kind spec.template.topologyConstraint",
		"kueue.x-k8s.io/v1beta2, kind: Topology":                                                       "kind",
		"kueue.x-k8s.io/v1beta2, kind: LocalQueue":                                                     "",
		"policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1}":                                "",
	} {
		doc := parse(t, "{apiVersion: "+text+"}")
		var paths []string
		if kind, ok := foreign.FindKind(doc); ok {
			paths = append(paths, kind.At.Path())
		}
		for _, setting := range foreign.Find(doc) {
			paths = append(paths, setting.At.Path())
		}
		assert.Equal(t, want, strings.Join(paths, " "), text)
	}
}
