package workload

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
)

const (
	jobSetPrefix = "jobset.sigs.k8s.io/"

	// JobIndexLabel is the label that numbers the Jobs of a replicated job.
	JobIndexLabel = jobSetPrefix + "job-index"
	jobKeyLabel   = jobSetPrefix + "job-key"

	exclusiveJobsAnnotation = "alpha." + jobSetPrefix + "exclusive-topology"
	nodeSelectorAnnotation  = "alpha." + jobSetPrefix + "node-selector"
)

// jobSetKind makes one gang of all of a JobSet's Jobs, with a role for each replicated job. Replicated jobs
// that wait for others to complete are left out until those have completed, and then start together.
var jobSetKind = &kind{
	apiVersion:     "jobset.x-k8s.io/v1alpha2",
	name:           "JobSet",
	resource:       "jobsets",
	podLink:        linkByOwnerReference,
	podGroupOwner:  metav1.TypeMeta{APIVersion: "trainer.kubeflow.org/v1alpha1", Kind: "TrainJob"},
	read:           readJobSet,
	childIsOwnGang: jobIsOwnGang,
}

type jobSet struct {
	Spec struct {
		ReplicatedJobs []replicatedJob `json:"replicatedJobs"`
		Suspend        bool            `json:"suspend"`
		Scheduling     *struct{}       `json:"scheduling"`
		StartupPolicy  struct {
			Order string `json:"startupPolicyOrder"`
		} `json:"startupPolicy"`
	} `json:"spec"`
	Status conditionsStatus `json:"status"`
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
			Scheduling  schedulingSpec         `json:"scheduling"`
			Pod         corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	} `json:"template"`
}

// jobSetRole is a replicated job, with what follows from its position in the JobSet.
type jobSetRole struct {
	*replicatedJob
	// jobPath is the path of the Job's template, with a final dot.
	jobPath string
	// exclusiveTopology, if set, is a node label. Each Job has one domain of that label to itself.
	exclusiveTopology string
	// createdLater says that the Jobs are created only once other Jobs are ready.
	createdLater bool
	// jobsAreOwnGangs says that the Jobs are not part of the JobSet's gang.
	jobsAreOwnGangs bool
}

// jobSetReader reads the Jobs of one JobSet.
type jobSetReader struct {
	*builder
	podsByJob map[string][]*corev1.Pod
	// topologyKeys has, by jobOf, the node labels whose values a Job's Pods must share.
	topologyKeys map[string][]string
	// minimums is by jobOf too. hasExtras says that some Job runs more Pods than its minimum.
	minimums  []roleMinimum
	hasExtras bool
}

// jobOf returns ROLE-INDEX for a JobSet's Pod, which may be an expected one.
func jobOf(pod *corev1.Pod) string {
	return pod.Labels[ReplicatedJobLabel] + "-" + pod.Labels[JobIndexLabel]
}

func readJobSet(b *builder) {
	set, ok := decode[jobSet](b, b.object)
	if !ok {
		return
	}
	b.MinPath = "spec.replicatedJobs"
	if set.Spec.Scheduling != nil {
		b.addObstacle(Finding{Code: Unsupported, Path: "spec.scheduling"},
			"Muster cannot honour a JobSet's own spec.scheduling; remove it, since the JobSet is one gang anyway, or set it on its Jobs")
	}
	r := jobSetReader{
		builder:      b,
		podsByJob:    groupPods(b.pods.all, func(pod *corev1.Pod) string { return controllerOf(pod).Name }),
		topologyKeys: map[string][]string{},
	}
	blocked, completed := sets.New[string](), sets.New[string]()
	var roleNames []string
	for _, role := range b.jobSetRoles(&set) {
		roleNames = append(roleNames, role.Name)
		if isBlocked(role.DependsOn, blocked, completed) {
			blocked.Insert(role.Name)
			r.readJobTopology(role, role.Template.Spec.Scheduling) // so that a pool which cannot honour it says so now
			continue
		}
		wanted := r.readReplicatedJob(role)
		if wanted == 0 {
			completed.Insert(role.Name)
		}
	}

	b.policy.groupAffinityLabel = jobKeyLabel
	b.policy.groupsOf = func(pod *corev1.Pod) []model.Group {
		var groups []model.Group
		for _, key := range r.topologyKeys[jobOf(pod)] {
			groups = append(groups, model.Group{Name: jobOf(pod), Label: key})
		}
		return groups
	}
	slices.SortStableFunc(b.Waiting, compareJobIndexes)
	b.sortByRole(roleNames)
	if r.hasExtras {
		b.requireMinimums(r.minimums, jobOf)
	}
	b.readPhase(set.Status.Conditions, set.Spec.Suspend)
}

func (b *builder) jobSetRoles(set *jobSet) []jobSetRole {
	separate := rolesOutsideGang(b.object)
	startsInOrder := set.Spec.StartupPolicy.Order == "InOrder"
	var roles []jobSetRole
	for i := range set.Spec.ReplicatedJobs {
		replicated := &set.Spec.ReplicatedJobs[i]
		followsAnother := startsInOrder && i > 0
		roles = append(roles, jobSetRole{
			replicatedJob:     replicated,
			jobPath:           fmt.Sprintf("spec.replicatedJobs[%d].template.", i),
			exclusiveTopology: b.exclusiveJobTopology(replicated.Template.Metadata.Annotations),
			createdLater:      followsAnother || len(replicated.DependsOn) > 0,
			jobsAreOwnGangs:   separate.Has(replicated.Name),
		})
	}
	return roles
}

// exclusiveJobTopology returns the node label for exclusive placement, or "". The annotations of a Job template override
// those of the workload's object. It returns "" if JobSet places the Jobs itself, by node selectors.
func (b *builder) exclusiveJobTopology(templateAnnotations map[string]string) string {
	annotation := func(key string) string { return cmp.Or(templateAnnotations[key], b.annotation(key)) }
	if annotation(nodeSelectorAnnotation) != "" {
		return ""
	}
	return annotation(exclusiveJobsAnnotation)
}

// readJobTopology returns the node labels whose values the Pods of one of the role's Jobs must share.
func (b *builder) readJobTopology(role jobSetRole, scheduling schedulingSpec) []string {
	var keys []string
	for _, key := range []string{scheduling.topologyKey(), role.exclusiveTopology} {
		if key != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
			b.requireNativePool("spec.replicatedJobs", "a Job's topology constraint, or exclusive placement")
		}
	}
	return keys
}

// compareJobIndexes orders Pods by the number of their Job. Comparing the lengths first puts "9" before "10".
func compareJobIndexes(a, b *corev1.Pod) int {
	indexA, indexB := a.Labels[JobIndexLabel], b.Labels[JobIndexLabel]
	return cmp.Or(cmp.Compare(len(indexA), len(indexB)), cmp.Compare(indexA, indexB))
}

// readReplicatedJob adds the role's Jobs to the gang, whether or not they exist yet. It returns how many Pods they want at present.
func (r *jobSetReader) readReplicatedJob(role jobSetRole) int {
	wanted := 0
	for index := range ptr.Deref(role.Replicas, 1) {
		if index > r.Config.MaxGangSize || r.Roster.Min > r.Config.MaxGangSize {
			break // the gang is too large already, and a huge count would take long to read
		}
		wanted += r.readChildJob(role, index)
	}
	return wanted
}

// readChildJob adds one Job to the gang, unless it is a gang of its own. It returns how many Pods the Job wants at present.
func (r *jobSetReader) readChildJob(role jobSetRole, index int) int {
	shortName := fmt.Sprintf("%s-%d", role.Name, index)
	name := r.workload.Name + "-" + shortName
	job, pods := r.decodeChildJob(role, name), r.podsByJob[name]
	live := filterPods(pods, isLive)
	wanted := 0
	if finalCondition(job.Status.Conditions) == nil {
		wanted = job.wantedPods(filterPods(pods, hasSucceeded), len(live))
	}
	r.topologyKeys[shortName] = r.readJobTopology(role, job.Spec.Scheduling)
	if role.jobsAreOwnGangs {
		return wanted
	}
	minimum := r.jobMinimum(&job, role.jobPath)
	done := job.notAwaited(minimum, wanted)
	r.Roster.Min += minimum
	r.Roster.Done += done
	r.minimums = append(r.minimums, roleMinimum{role: shortName, min: minimum - done})
	r.hasExtras = r.hasExtras || minimum < job.maxPods()
	r.Roster.Spec.PreemptedWhole = r.Roster.Spec.PreemptedWhole || job.Spec.Scheduling.Disruption.All != nil

	path, missing := role.jobPath+"spec.template", min(minimum, wanted)-len(live)
	isExclusive := role.exclusiveTopology != ""
	switch {
	case isExclusive && len(live) > 0:
		r.expectFollowers(path, firstByName(live), missing)
	case role.createdLater:
		labels := map[string]string{ReplicatedJobLabel: role.Name, JobIndexLabel: strconv.Itoa(index)}
		expected := r.expectPods(path, &role.Template.Spec.Pod, missing, labels)
		if isExclusive && len(expected) > 0 {
			addExclusivePlacement(expected[0], jobKeyLabel, name, role.exclusiveTopology)
		}
	}
	return wanted
}

// decodeChildJob returns the JobSet's Job with the name. If the Job does not exist yet, it is made from the role's template.
func (b *builder) decodeChildJob(role jobSetRole, name string) batchJob {
	var job batchJob
	o := b.Objects.Object(jobKind.key(b.workload.Namespace, name))
	if o != nil && string(controllerOf(o).UID) == b.workload.UID {
		job, _ = b.decodeJob(o)
	} else {
		job.Spec.Parallelism = role.Template.Spec.Parallelism
		job.Spec.Completions = role.Template.Spec.Completions
	}
	if reflect.ValueOf(job.Spec.Scheduling).IsZero() {
		job.Spec.Scheduling = role.Template.Spec.Scheduling
	}
	job.Metadata.Annotations = role.Template.Metadata.Annotations
	job.Spec.Template.Metadata.Annotations = role.Template.Spec.Pod.Annotations
	return job
}

// expectFollowers expects count more Pods like the leader of a Job with exclusive placement.
// JobSet's webhook keeps those Pods from being created until the leader is bound.
func (b *builder) expectFollowers(path string, leader *corev1.Pod, count int) {
	b.expectPods(path, &corev1.PodTemplateSpec{ObjectMeta: leader.ObjectMeta, Spec: leader.Spec}, count, nil)
}
