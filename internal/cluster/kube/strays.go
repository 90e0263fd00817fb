package kube

import (
	"context"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// FindUnrecordedAttempt takes the newest attempt that has a live Pod. Anybody can copy a Pod's marks,
// so only those in the gang's own namespaces count.
func (c *Cluster) FindUnrecordedAttempt(r *gang.Record) (resume gang.Resume, found bool) {
	// On a Slurm pool the gang finds its job again, and is placed on the same nodes.
	if r.Adopted() || c.slurm {
		return resume, false
	}
	for _, pod := range c.pods.by(byGang, r.ID) {
		a, _, _ := c.member(pod)
		if !finished(pod) && r.Predates(a.Number) && inNamespaceOf(r, pod) {
			resume.Attempt = max(resume.Attempt, a.Number)
		}
	}
	if resume.Attempt == 0 {
		return resume, false
	}
	resume.Cluster, resume.PlacedAt = c.name, time.Now().UTC()
	for _, pod := range c.pods.by(byAttempt, cluster.Attempt{Ref: r.Ref(), Number: resume.Attempt}.String()) {
		_, h, _ := c.member(pod)
		size, err := strconv.Atoi(pod.Annotations[annotationSize])
		if err != nil || size > r.Size || !inNamespaceOf(r, pod) {
			continue
		}
		if resume.Nodes == nil {
			resume.Nodes = make([]string, max(size, 0))
		}
		if h.Rank >= 0 && h.Rank < len(resume.Nodes) {
			resume.Nodes[h.Rank] = h.Node
		}
		if node := c.nodes.Get("", h.Node); node != nil {
			resume.Domain = node.Labels[r.Topology.Required]
		}
		if pod.CreationTimestamp.Time.Before(resume.PlacedAt) {
			resume.PlacedAt = pod.CreationTimestamp.UTC()
		}
	}
	return resume, true
}

func inNamespaceOf(r *gang.Record, pod *corev1.Pod) bool {
	return slices.ContainsFunc(r.Roles, func(role model.Role) bool { return role.Namespace == pod.Namespace })
}

// MarkRecoveredPods patches the Pods whose marks are those of another gang, attempt or rank.
func (c *Cluster) MarkRecoveredPods(ctx context.Context, r *gang.Record) error {
	if !r.Adopted() || !r.HoldsRoom() || !slices.Contains(r.Bound, c.name) {
		return nil
	}
	a := cluster.AttemptOf(r)
	var pods []*corev1.Pod
	var members []cluster.Member
	for _, h := range cluster.Handles(r, c.name) {
		pod := c.cached(a, h)
		if pod == nil || pod.DeletionTimestamp != nil {
			continue
		}
		if its, marked, ours := c.member(pod); ours && (its != a || marked.Rank != h.Rank) {
			pods, members = append(pods, pod), append(members, cluster.Member{Handle: h, Record: r})
		}
	}
	return c.writers.each(ctx, len(pods), func(i int) error {
		return ignore(c.patchPod(ctx, pods[i], metadataPatch{Annotations: c.marks(a, members[i])}), apierrors.IsNotFound)
	})
}

// ReportStrays writes an Event on each Pod, once an hour, since Events expire.
func (c *Cluster) ReportStrays(ctx context.Context, a cluster.Attempt, members []cluster.Handle) error {
	t := &turn{Cluster: c}
	for _, h := range members {
		if pod := c.cached(a, h); pod != nil {
			t.say(ctx, reference(pod), thisHour(a.String()), "", warning(reasonLeftRunning,
				"Muster's store has no record of this Pod's start in gang %s, and may have gone back to an older copy; the Pod is left running", a.ID))
		}
	}
	return t.err
}
