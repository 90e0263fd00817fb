package workload

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
)

const (
	jobSetPrefix = "jobset.sigs.k8s.io/"
	// JobIndex is the label that numbers the Jobs of a replicated job.
	JobIndex = jobSetPrefix + "job-index"

	jobKey         = jobSetPrefix + "job-key"
	exclusiveJobs  = "alpha." + jobSetPrefix + "exclusive-topology"
	byNodeSelector = "alpha." + jobSetPrefix + "node-selector"
)

// jobSetKind makes one gang of all its Jobs, with a role for each replicated job. Those that
// wait for others to complete are left out until they have, and then start together.
var jobSetKind = &kind{apiVersion: "jobset.x-k8s.io/v1alpha2", name: "JobSet", resource: "jobsets", byOwner: true, read: readJobSet, disowns: isLatecomer}

type jobSet struct {
	Spec struct {
		Jobs    []replicatedJob `json:"replicatedJobs"`
		Suspend bool            `json:"suspend"`
		Startup struct {
			Order string `json:"startupPolicyOrder"`
		} `json:"startupPolicy"`
	} `json:"spec"`
	Status struct {
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

type replicatedJob struct {
	Name      string       `json:"name"`
	DependsOn []dependency `json:"dependsOn"`
	Replicas  *int         `json:"replicas"`
	Template  struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Parallelism *int                   `json:"parallelism"`
			Completions *int                   `json:"completions"`
			Scheduling  scheduling             `json:"scheduling"`
			Pod         corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	} `json:"template"`
}

// jobRole is a replicated job, and what follows from its place in the JobSet.
type jobRole struct {
	*replicatedJob
	// path is that of its Pod template, and exclusive the label of which each Job has a domain to itself.
	path, exclusive string
	// late says that its Jobs are made only once others are ready, and apart that they are gangs of their own.
	late, apart bool
}

func readJobSet(s *reading) {
	var set jobSet
	if !s.decode(&set) {
		return
	}
	var order []quorum
	pods, within, apart := map[string][]*corev1.Pod{}, map[string][]string{}, latecomers(s.object)
	for _, pod := range s.all {
		pods[controller(pod).Name] = append(pods[controller(pod).Name], pod)
	}
	// A replicated job is held while it, or one that it depends on, waits for another to complete.
	held, complete := map[string]bool{}, map[string]bool{}
	for i := range set.Spec.Jobs {
		r := jobRole{replicatedJob: &set.Spec.Jobs[i], apart: apart.Has(set.Spec.Jobs[i].Name)}
		r.path, r.late = fmt.Sprintf("spec.replicatedJobs[%d].template.spec.template", i), len(r.DependsOn) > 0 || i > 0 && set.Spec.Startup.Order == "InOrder"
		if own := r.Template.Metadata.Annotations; cmp.Or(own[byNodeSelector], s.annotation(byNodeSelector)) == "" {
			r.exclusive = cmp.Or(own[exclusiveJobs], s.annotation(exclusiveJobs))
		}
		for _, on := range r.DependsOn {
			held[r.Name] = held[r.Name] || held[on.Name] || on.Status == "Complete" && !complete[on.Name]
		}
		order, complete[r.Name] = append(order, quorum{role: r.Name}), !held[r.Name]
		for _, label := range []string{r.Template.Spec.Scheduling.label(), r.exclusive} {
			if label != "" && !slices.Contains(within[r.Name], label) {
				within[r.Name] = append(within[r.Name], label)
				s.nativeOnly(Finding{Path: "spec.replicatedJobs"}, "a Job's topology constraint, or exclusive placement")
			}
		}
		for index := 0; index < ptr.Deref(r.Replicas, 1) && !held[r.Name] && index <= s.Config.MaxGangSize && s.Roster.Min <= s.Config.MaxGangSize; index++ {
			name := fmt.Sprintf("%s-%s-%d", s.workload.Name, r.Name, index)
			complete[r.Name] = s.readSetJob(r, name, index, pods[name]) == 0 && complete[r.Name]
		}
	}
	s.MinPath, s.groupKey = "spec.replicatedJobs", jobKey
	s.groups = func(pod *corev1.Pod) (groups []model.Group) {
		role := pod.Labels[ReplicatedJob]
		for _, label := range within[role] {
			groups = append(groups, model.Group{Name: role + "-" + pod.Labels[JobIndex], Label: label})
		}
		return groups
	}
	slices.SortStableFunc(s.Waiting, func(a, b *corev1.Pod) int {
		return cmp.Or(len(a.Labels[JobIndex])-len(b.Labels[JobIndex]), cmp.Compare(a.Labels[JobIndex], b.Labels[JobIndex]))
	})
	s.inRoleOrder(order)
	s.follow(set.Status.Conditions, set.Spec.Suspend)
}

// readSetJob adds one Job to the demand, whether or not it exists yet, and returns how many Pods it wants now.
func (s *reading) readSetJob(r jobRole, name string, index int, pods []*corev1.Pod) int {
	var j job
	if o := jobKind.object(s.Objects, Key{Namespace: s.workload.Namespace, Name: name}); o != nil && string(controller(o).UID) == s.workload.UID {
		s.decodeOther(o, &j)
	} else {
		j.Spec.Parallelism, j.Spec.Completions = r.Template.Spec.Parallelism, r.Template.Spec.Completions
	}
	succeeded := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodSucceeded })
	live := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !isLive(pod) })
	atOnce, now := j.wants(succeeded, len(live))
	if ending(j.Status.Conditions) != nil {
		now = 0
	}
	if r.apart {
		return now
	}
	s.Roster.Min, s.Roster.Done = s.Roster.Min+atOnce, s.Roster.Done+atOnce-now

	template, labels := &r.Template.Spec.Pod, map[string]string{ReplicatedJob: r.Name, JobIndex: fmt.Sprint(index)}
	switch {
	case r.exclusive != "" && len(live) > 0:
		s.expectFollowers(r.path, first(live), now-len(live))
	case r.late:
		if expected := s.expect(r.path, template, now-len(live), labels); r.exclusive != "" && expected != nil {
			standApart(expected[0], jobKey, name, r.exclusive)
		}
	}
	return now
}

// expectFollowers is for a Job with exclusive placement, whose other Pods are refused until the first is bound.
func (s *reading) expectFollowers(path string, leader *corev1.Pod, count int) {
	s.expect(path, &corev1.PodTemplateSpec{ObjectMeta: leader.ObjectMeta, Spec: leader.Spec}, count, nil)
}
