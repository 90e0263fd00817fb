package manifest

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// trainingRuntimeSpec is the spec of Kubeflow Trainer's TrainingRuntime and ClusterTrainingRuntime.
type trainingRuntimeSpec struct {
	MLPolicy *struct {
		NumNodes *int32 `json:"numNodes"`
		MPI      *struct {
			RunLauncherAsNode bool `json:"runLauncherAsNode"`
		} `json:"mpi"`
	} `json:"mlPolicy"`
	PodGroupPolicy struct {
		Coscheduling *yamldoc.Any `json:"coscheduling"`
		Volcano      *struct {
			NetworkTopology *networkTopology `json:"networkTopology"`
		} `json:"volcano"`
	} `json:"podGroupPolicy"`
	Template struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     jobSetSpec        `json:"spec"`
	} `json:"template"`
}

const runtimeJobsPath = "spec.template.spec.replicatedJobs"

// checkTrainingRuntime checks the runtime's templates. They make no Pods until a TrainJob names the runtime.
func checkTrainingRuntime(s *source) {
	spec := decodePartial[trainingRuntimeSpec](s.Field("spec"))
	s.whyNoGang = "a runtime makes no Pods by itself, so lint it together with a TrainJob that names it"
	if spec.MLPolicy != nil {
		s.checkCount("spec.mlPolicy.numNodes", spec.MLPolicy.NumNodes, 0)
	}
	checkValuesAreText(s.At("spec.template.metadata"), &spec.Template.Metadata)
	jobs := spec.Template.Spec.ReplicatedJobs
	listed := s.requireItems(runtimeJobsPath, "replicated job")
	for i := range min(listed, len(jobs)) {
		jobPath := fmt.Sprintf("%s[%d].template", runtimeJobsPath, i)
		s.addPods(controlledPods{
			templatePath: jobPath + ".spec.template",
			controller:   new(s.sub(jobPath)),
			template:     &jobs[i].Template.Spec.Template,
		})
	}
}

func (spec *trainingRuntimeSpec) usesMPI() bool {
	return spec.MLPolicy != nil && spec.MLPolicy.MPI != nil
}

func (spec *trainingRuntimeSpec) launcherIsNode() bool {
	return spec.usesMPI() && spec.MLPolicy.MPI.RunLauncherAsNode
}
