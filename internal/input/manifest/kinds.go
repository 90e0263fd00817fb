package manifest

// kinds is the table of the kinds that can be linted, by "APIVERSION KIND". To add a kind, follow the steps in the package comment.
//
// Each function expands an object: it decodes and checks the spec, and adds to the source
// the objects and the Pods that a cluster would hold once the object's controller had run.
var kinds = map[string]func(*source){
	"v1 Pod":              expandPod,
	"batch/v1 Job":        expandJob,
	"batch/v1 CronJob":    expandCronJob,
	"apps/v1 Deployment":  expandDeployment,
	"apps/v1 ReplicaSet":  expandReplicaSet,
	"apps/v1 StatefulSet": expandStatefulSet,

	"leaderworkerset.x-k8s.io/v1 LeaderWorkerSet": expandLeaderWorkerSet,
	"scheduling.x-k8s.io/v1alpha1 PodGroup":       expandPluginsPodGroup,
	"scheduling.volcano.sh/v1beta1 PodGroup":      expandVolcanoPodGroup,
	"batch.volcano.sh/v1alpha1 Job":               expandVolcanoJob,
	"jobset.x-k8s.io/v1alpha2 JobSet":             expandJobSet,
	"kubeflow.org/v1 PyTorchJob":                  expandPyTorchJob,
	"kubeflow.org/v2beta1 MPIJob":                 expandMPIJob,
	"ray.io/v1 RayCluster":                        expandRayCluster,
	"ray.io/v1 RayJob":                            expandRayJob,

	"trainer.kubeflow.org/v1alpha1 TrainJob":               expandTrainJob,
	"trainer.kubeflow.org/v1alpha1 TrainingRuntime":        checkTrainingRuntime,
	"trainer.kubeflow.org/v1alpha1 ClusterTrainingRuntime": checkTrainingRuntime,

	"scheduling.k8s.io/v1beta1 PodGroup":           expandNativePodGroup,
	"scheduling.k8s.io/v1alpha3 PodGroup":          expandNativePodGroup,
	"scheduling.k8s.io/v1alpha2 PodGroup":          expandV1alpha2PodGroup,
	"scheduling.k8s.io/v1alpha3 CompositePodGroup": expandCompositePodGroup,
	"scheduling.k8s.io/v1beta1 Workload":           expandNativeWorkload,
	"scheduling.k8s.io/v1alpha3 Workload":          expandNativeWorkload,
	"scheduling.k8s.io/v1alpha2 Workload":          warnOfV1alpha2,
}

// kindTraits is what is known of a kind from its name alone, whatever its apiVersion.
type kindTraits struct {
	// isGroup says that an object is read even if its owner is in the files, because expanding the owner does not create it.
	isGroup bool
	// namedByPods says that Pods name an object of this kind, and wait until it exists.
	namedByPods bool
	// hasNoNamespace says that other objects refer to one by its name alone.
	hasNoNamespace bool
}

// traitsOfKinds has the kinds that have traits, and those that create or group Pods with no containers to show it.
// An object of such a kind is reported if its apiVersion is not in the table above.
var traitsOfKinds = map[string]kindTraits{
	"PodGroup":          {isGroup: true, namedByPods: true},
	"CompositePodGroup": {isGroup: true},
	"Workload":          {},
	"TrainJob":          {},
	"SparkApplication":  {},
	"AppWrapper":        {},
	"Workflow":          {},
	"CronWorkflow":      {},
	"PipelineRun":       {},
	"TaskRun":           {},
	clusterRuntimeKind:  {hasNoNamespace: true},
}

// unknownKindRemedies has, by apiVersion, the end of the message about an unknown kind. It says what to use instead.
var unknownKindRemedies = map[string]string{
	"argoproj.io/v1alpha1": "; each of its Pods that asks for Muster is a gang of one, unless it names a PodGroup",
	"kubeflow.org/v1":      "; of Kubeflow's it knows PyTorchJob, and the MPIJob of kubeflow.org/v2beta1",
}
