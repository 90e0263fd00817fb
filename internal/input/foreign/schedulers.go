package foreign

import "github.com/muster-scheduler/muster/internal/input/yamldoc"

// scheduler is an entry in the table of other schedulers.
type scheduler struct {
	name string
	// domains, with their subdomains, are the scheduler's own. The subject of a key or a kind there is told from its words.
	domains []string
	// keys has the labels, annotations and resources that are outside those domains, or whose words would mislead.
	keys []rule
	// annotations have no prefix. A label of the same name is more likely the user's own.
	annotations []rule
	// kinds has the kinds in the domains whose words would mislead.
	kinds []rule
	// fields are looked for at any depth of an object whose API group is in the domains, or in alsoInGroups.
	fields       []field
	alsoInGroups []string
}

type field struct {
	name    string
	subject *subject
	// applies, if set, says which values count.
	applies func(*yamldoc.Value) bool
}

// schedulers is the table. The names are from each project's source. The first scheduler that has a name gets it.
var schedulers = []scheduler{
	{
		name:    "Kueue",
		domains: []string{"kueue.x-k8s.io"},
		keys: []rule{
			named(`kueue.x-k8s.io/pod-group-fast-admission`, fastAdmission),
			named(`kueue.x-k8s.io/(pod-group-(serving|pod-index(-label)?)|retriable-in-group|pod-index-offset)`, groupMembers),
			named(`kueue.x-k8s.io/job-completions-equal-parallelism`, minimum),
		},
		kinds:  []rule{named(`Topology`, levels), named(`Workload`, gang)},
		fields: []field{{name: "topologyRequest", subject: topology}, {name: "minCount", subject: minimum}},
	},
	{
		name:        "KAI and Run:ai",
		domains:     []string{"kai.scheduler", "run.ai"},
		annotations: []rule{named(`gpu-fraction[a-z-]*|gpu-memory|mps`, gpuShare), named(`pod-group-name`, gang)},
		kinds:       []rule{named(`Topology`, levels)},
		fields: []field{
			{name: "subGroups", subject: subgroups},
			{name: "topologyConstraint", subject: topology},
		},
	},
	{
		name:    "Volcano",
		domains: []string{"volcano.sh"},
		keys: []rule{
			named(`volcano.sh/jdb-[a-z-]+`, nil), // a disruption budget
			named(`volcano.sh/partition-id`, subgroups),
			named(`scheduling.k8s.io/group-name`, gang),
		},
		kinds: []rule{named(`HyperNode`, levels)},
		// Package workload reports a hard networkTopology and a subGroupPolicy, for which the gang waits.
		fields: []field{
			{name: "networkTopology", subject: preferredTopology, applies: func(v *yamldoc.Value) bool { return v.Field("mode").Text() == "soft" }},
			{name: "topologyPolicy", subject: numa, applies: func(v *yamldoc.Value) bool { return v.Text() != "none" }},
			{name: "minResources", subject: minResources},
		},
		alsoInGroups: []string{"trainer.kubeflow.org"},
	},
	{
		name:    "YuniKorn",
		domains: []string{"yunikorn.apache.org"},
		keys:    []rule{named(`yunikorn.apache.org/schedulingPolicyParameters`, gang)},
	},
	{
		name:    "Koordinator",
		domains: []string{"koordinator.sh"},
		keys: []rule{
			named(`scheduling.koordinator.sh/(resource-spec|device-joint-allocate|device-allocate-hint)`, numa),
			named(`kubernetes.io/gpu-(core|memory|memory-ratio)`, gpuShare),
		},
		kinds: []rule{named(`ClusterNetworkTopology`, levels)},
	},
	{
		name:    "scheduler-plugins",
		domains: []string{"scheduling.x-k8s.io", "scheduling.sigs.k8s.io", "diktyo.x-k8s.io"},
		keys: []rule{
			named(`appgroup.diktyo.x-k8s.io(.workload)?`, affinity),
			named(`sakkara.group.name`, gang),
		},
		kinds:        []rule{named(`AppGroup`, affinity), named(`NetworkTopology`, levels)},
		fields:       []field{{name: "minResources", subject: minResources}},
		alsoInGroups: []string{"kubeflow.org"},
	},
	{
		name:    "HAMi",
		domains: []string{"hami.io"},
		keys: []rule{
			named(`nvidia.com/(gpumem(-percentage)?|gpucores|(no)?use-gpu(type|uuid)|vgpu-mode)`, gpuShare),
			named(`nvidia.com/numa-bind`, numa),
			named(`hygon.com/dcu(mem|cores)|cambricon.com/mlu.smlu.v(memory|core)|mthreads.com/sgpu-(memory|core)`, gpuShare),
			named(`metax-tech.com/v(memory|core)|iluvatar.ai/(vcuda-(memory|core)|[\w-]+.v(mem|core))|enflame.com/vgcu-percentage`, gpuShare),
		},
	},
	{
		// Muster reads or checks Armada's other gang annotations on a Pod.
		name: "Armada",
		keys: []rule{named(`armadaproject.io/gangId`, gang)},
	},
	{
		name:    "Grove",
		domains: []string{"grove.io"},
		kinds:   []rule{named(`ClusterTopology\w*`, levels)},
		fields: []field{
			{name: "topologyConstraint", subject: topology},
			{name: "minAvailable", subject: minimum},
			{name: "podCliqueScalingGroups", subject: subgroups},
		},
	},
	{
		name:    "Slinky's slurm-bridge",
		domains: []string{"slinky.slurm.net"},
		keys:    []rule{named(`(slurmjob.)?slinky.slurm.net/((min|max)-nodes|gres|exclusive)`, slurmNodes)},
	},
	{name: "Gödel", domains: []string{"godel.bytedance.com", "godel.kubewharf.io"}},
	{name: "kube-batch", domains: []string{"scheduling.incubator.k8s.io", "scheduling.sigs.dev"}},
	{name: "Alibaba Cloud", keys: []rule{named(`aliyun.com/gpu-(mem|count|core.percentage)`, gpuShare)}},
	{name: "Tencent Cloud", keys: []rule{named(`tencent.com/vcuda-[a-z]+|tke.cloud.tencent.com/qgpu-[a-z-]+`, gpuShare)}},
}
