package manifest

import (
	"fmt"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// maxJobs bounds the number of Jobs that are created for one JobSet.
const maxJobs = 10_000

type jobSetSpec struct {
	ReplicatedJobs []replicatedJob `json:"replicatedJobs"`
	Scheduling     *struct{}       `json:"scheduling,omitempty"`
	StartupPolicy  struct {
		Order string `json:"startupPolicyOrder"`
	} `json:"startupPolicy"`
}

type replicatedJob struct {
	Name      string                  `json:"name"`
	Replicas  *int32                  `json:"replicas"`
	Template  batchv1.JobTemplateSpec `json:"template"`
	DependsOn []struct {
		Name   string `json:"name"`
		Status string `json:"status"`
	} `json:"dependsOn"`
}

func expandJobSet(s *source) {
	spec := decodePartial[jobSetSpec](s.Field("spec"))
	s.addOwnObject(spec)
	listed := s.requireItems("spec.replicatedJobs", "replicated job")
	earlierNames := sets.New[string]()
	for i := range min(listed, len(spec.ReplicatedJobs)) {
		replicated := &spec.ReplicatedJobs[i]
		path := fmt.Sprintf("spec.replicatedJobs[%d]", i)
		checkReplicatedJobNames(s.At(path), replicated, earlierNames)
		earlierNames.Insert(replicated.Name)

		jobCount := s.checkCount(path+".replicas", replicated.Replicas, 0)
		podsPerJob := s.checkJobSize(path+".template.spec", &replicated.Template.Spec)
		if len(s.objects)+jobCount > maxJobs {
			s.At(path+".replicas").Errorf("lint reads no more than %d Jobs in a JobSet; check it with fewer replicas", maxJobs)
			return
		}
		pods := s.addReplicatedJob(path, replicated, jobCount, podsPerJob)

		followsAnother := spec.StartupPolicy.Order == "InOrder" && i > 0
		if followsAnother || len(replicated.DependsOn) > 0 {
			pods.delay = &creationDelay{
				at:             s.sub(path),
				reason:         "this replicated job is made only once others run",
				remedy:         "take its Pods out of the PodGroup's minimum, or do without the PodGroup",
				onlyInPodGroup: true,
			}
		}
	}
}

// checkReplicatedJobNames checks that a replicated job has a new name, and depends only on earlier replicated jobs.
func checkReplicatedJobNames(at *yamldoc.Value, replicated *replicatedJob, earlierNames sets.Set[string]) {
	for i, dependency := range replicated.DependsOn {
		entry := at.Field("dependsOn").Index(i)
		if !earlierNames.Has(dependency.Name) {
			entry.Field("name").Errorf("no replicated job named %q comes before this one; name one that does", dependency.Name)
		} else if dependency.Status != "Ready" && dependency.Status != "Complete" {
			entry.Field("status").Errorf("expected Ready or Complete")
		}
	}
	if earlierNames.Has(replicated.Name) {
		at.Field("name").Errorf("there is already a replicated job %q; give each its own name", replicated.Name)
	}
}

// addReplicatedJob adds the Jobs of the replicated job at a path, and their Pods.
func (s *source) addReplicatedJob(path string, replicated *replicatedJob, jobCount, podsPerJob int) *podSet {
	template := &replicated.Template.Spec
	jobAt := s.sub(path + ".template")
	if template.Scheduling != nil {
		checkScheduling(jobAt.At("spec.scheduling"), "minCount")
	}
	// There may be thousands of Jobs, so each has only what package workload reads.
	spec := batchv1.JobSpec{Parallelism: template.Parallelism, Completions: template.Completions, Scheduling: template.Scheduling}
	spec.Template.Annotations = annotationsReadOnJobs(template.Template.Annotations)
	jobs := make([]*unstructured.Unstructured, jobCount)
	for i := range jobs {
		jobs[i] = s.addChildObject("batch/v1", "Job", fmt.Sprintf("%s-%s-%d", s.meta.Name, replicated.Name, i), &spec)
		jobs[i].SetAnnotations(annotationsReadOnJobs(replicated.Template.Annotations))
		s.noteDelegation(jobAt, jobs[i], s.key())
	}
	pods := &podSet{
		location:   jobAt.sub("spec.template"),
		controller: &jobAt,
		template:   &template.Template,
		count:      jobCount * podsPerJob,
		identify: func(i int, pod *corev1.Pod) {
			jobIndex, completionIndex := i/podsPerJob, i%podsPerJob
			job := jobs[jobIndex]
			pod.Name = job.GetName() + "-" + strconv.Itoa(completionIndex)
			pod.OwnerReferences = controlledBy(workload.KeyOfObject(job), job.GetUID())
			pod.Labels[workload.ReplicatedJobLabel] = replicated.Name
			pod.Labels[workload.JobIndexLabel] = strconv.Itoa(jobIndex)
			pod.Labels[workload.CompletionIndexLabel] = strconv.Itoa(completionIndex)
		},
	}
	s.podSets = append(s.podSets, pods)
	return pods
}

func annotationsReadOnJobs(annotations map[string]string) map[string]string {
	read := map[string]string{}
	for _, key := range []string{workload.KAIMinimumAnnotation, workload.GroupTemplateAnnotation} {
		if value, found := annotations[key]; found {
			read[key] = value
		}
	}
	return read
}
