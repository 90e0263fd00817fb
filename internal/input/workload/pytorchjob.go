package workload

// pyTorchJobKind makes one gang of a master, if there is one, and its workers.
var pyTorchJobKind = &kind{apiVersion: "kubeflow.org/v1", name: "PyTorchJob", resource: "pytorchjobs", byOwner: true, read: readPyTorchJob}

type pyTorchJob struct {
	Spec struct {
		Replicas map[string]replicaSpec `json:"pytorchReplicaSpecs"`
		Policy   runPolicy              `json:"runPolicy"`
	} `json:"spec"`
	Status struct {
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

func readPyTorchJob(s *reading) {
	var j pyTorchJob
	s.MinPath = "spec.pytorchReplicaSpecs"
	if s.decode(&j) {
		s.readReplicas(replicas(j.Spec.Replicas, "Master", 1), replicas(j.Spec.Replicas, "Worker", 1), j.Spec.Policy, j.Status.Conditions)
	}
}
