package members

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/cluster/kube/status"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Recoverer matches running Pods to their gangs' records, after the store has gone back to an older copy.
type Recoverer struct {
	API          *api.Client
	Cache        *cache.Cache
	Installation marks.Installation
	Recorder     *status.Recorder
	// ClusterName is this cluster's name in gang records.
	ClusterName string
	// InSlurmPool says that Slurm hands out the cluster's nodes.
	InSlurmPool bool
}

// FindUnrecordedAttempt finds the newest attempt of a submitted gang that has a live Pod, and that the record has yet to start.
func (rec *Recoverer) FindUnrecordedAttempt(r *gang.Record) (gang.Resume, bool) {
	// An adopted gang takes in its Pods through its roster. On a Slurm pool, a gang finds its job again and is placed on the same nodes.
	if r.Adopted() || rec.InSlurmPool {
		return gang.Resume{}, false
	}
	newest := 0
	for _, pod := range rec.Cache.CreatedPodsOfGang(r.ID) {
		a, _, _ := rec.Installation.Member(pod)
		if !inspect.Finished(pod) && r.Predates(a.Number) && inNamespaceOf(r, pod) {
			newest = max(newest, a.Number)
		}
	}
	if newest == 0 {
		return gang.Resume{}, false
	}
	return rec.placementOf(r, newest), true
}

// placementOf rebuilds an attempt's placement from its Pods.
func (rec *Recoverer) placementOf(r *gang.Record, attempt int) gang.Resume {
	resume := gang.Resume{Attempt: attempt, Cluster: rec.ClusterName, PlacedAt: time.Now().UTC()}
	for _, pod := range rec.Cache.PodsOfAttempt(cluster.Attempt{Ref: r.Ref(), Number: attempt}) {
		size, err := marks.GangSize(pod)
		hasValidSize := err == nil && size <= r.Size
		if !hasValidSize || !inNamespaceOf(r, pod) {
			continue
		}
		if resume.Nodes == nil {
			resume.Nodes = make([]string, max(size, 0))
		}
		_, h, _ := rec.Installation.Member(pod)
		if h.Rank >= 0 && h.Rank < len(resume.Nodes) {
			resume.Nodes[h.Rank] = h.Node
		}
		if node := rec.Cache.Nodes.Get("", h.Node); node != nil {
			resume.Domain = node.Labels[r.Topology.Required]
		}
		if pod.CreationTimestamp.Time.Before(resume.PlacedAt) {
			resume.PlacedAt = pod.CreationTimestamp.UTC()
		}
	}
	return resume
}

// inNamespaceOf reports whether the Pod is in one of the gang's namespaces. Anybody can copy a Pod's marks, so no other Pod is trusted.
func inNamespaceOf(r *gang.Record, pod *corev1.Pod) bool {
	return slices.ContainsFunc(r.Roles, func(role model.Role) bool { return role.Namespace == pod.Namespace })
}

// MarkRecoveredPods rewrites the marks of each Pod that an adopted gang has taken in, if they name another gang, attempt or rank.
func (rec *Recoverer) MarkRecoveredPods(ctx context.Context, r *gang.Record) error {
	if !r.Adopted() || !r.HoldsRoom() || !slices.Contains(r.Bound, rec.ClusterName) {
		return nil
	}
	type staleMember struct {
		member cluster.Member
		pod    *corev1.Pod
	}
	var stale []staleMember
	a := cluster.AttemptOf(r)
	for _, h := range cluster.Handles(r, rec.ClusterName) {
		if pod := rec.Cache.MemberPod(a, h); rec.hasStaleMarks(a, h, pod) {
			stale = append(stale, staleMember{member: cluster.Member{Handle: h, Record: r}, pod: pod})
		}
	}
	return rec.API.Writes.ForEach(ctx, len(stale), func(i int) error {
		change := api.MetadataChange{SetAnnotations: rec.Installation.PodAnnotations(a, stale[i].member)}
		err := rec.API.PatchPod(ctx, stale[i].pod, change)
		return api.Ignore(err, apierrors.IsNotFound)
	})
}

// hasStaleMarks reports whether this installation marked the member's Pod as some other member. The Pod may be nil.
func (rec *Recoverer) hasStaleMarks(a cluster.Attempt, h cluster.Handle, pod *corev1.Pod) bool {
	if pod == nil || pod.DeletionTimestamp != nil {
		return false
	}
	markedAttempt, marked, ours := rec.Installation.Member(pod)
	isCurrent := markedAttempt == a && marked.Rank == h.Rank
	return ours && !isCurrent
}

// ReportStrays writes an Event on the Pod of each stray, which says that the Pod is left running.
func (rec *Recoverer) ReportStrays(ctx context.Context, a cluster.Attempt, strays []cluster.Handle) error {
	var pods []*corev1.Pod
	for _, h := range strays {
		if pod := rec.Cache.MemberPod(a, h); pod != nil {
			pods = append(pods, pod)
		}
	}
	return rec.Recorder.StraysLeftRunning(ctx, a, pods)
}
