//go:build e2e

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// TestControllers runs each project's own examples under its real controller, in each gang mode that the controller has.
// It needs root, and its first builds are slow.
func TestControllers(t *testing.T) {
	volcanoCRD := testkit.SharedData(t, "crds/scheduling.volcano.sh_podgroups.yaml")
	suite := newSuite(t, testbed.Kubernetes137, "KUBELETS=2", "NODE_GRACE=24h")
	suite.cluster.Apply(t, priorityClasses)
	suite.cluster.Command("kubectl", "apply", "--server-side", "-f", volcanoCRD).Run(t)
	suite.cluster.AwaitResource(t, volcanoPodGroups)
	suite.cluster.StartController(t, "jobset")
	suite.runParallel(t, map[string]testFunc{
		"JobSet":     testJobSets,
		"TrainJob":   testTrainJobs,
		"PyTorchJob": testPyTorchJobs,
		"MPIJob":     testMPIJobs,
		"Ray":        testRay,
	})
}

const (
	specSuspend      = "spec: {suspend: %t}"
	runPolicySuspend = "spec: {runPolicy: {suspend: %t}}"
)

func sharedManifest(t *testing.T, name string) string {
	return testkit.SharedData(t, "manifests/"+name)
}

func testJobSets(t *testing.T, suite testSuite) {
	jobSet := func(file string, members int) example {
		return example{files: []string{sharedManifest(t, "jobset/"+file)}, resource: "jobsets", members: members, suspend: specSuspend, finish: exitAll}
	}
	parallel, dependsOn, exclusive := jobSet("paralleljobs.yaml", 5), jobSet("depends-on.yaml", 5), jobSet("exclusive-placement.yaml", 9)
	parallel.onKubelets = true
	parallel.failsWithAPod = true // its backoffLimit is 0
	dependsOn.initializers = 1
	made := 0
	exclusive.editNode = func(n *corev1.Node) {
		n.Labels["cloud.google.com/gke-nodepool"] = fmt.Sprint(n.Labels[testbed.OwnerLabel], "-", made%3)
		made++
	}
	suite.runParallel(t, map[string]testFunc{
		"parallel Jobs":          parallel.run,
		"dependsOn":              dependsOn.run,
		"dependsOn, on kubelets": dependsOn.runToItsEnd,
		"exclusive placement":    exclusive.run,
	})
}

// sharedVolume is for the claim that the runtime with initializers makes.
const sharedVolume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
spec: {capacity: {storage: 20Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /workspace}}}`

func testTrainJobs(t *testing.T, suite testSuite) {
	suite.cluster.StartController(t, "trainer")
	file := func(name string) string { return testbed.ControllerFile(t, "trainer", name) }
	for mode, policy := range map[string]string{"no PodGroup": "", "coscheduling": "podGroupPolicy: {coscheduling: {}}", "volcano": "podGroupPolicy: {volcano: {}}"} {
		lammps := example{
			files:    []string{file("examples/flux/flux-runtime.yaml"), file("examples/flux/lammps-train-job.yaml")},
			patches:  map[string]string{"ClusterTrainingRuntime": "spec: {" + policy + "}"},
			resource: "trainjobs", members: 2, suspend: specSuspend, finish: exitAll, hasPodGroup: policy != "",
		}
		// The project has no TrainJob file for this runtime, whose trainer waits for two initializers.
		tuning := lammps
		tuning.files = []string{file("manifests/base/runtimes/torchtune/llama3_2/llama3_2_1B.yaml")}
		tuning.more = []any{
			fmt.Sprintf(sharedVolume, strings.ToLower(strings.ReplaceAll(mode, " ", "-"))),
			"{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, metadata: {name: tune}, " +
				"spec: {runtimeRef: {name: torchtune-llama3.2-1b}, trainer: {numNodes: 3}}}",
		}
		tuning.members, tuning.initializers = 3, 2
		tuning.suspend = "" // the Trainer cannot change a JobSet that has volumeClaimPolicies, under any scheduler
		tuning.editNode = func(n *corev1.Node) { n.Status.Allocatable["nvidia.com/gpu"] = resource.MustParse("2") }
		t.Run(mode, func(t *testing.T) {
			// The next mode's runtimes have the same names, and the controller must not take these for them.
			t.Cleanup(func() {
				suite.cluster.Command("kubectl", "delete", "clustertrainingruntimes", "--all", "--timeout=1m").Run(t)
			})

			suite.runParallel(t, map[string]testFunc{"LAMMPS": lammps.run, "initializers": tuning.run})
		})
	}
}

// gangMode is a controller's flag for a gang mode, and the scheduler that its Pods then ask for.
type gangMode struct {
	name, flagValue, schedulerName string
	makesPodGroup                  bool
}

// runModes restarts a controller in each mode, and runs the examples that the mode has.
func (suite testSuite) runModes(t *testing.T, controller, flag string, modes []gangMode, examplesFor func(gangMode) map[string]example) {
	for _, mode := range modes {
		t.Run(mode.name, func(t *testing.T) {
			suite.cluster.StartController(t, controller, flag+"="+mode.flagValue)
			tests := map[string]testFunc{}
			for name, e := range examplesFor(mode) {
				e.schedulerName, e.hasPodGroup = mode.schedulerName, mode.makesPodGroup
				tests[name] = e.run
			}
			suite.runParallel(t, tests)
		})
	}
}

func testPyTorchJobs(t *testing.T, suite testSuite) {
	simple := example{
		files:    []string{sharedManifest(t, "kubeflow/pytorchjob-simple.yaml")},
		resource: "pytorchjobs", members: 2, suspend: runPolicySuspend, finish: exitAll,
	}
	elastic := simple
	elastic.files = []string{sharedManifest(t, "kubeflow/pytorchjob-elastic-imagenet.yaml")}
	elastic.scaling = &scaling{resource: "pytorchjobs", path: "/spec/pytorchReplicaSpecs/Worker/replicas", replicas: 2}
	// This operator keeps the schedulerName of a template, even in Volcano's mode.
	modes := []gangMode{{name: "no PodGroup"}, {"scheduler-plugins", "muster", "", true}, {"volcano", "volcano", "", true}}
	suite.runModes(t, "training-operator", "--gang-scheduler-name", modes, func(gangMode) map[string]example {
		return map[string]example{"simple": simple, "elastic": elastic}
	})
}

func testMPIJobs(t *testing.T, suite testSuite) {
	pi := example{
		files:    []string{sharedManifest(t, "kubeflow/mpijob-pi.yaml")},
		resource: "mpijobs", members: 3, suspend: runPolicySuspend, finish: exitLauncher,
		scaling: &scaling{resource: "mpijobs", path: "/spec/mpiReplicaSpecs/Worker/replicas", replicas: 2},
	}
	lateLauncher := pi
	lateLauncher.patches = map[string]string{"MPIJob": "spec: {launcherCreationPolicy: WaitForWorkersReady}"}
	modes := []gangMode{{name: "no PodGroup"}, {"scheduler-plugins", "muster", "", true}, {"volcano", "volcano", "volcano", true}}
	suite.runModes(t, "mpi-operator", "--gang-scheduling", modes, func(gangMode) map[string]example {
		return map[string]example{"pi": pi, "a launcher that waits": lateLauncher}
	})
}

func testRay(t *testing.T, suite testSuite) {
	const gangLabel = "metadata: {labels: {ray.io/gang-scheduling-enabled: 'true'}}"
	cluster := example{
		files:    []string{sharedManifest(t, "ray/ray-cluster.sample.yaml")},
		resource: "rayclusters", members: 2, selector: "ray.io/cluster", suspend: specSuspend,
		scaling: &scaling{resource: "rayclusters", path: "/spec/workerGroupSpecs/0/replicas", replicas: 1},
	}
	rayJob := cluster
	rayJob.files = []string{sharedManifest(t, "ray/ray-job-sample.yaml")}
	rayJob.resource = "rayjobs"
	rayJob.restartsOnANewCluster = true
	modes := []gangMode{
		{name: "no PodGroup"}, {"scheduler-plugins", "scheduler-plugins", "scheduler-plugins-scheduler", true},
		{"volcano", "volcano", "volcano", true}, {"yunikorn", "yunikorn", "yunikorn", false}, {"kai", "kai-scheduler", "kai-scheduler", false},
	}
	suite.runModes(t, "kuberay", "--batch-scheduler", modes, func(mode gangMode) map[string]example {
		cluster, rayJob := cluster, rayJob
		if mode.flagValue != "" {
			cluster.patches = map[string]string{"RayCluster": gangLabel}
			rayJob.patches = map[string]string{"RayJob": gangLabel}
		}
		switch mode.name {
		case "scheduler-plugins": // KubeRay refuses a RayJob in this mode
			return map[string]example{"RayCluster": cluster}
		case "kai": // and a submitter's Job in this one
			rayJob.patches["RayJob"] += "\nspec: {submissionMode: HTTPMode}"
		}
		return map[string]example{"RayCluster": cluster, "RayJob": rayJob}
	})
}
