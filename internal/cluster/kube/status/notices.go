package status

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// The methods in this file write the Events that explain one action of Muster's, or one decision not to act.
// The first three accompany a stop, which must go ahead even if its Event cannot be written, so they return no error.

// PodPreempted says why a Pod is about to be deleted.
func (r *Recorder) PodPreempted(ctx context.Context, a cluster.Attempt, pod *corev1.Pod, why string) {
	_ = r.write(ctx, referenceTo(pod), onceInAttempt(a), warning(reasonPreempted, "%s", why))
}

// DisruptionNotMarked says that the API server denied a change that keeps a Pod's stop from counting as a failure.
func (r *Recorder) DisruptionNotMarked(ctx context.Context, a cluster.Attempt, pod *corev1.Pod, denial error) {
	e := warning(reasonNotMarked, "its controller may count this stop as a failure: %v", denial)
	_ = r.write(ctx, referenceTo(pod), onceInAttempt(a), e)
}

// WorkloadDeleted says why a gang's workload is about to be deleted.
func (r *Recorder) WorkloadDeleted(ctx context.Context, record *gang.Record) {
	w := record.Workload
	object := corev1.ObjectReference{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, UID: types.UID(w.UID)}
	_ = r.write(ctx, object, scope(record.ID), warning(reasonFailed, "deleted, because its allocation has ended: %s", record.Message))
}

// LeftRunningInOutage says, once an hour, why a Pod on a silent node is not given up.
func (r *Recorder) LeftRunningInOutage(ctx context.Context, a cluster.Attempt, pod *corev1.Pod) error {
	b := r.newBatch()
	b.record(ctx, referenceTo(pod), onceAnHour(a), warning(reasonLeftRunning,
		"its node has stopped reporting, but so did most others; the fault may be the control plane's, so it is left running"))
	return b.err
}

// StraysLeftRunning says, once an hour, why Pods that no record holds are not stopped.
func (r *Recorder) StraysLeftRunning(ctx context.Context, a cluster.Attempt, pods []*corev1.Pod) error {
	e := warning(reasonLeftRunning,
		"Muster's store has no record of this Pod's start in gang %s, and may have gone back to an older copy; the Pod is left running", a.ID)
	b := r.newBatch()
	for _, pod := range pods {
		b.record(ctx, referenceTo(pod), onceAnHour(a), e)
	}
	return b.err
}
