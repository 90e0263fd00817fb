package workloads

import (
	"context"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/status"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// Host has the workloads of one cluster.
type Host struct {
	API      *api.Client
	Cache    *cache.Cache
	Reader   workload.Reader
	Recorder *status.Recorder
	Log      *slog.Logger
}

// Read says how a workload stands in the cache. last is the workload's newest gang, or the zero record.
func (h *Host) Read(w events.Workload, last *gang.Record) workload.Reading {
	reader := h.Reader
	// Strays can join a gang that has started, or take the place of a gang that holds no room.
	if last.FullyBound() || !last.HoldsRoom() {
		held := last.LivePodUIDs()
		reader.IsStray = func(pod *corev1.Pod) bool {
			uid := string(pod.UID)
			return !held[uid] && !last.GaveUp(0, 0, uid) // Given a UID, GaveUp ignores the attempt and the rank.
		}
	}
	if !last.State.Final() {
		reader.GangQueue = last.Queue
	}
	reading := reader.Read(w)
	if len(reading.Roster.Strays) > 0 {
		reading.Roster.StraysOf = last.Attempt
	}
	return reading
}

// Delete deletes a gang's workload, which must be a Job. It first writes an Event
// that says why, because the Job's own status is deleted with the Job.
func (h *Host) Delete(ctx context.Context, r *gang.Record) error {
	h.Recorder.WorkloadDeleted(ctx, r)
	return h.API.DeleteJob(ctx, r.Workload.Namespace, r.Workload.Name, types.UID(r.Workload.UID))
}
