package manifest

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// The names that Kubeflow Trainer v2.2 goes by.
const (
	// trainerStepLabel says which part of a TrainJob a replicated job stands for.
	trainerStepLabel = "trainer.kubeflow.org/trainjob-ancestor-step"
	trainerStep      = "trainer"
	// trainerNode names the container that trains, and the replicated job of MPI's workers.
	trainerNode = "node"

	clusterRuntimeKind     = "ClusterTrainingRuntime"
	volcanoQueueAnnotation = "scheduling.volcano.sh/queue-name"
)

// singleJobSteps are the steps that the controller gives one Job, whatever the runtime says.
var singleJobSteps = []string{trainerStep, "dataset-initializer", "model-initializer"}

type trainJobSpec struct {
	RuntimeRef struct {
		Name     string `json:"name"`
		APIGroup string `json:"apiGroup"`
		Kind     string `json:"kind"`
	} `json:"runtimeRef"`
	Trainer struct {
		NumNodes       *int32                      `json:"numNodes"`
		Resources      corev1.ResourceRequirements `json:"resourcesPerNode"`
		Image          yamldoc.Any                 `json:"image"`
		Command        yamldoc.Any                 `json:"command"`
		Args           yamldoc.Any                 `json:"args"`
		Env            yamldoc.Any                 `json:"env"`
		NumProcPerNode yamldoc.Any                 `json:"numProcPerNode"`
	} `json:"trainer"`
	Patches        []runtimePatch `json:"runtimePatches"`
	Initializer    yamldoc.Any    `json:"initializer"`
	Suspend        yamldoc.Any    `json:"suspend"`
	ActiveDeadline yamldoc.Any    `json:"activeDeadlineSeconds"`
	ManagedBy      yamldoc.Any    `json:"managedBy"`
}

// expandTrainJob checks the TrainJob's own fields. Its JobSet and its PodGroup are generated once every runtime has been checked.
func expandTrainJob(s *source) {
	spec := decodeSpec[trainJobSpec](s)
	s.checkCount("spec.trainer.numNodes", spec.Trainer.NumNodes, 0)
	ref := spec.RuntimeRef
	key := workload.Key{APIVersion: s.apiVersion, Kind: cmp.Or(ref.Kind, clusterRuntimeKind), Name: ref.Name}
	switch {
	case len(validation.IsDNS1123Subdomain(ref.Name)) > 0:
		s.At("spec.runtimeRef.name").Errorf("expected the name of a runtime, in lower-case letters, digits, '-' or '.'")
	case key.Kind == "TrainingRuntime":
		key.Namespace = s.meta.Namespace
	case key.Kind != clusterRuntimeKind:
		s.At("spec.runtimeRef.kind").Errorf("expected ClusterTrainingRuntime or TrainingRuntime")
	}
	s.refersTo = key
	s.generate = func(l *linter) []generatedObject {
		runtime := l.findRuntime(s, key)
		if runtime == nil {
			return nil
		}
		// Each TrainJob changes a copy of its own.
		job := trainJob{source: s, spec: spec, runtime: runtime, runtimeSpec: decodePartial[trainingRuntimeSpec](runtime.Field("spec").Muted())}
		return job.objects()
	}
}

// findRuntime returns the runtime of a TrainJob, or says why there is none to use.
func (l *linter) findRuntime(job *source, key workload.Key) *source {
	runtime := l.sources.resolve(key, job)
	if runtime == nil {
		title := key.Kind + " " + path.Join(key.Namespace, key.Name)
		l.reportf(job.sub("spec.runtimeRef"), MissingRuntime,
			"%s is not in these files, so the gang is not checked; save it with \"kubectl get %s %s -o yaml\", and lint both files together",
			title, key.Kind, key.Name)
		l.mayHaveMissedPods = true
		return nil
	}
	if !runtime.usable {
		job.whyNoGang = "its runtime has errors"
		return nil
	}
	return runtime
}

// trainJob turns a runtime's template into a TrainJob's JobSet, as Kubeflow Trainer's controller does.
type trainJob struct {
	*source
	spec        *trainJobSpec
	runtime     *source
	runtimeSpec *trainingRuntimeSpec
	// overrides are the origins of what the TrainJob sets in the JobSet. The last to be applied comes first.
	overrides []origin
}

func (t *trainJob) objects() []generatedObject {
	t.applyPatches()
	template := &t.runtimeSpec.Template
	var members int32
	for i := range template.Spec.ReplicatedJobs {
		members += t.applySize(i)
		t.applyResources(i)
	}
	groups := t.podGroups(members)
	jobSet := generatedObject{
		TypeMeta: metav1.TypeMeta{APIVersion: "jobset.x-k8s.io/v1alpha2", Kind: "JobSet"},
		Metadata: t.metadata(),
		Spec:     &template.Spec,
		origins: append(t.overrides,
			origin{path: "metadata.labels", from: t.runtime.sub("spec.template.metadata.labels")},
			origin{path: "metadata.annotations", from: t.runtime.sub("spec.template.metadata.annotations")},
			// The gang is the JobSet's, and so are the findings about its PodGroup.
			origin{path: "spec.networkTopology", from: t.runtime.sub("spec.podGroupPolicy.volcano.networkTopology")},
			origin{path: "spec", from: t.runtime.sub("spec.template.spec")}),
	}
	jobSet.Metadata.Labels = template.Metadata.Labels
	jobSet.Metadata.Annotations = template.Metadata.Annotations
	return append(groups, jobSet)
}

func (t *trainJob) metadata() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: t.meta.Name, Namespace: t.meta.Namespace, OwnerReferences: controlledBy(t.key(), t.meta.UID)}
}

func (t *trainJob) override(o origin) { t.overrides = slices.Insert(t.overrides, 0, o) }

// applySize sets how many Pods each Job of replicated job i runs, and returns that number.
// With MPI, the TrainJob's numNodes counts the workers, and the runtime's counts the launchers.
func (t *trainJob) applySize(i int) int32 {
	job := &t.runtimeSpec.Template.Spec.ReplicatedJobs[i]
	step := job.Template.Labels[trainerStepLabel]
	count := ptr.Deref(job.Template.Spec.Parallelism, 1)
	if policy := t.runtimeSpec.MLPolicy; step == trainerStep && policy != nil {
		count = ptr.Deref(policy.NumNodes, 1)
	}
	hasTheNodes := step == trainerStep
	if t.runtimeSpec.usesMPI() {
		hasTheNodes = job.Name == trainerNode
	}
	if nodes := t.spec.Trainer.NumNodes; hasTheNodes && nodes != nil {
		count = *nodes
		if t.runtimeSpec.launcherIsNode() {
			count = max(count-1, 1)
		}
	}
	if slices.Contains(singleJobSteps, step) {
		job.Replicas = new(int32(1))
	}
	job.Template.Spec.Parallelism = &count
	job.Template.Spec.Completions = &count
	return count
}

// applyResources gives resourcesPerNode to the container that trains in replicated job i, if there is one.
func (t *trainJob) applyResources(i int) {
	job := &t.runtimeSpec.Template.Spec.ReplicatedJobs[i]
	resources := t.spec.Trainer.Resources
	isSet := resources.Limits != nil || resources.Requests != nil
	trains := job.Template.Labels[trainerStepLabel] == trainerStep || (t.runtimeSpec.launcherIsNode() && job.Name == trainerNode)
	containers := job.Template.Spec.Template.Spec.Containers
	node := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == trainerNode })
	if !isSet || !trains || node < 0 {
		return
	}
	containers[node].Resources = corev1.ResourceRequirements{Limits: resources.Limits, Requests: resources.Requests}
	t.override(origin{
		path: fmt.Sprintf("spec.replicatedJobs[%d].template.spec.template.spec.containers[%d].resources", i, node),
		from: t.sub("spec.trainer.resourcesPerNode"),
	})
}

// podGroups returns the PodGroups that the runtime's podGroupPolicy asks for, and has every Pod name them.
func (t *trainJob) podGroups(members int32) []generatedObject {
	var groups []generatedObject
	add := func(apiVersion, policyName string, spec any) {
		at := t.runtime.sub("spec.podGroupPolicy." + policyName)
		groups = append(groups, generatedObject{
			TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "PodGroup"},
			Metadata: t.metadata(),
			Spec:     spec,
			origins:  []origin{{path: "spec.minMember", from: t.sub("spec.trainer.numNodes")}, {path: "spec", from: at}},
		})
	}
	policy, template := t.runtimeSpec.PodGroupPolicy, &t.runtimeSpec.Template
	if policy.Coscheduling != nil {
		add("scheduling.x-k8s.io/v1alpha1", "coscheduling", &pluginsPodGroupSpec{MinMember: &members})
	}
	if policy.Volcano != nil {
		add("scheduling.volcano.sh/v1beta1", "volcano", &volcanoPodGroupSpec{
			MinMember:       &members,
			Queue:           template.Metadata.Annotations[volcanoQueueAnnotation],
			NetworkTopology: policy.Volcano.NetworkTopology,
		})
	}
	for i := range template.Spec.ReplicatedJobs {
		pod := &template.Spec.ReplicatedJobs[i].Template.Spec.Template.ObjectMeta
		if policy.Coscheduling != nil {
			metav1.SetMetaDataLabel(pod, workload.PluginsPodGroupLabel, t.meta.Name)
		}
		if policy.Volcano != nil {
			metav1.SetMetaDataAnnotation(pod, workload.VolcanoGroupAnnotation, t.meta.Name)
		}
	}
	return groups
}
