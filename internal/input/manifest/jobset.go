package manifest

import (
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

type jobSetSpec struct {
	Jobs []struct {
		Name      string                  `json:"name"`
		Replicas  *int32                  `json:"replicas"`
		Template  batchv1.JobTemplateSpec `json:"template"`
		DependsOn []struct {
			Name   string `json:"name"`
			Status string `json:"status"`
		} `json:"dependsOn"`
	} `json:"replicatedJobs"`
	Startup struct {
		Order string `json:"startupPolicyOrder"`
	} `json:"startupPolicy"`
}

// maxJobs bounds the Jobs that are made for one JobSet.
const maxJobs = 10_000

func jobSet(s *source) {
	spec := decodeKnown[jobSetSpec](s.Field("spec"))
	s.hold(spec)
	var earlier []string
	for i := range min(s.items("spec.replicatedJobs", "replicated job"), len(spec.Jobs)) {
		r, path := &spec.Jobs[i], fmt.Sprintf("spec.replicatedJobs[%d]", i)
		for j, on := range r.DependsOn {
			if !slices.Contains(earlier, on.Name) {
				s.At(fmt.Sprintf("%s.dependsOn[%d].name", path, j)).Errorf("no replicated job named %q comes before this one; name one that does", on.Name)
			} else if on.Status != "Ready" && on.Status != "Complete" {
				s.At(fmt.Sprintf("%s.dependsOn[%d].status", path, j)).Errorf("expected Ready or Complete")
			}
		}
		if slices.Contains(earlier, r.Name) {
			s.At(path+".name").Errorf("there is already a replicated job %q; give each its own name", r.Name)
		}
		earlier = append(earlier, r.Name)
		jobs, each := s.count(path+".replicas", r.Replicas, 0), s.atOnce(path+".template.spec", &r.Template.Spec)
		if len(s.objects)+jobs > maxJobs {
			s.At(path+".replicas").Errorf("lint reads no more than %d Jobs in a JobSet; check it with fewer replicas", maxJobs)
			return
		}
		first, sizes := len(s.objects), batchv1.JobSpec{Parallelism: r.Template.Spec.Parallelism, Completions: r.Template.Spec.Completions}
		for index := range jobs {
			s.make("batch/v1", "Job", fmt.Sprintf("%s-%s-%d", s.meta.Name, r.Name, index), &sizes)
		}
		s.batches = append(s.batches, batch{place: s.at(path + ".template.spec.template"), template: &r.Template.Spec.Template, count: jobs * each,
			finish: func(i int, pod *corev1.Pod) {
				job, index := s.objects[first+i/each], strconv.Itoa(i%each)
				pod.Name, pod.OwnerReferences = job.GetName()+"-"+index, controlledBy("batch/v1", "Job", job.GetName(), job.GetUID())
				pod.Labels[workload.ReplicatedJob], pod.Labels[workload.JobIndex], pod.Labels[workload.CompletionIndex] = r.Name, strconv.Itoa(i/each), index
			}})
		if len(r.DependsOn) > 0 || i > 0 && spec.Startup.Order == "InOrder" {
			s.batches[len(s.batches)-1].delay = &delay{at: s.at(path), handled: true,
				why: "this replicated job is made only once others run", cure: "take its Pods out of the PodGroup's minimum, or do without the PodGroup"}
		}
	}
}
