package jobfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

const slurmConfig = `
defaultGangNodeUniformityLabel: rack
pools:
  - {name: default, slurm: {url: "http://slurm", tokenFile: jwt}}
  - {name: patient, slurm: {url: "http://slurm", tokenFile: jwt, killWait: 5m}}
  - {name: native}
queues:
  - {name: default}
  - {name: users, slurm: {users: [1000, 1001]}}
  - {name: listed, slurm: {partitions: [a, b], qos: [low, high], reservations: [r1]}}
  - {name: narrow, slurm: {partitions: [a]}}
  - {name: all, slurm: {users: [1000, 0], groups: [50, 60], accounts: [ml, physics], priority: true}}
`

const smallContainers = "containers: [{name: c, resources: {requests: {cpu: 1, memory: 1Mi}}}]"

// expandSunkPrefix replaces ~, which the tests write for SUNK's prefix.
var expandSunkPrefix = strings.NewReplacer("~", model.SunkPrefix).Replace

// checkEveryForm reads a gang of four in the short form, in Armada's and as a Pod.
func checkEveryForm(t *testing.T, queue, annotations, podSpec string, check func(t *testing.T, spec model.Spec, faults []events.Fault)) {
	t.Helper()
	annotations, settings := expandSunkPrefix(annotations), rules(t, slurmConfig)
	if !strings.Contains(podSpec, "terminationGrace") {
		podSpec += ", terminationGracePeriodSeconds: 20"
	}
	for form, text := range map[string]string{
		"short":  fmt.Sprintf("annotations: {%s}\nroles: [{count: 4, podSpec: {%s}}]", annotations, podSpec),
		"Armada": fmt.Sprintf("jobs: [{%s, podSpec: {%s}}]", inGang("g", 4, annotations), podSpec),
	} {
		t.Run(form, func(t *testing.T) {
			file := Read([]byte(text), queue, settings)
			check(t, append(file.Pieces, model.Piece{})[0].Spec, file.Errors)
		})
	}
	t.Run("Pod", func(t *testing.T) {
		var pod corev1.Pod
		require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, "metadata: {annotations: {%s}}\nspec: {%s}", annotations, podSpec), &pod))
		pod.Namespace = queue
		read := ReadPod(&pod, Workload{Min: 4, Queue: queue, Pool: "default"}, settings)
		check(t, read.Spec, read.Errors)
	})
}

func TestPlaceholder(t *testing.T) {
	const gpus = "containers: [{name: c, resources: {requests: {cpu: 1}, limits: {memory: 1Mi, nvidia.com/gpu: 8}}}], "
	classes := func(terms ...string) string {
		for i, values := range terms {
			terms[i] = "{matchExpressions: [{key: gpu.nvidia.com/class, operator: In, values: [" + values + "]}]}"
		}
		return "affinity: {nodeAffinity: {" + requiredTerms + ": {nodeSelectorTerms: [" + strings.Join(terms, ",") + "]}}}"
	}
	type placeholder = model.Placeholder
	for name, test := range map[string]struct {
		queue, annotations, pod string
		want                    placeholder
	}{
		"rounded up":          {"default", "", "containers: [{resources: {requests: {cpu: 1100m, memory: 1G}}}, {resources: {limits: {cpu: 1}}}]", placeholder{CPUs: 3, MemoryMiB: 954}},
		"any GPU":             {"default", "", gpus + "nodeSelector: {}", placeholder{GPUs: 8}},
		"a selected class":    {"default", "", gpus + "nodeSelector: {gpu.nvidia.com/class: H100_NVLINK}", placeholder{GPUs: 8, GPUType: "H100_NVLINK"}},
		"a class by affinity": {"default", "", gpus + classes("h100", "h100"), placeholder{GPUs: 8, GPUType: "h100"}},
		"either term":         {"default", "", gpus + classes("h100", "a100"), placeholder{GPUs: 8}},
		"either value":        {"default", "", gpus + classes("h100, a100"), placeholder{GPUs: 8}},
		"a class and no GPU":  {"default", "", smallContainers + ", " + classes("h100"), placeholder{}},
		"ours, and empty":     {"default", `~slurm-job-id: "7", ~partition: "", ~timeout: "", ~user-id: ""`, smallContainers, placeholder{}},
		"the longest grace":   {"default", "", smallContainers + ", terminationGracePeriodSeconds: 23", placeholder{}},
		"the first user":      {"users", "", smallContainers, placeholder{User: "1000", Group: "1000"}},
		"the user's group":    {"users", `~user-id: "01001"`, smallContainers, placeholder{User: "1001", Group: "1001"}},
		"the first listed":    {"listed", "", smallContainers, placeholder{Partition: "a", QoS: "low"}},
		"others listed":       {"listed", `~partition: "b,a", ~qos: high, ~reservation: r1`, smallContainers, placeholder{Partition: "b,a", QoS: "high", Reservation: "r1"}},
		"the first of each":   {"all", "", smallContainers, placeholder{User: "1000", Group: "50", Account: "ml"}},
		"every annotation": {"all", `~account: physics, ~partition: "a,b", ~qos: high, ~reservation: r1, ~comment: "für <you>", ~constraints: "a&(b|c)",
  ~prefer: ib, ~wckey: k, ~priority: "0", ~excluded-nodes: "n[1-3,5],gpu-7", ~required-nodes: "r[1-2]n[01-02]", ~user-id: "0", ~group-id: "60",
  ~current-working-dir: /tmp, ~timeout: "90", ~segment: "2", ~exclusive: none`, smallContainers, placeholder{
			Account: "physics", Partition: "a,b", QoS: "high", Reservation: "r1", Comment: "für <you>", Constraints: "a&(b|c)", Prefer: "ib", WCKey: "k",
			Priority: new(int64(0)), ExcludedNodes: "n[1-3,5],gpu-7", RequiredNodes: "r[1-2]n[01-02]", User: "0", Group: "60", WorkingDir: "/tmp",
			Minutes: 90, Segment: 2, Exclusive: "none",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			test.want.CPUs, test.want.MemoryMiB = max(test.want.CPUs, 1), max(test.want.MemoryMiB, 1)
			checkEveryForm(t, test.queue, test.annotations, test.pod, func(t *testing.T, spec model.Spec, faults []events.Fault) {
				require.Empty(t, faults)
				assert.Equal(t, &test.want, spec.Placeholder)
				assert.Zero(t, spec.Topology)
			})
		})
	}
}

func TestSlurmFaults(t *testing.T) {
	const pinned = "{name: c, resources: {limits: {cpu: %s, memory: 1Gi}}}"
	for _, test := range []struct{ queue, annotations, pod, want string }{
		{"default", "", "containers: [{resources: {requests: {memory: 1Mi}}}]", "cpu: Slurm books a member by its requests, and this one has none for cpu"},
		{"default", "", "containers: [{resources: {requests: {cpu: 1, memory: 0}}}]", "has none for memory"},
		{"default", "", "containers: [{resources: {requests: {cpu: 65537, memory: 1}}}]", "Slurm counts to 65533"},
		{"default", "", smallContainers + ", terminationGracePeriodSeconds: 24", "terminationGracePeriodSeconds: a grace period of 24s could outlast Slurm's hold on the node: " +
			"pollInterval 1s + 24s + 5s must be below killWait 30s; set it to 23s or less"},
		{"default", "", "containers: [" + fmt.Sprintf(pinned, "4") + "]", `remove limits.cpu from container "c" and give it requests.cpu: 4`},
		{"default", "", "containers: [" + fmt.Sprintf(pinned, "500m") + "], initContainers: [" + fmt.Sprintf(pinned, "1") + "]", "initContainers[0].resources.limits.cpu: with Guaranteed QoS"},
		{"default", "~partiton: a", smallContainers, `did you mean "sunk.coreweave.com/partition"?`},
		{"default", "sunk.corewave.com/qos: a", smallContainers, `did you mean "sunk.coreweave.com/qos"?`},
		{"default", "~licenses: a", smallContainers, "the known ones under sunk.coreweave.com/ are account, "},
		{"default", "~timeout: 1h", smallContainers, `expected a whole number from 1 to 5256000, but found "1h"`},
		{"default", `~segment: "0"`, smallContainers, "expected a whole number from 1"},
		{"default", `~segment: "3"`, smallContainers, "4 members cannot be split into segments of 3"},
		{"default", `~exclusive: "true"`, smallContainers, `"true" is not one of ["none" "ok" "user" "mcs" "topo"]`},
		{"default", `~comment: "a\nb"`, smallContainers, "has a control character"},
		{"default", `~comment: "a\x7f"`, smallContainers, "has a control character"},
		{"default", "~comment: " + strings.Repeat("x", 1025), smallContainers, "the limit is 1024"},
		{"default", "~partition: a b", smallContainers, "is not valid here"},
		{"default", "~constraints: a;b", smallContainers, "as for sbatch --constraint"},
		{"default", "~current-working-dir: tmp", smallContainers, "begin the path with /"},
		{"default", "~excluded-nodes: dir/hosts", smallContainers, "write a host list"},
		{"default", `~excluded-nodes: "n[1-3"`, smallContainers, "write a host list"},
		{"default", `~required-nodes: "n[3-1]"`, smallContainers, "the range 3-1 runs backwards"},
		{"default", `~required-nodes: "r[1-999]n[1-999]"`, smallContainers, "more than the limit of 100000 nodes"},
		{"default", `~user-id: "0"`, smallContainers, "queue default may not choose a Slurm user; remove the annotation, or have 0 listed in the queue's slurm.users"},
		{"default", `~group-id: "0"`, smallContainers, "may not choose a Slurm group"},
		{"default", "~account: ml", smallContainers, "may not choose a Slurm account"},
		{"users", `~priority: "5"`, smallContainers, "may not set a Slurm priority"},
		{"users", `~user-id: "0"`, smallContainers, `queue users may not use the Slurm user "0"; use one of 1000, 1001`},
		{"users", "~user-id: root", smallContainers, "expected a whole number"},
		{"users", `~group-id: "1001"`, smallContainers, `may not use the Slurm group "1001"; use one of 1000`},
		{"all", `~user-id: "4294967296"`, smallContainers, "expected a whole number"},
		{"all", `~group-id: "1000"`, smallContainers, "use one of 50, 60"},
		{"listed", `~partition: "a,c"`, smallContainers, `may not use the Slurm partition "c"; remove it, or have it listed in the queue's slurm.partitions`},
		{"listed", "~qos: top", smallContainers, `may not use the Slurm QoS "top"`},
		{"narrow", "~qos: low", smallContainers, `may not use the Slurm QoS "low"`},
		{"narrow", "~reservation: r1", smallContainers, `may not use the Slurm reservation "r1"`},
		{"all", "~account: art", smallContainers, "use one of ml, physics"},
	} {
		t.Run(test.want, func(t *testing.T) {
			checkEveryForm(t, test.queue, test.annotations, test.pod, func(t *testing.T, _ model.Spec, faults []events.Fault) {
				require.Len(t, faults, 1)
				assert.Contains(t, faults[0].Path+": "+faults[0].Message, test.want)
			})
		})
	}
}

func TestSubmittedToSlurm(t *testing.T) {
	const role, job = "resources: {cpu: 1, memory: 1Mi}", "podSpec: {" + smallContainers + "}"
	two := func(second string) string {
		return expandSunkPrefix("roles:\n- {name: a, " + role + "}\n- {name: b, " + second + "}")
	}
	jobs := func(list ...string) string {
		return expandSunkPrefix("jobs:\n- {" + strings.Join(list, "}\n- {") + "}")
	}
	first := inGang("g", 2, "") + ", " + job
	checkRejections(t, slurmConfig, map[string]rejection{
		"CPUs":        rejected(two("resources: {cpu: 2, memory: 1Mi}"), "3: roles[1]: cpu is 2 here, but 1 for role a; a gang is one Slurm job"),
		"GPUs":        rejected(two("resources: {cpu: 1, memory: 1Mi, nvidia.com/gpu: 8}"), "3: roles[1]: nvidia.com/gpu is 8 here, but 0 for role a"),
		"annotations": rejected(two(role+", annotations: {~qos: high}"), "3: roles[1]: sunk.coreweave.com/qos is high here, but unset for role a"),
		"extras":      rejected(two(role+", count: 3, min: 2"), "3: roles[1].min: min is 2 and count is 3, but a Slurm job has a fixed number"),
		"grace":       rejected(two(role)+"\ngracePeriod: 2m", "4: gracePeriod: a grace period of 120s"),
		"topology": rejected(two(role)+"\ntopology: {preferred: zone, required: rack, segment: 2}",
			"4: topology.preferred: Slurm chooses the nodes in pool default; remove this, and use the annotation sunk.coreweave.com/segment or sunk.coreweave.com/constraints",
			"4: topology.required: Slurm chooses", "4: topology.segment: Slurm chooses"),
		"uniformity": rejected(jobs(inGang("g", 2, uniformityAnnotation+": rack")+", "+job), `2: jobs[0].annotations["armadaproject.io/gangNodeUniformityLabel"]: Slurm chooses`),
		"memory":     rejected(jobs(first, strings.Replace(first, "1Mi", "1Gi", 1)), "3: jobs[1]: inconsistent memory in gang g: expected 1Mi but got 1024Mi"),
		"deadlines":  rejected(jobs(first, strings.Replace(first, "containers", "activeDeadlineSeconds: 60, containers", 1)), "3: jobs[1]: inconsistent time limit"),
		"a stray":    rejected(jobs(job+", labels: {~qos: high}"), `2: jobs[0].labels["sunk.coreweave.com/qos"]: this has no effect here`),
	})

	for more, want := range map[string][2]int64{
		"":                                {0, 23},
		"pool: patient":                   {0, 30},
		"timeLimit: 61s\ngracePeriod: 0s": {3, 0},
		"timeLimit: 1h":                   {61, 23},
		"timeLimit: 1h\nannotations: {~timeout: 600}": {600, 23},
	} {
		piece := accept(t, slurmConfig, two(role)+"\n"+expandSunkPrefix(more))[0]
		assert.Equal(t, want, [2]int64{piece.Spec.Placeholder.Minutes, *template(t, piece.Roles[1]).Spec.TerminationGracePeriodSeconds}, more)
	}

	file := Read([]byte(two(role+", podSpec: {containers: [{ports: [{hostPort: 80}]}]}")), "", rules(t, slurmConfig))
	require.Len(t, file.Unsupported, 1)
	assert.Contains(t, file.Pieces[0].Roles[1].Needs.Unsupported, "host port")
}

func TestNativePoolIgnoresSlurm(t *testing.T) {
	file := Read([]byte(expandSunkPrefix("pool: native\nannotations: {~user-id: root, ~slurm-job-id: 1}\nroles:\n"+
		"- podSpec: {containers: [{resources: {limits: {cpu: 1, memory: 1Gi}}}]}")), "", rules(t, slurmConfig))
	require.Empty(t, file.Errors)
	assert.Nil(t, file.Pieces[0].Spec.Placeholder)
	assert.Nil(t, template(t, file.Pieces[0].Roles[0]).Spec.TerminationGracePeriodSeconds)
	assert.Equal(t, []events.Fault{{Path: expandSunkPrefix(`annotations["~user-id"]`), Line: 2, Message: "ignored, because Slurm does not allocate the pool native"}}, file.Warnings)
	require.Len(t, file.Pinned, 1)
	assert.Equal(t, 4, file.Pinned[0].Line)
}
