package workload

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// pyTorchJobKind makes one gang of the master, if there is one, and the workers.
var pyTorchJobKind = &kind{
	apiVersion:    "kubeflow.org/v1",
	name:          "PyTorchJob",
	resource:      "pytorchjobs",
	podLink:       linkByOwnerReference,
	podGroupOwner: metav1.TypeMeta{APIVersion: "kubeflow.org/v1", Kind: "PyTorchJob"},
	read:          readPyTorchJob,
	// The controller checks every Pod that has this label for failure, even a Pod that is being deleted.
	trackingLabels: func(Objects, Key) []string { return []string{kubeflowOperatorLabel} },
}

type pyTorchJob struct {
	Spec struct {
		Replicas  replicaSpecs `json:"pytorchReplicaSpecs"`
		RunPolicy runPolicy    `json:"runPolicy"`
	} `json:"spec"`
	Status conditionsStatus `json:"status"`
}

func readPyTorchJob(b *builder) {
	b.MinPath = "spec.pytorchReplicaSpecs"
	job, ok := decode[pyTorchJob](b, b.object)
	if !ok {
		return
	}
	master := job.Spec.Replicas.minimum("Master", 1)
	workers := job.Spec.Replicas.minimum("Worker", 1)
	b.readKubeflowJob(master, workers, job.Spec.RunPolicy, job.Status)
}
