package workloads

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// Confirm returns [cluster.StartFailures] for all the members if their workload has changed so that they must not be bound.
// The members must be of one gang.
//
// Only a workload that Pods refer to by name is checked. A PodGroup and its Pods come by different watches, so the
// Pods of a recreated PodGroup may have been taken for those of the old PodGroup. Only the API server can tell.
func (h *Host) Confirm(ctx context.Context, members []cluster.Member) error {
	if len(members) == 0 {
		return nil
	}
	r := members[0].Record
	if r.Workload == nil || !workload.KnownByName(*r.Workload) {
		return nil
	}
	roster, err := h.fetchRoster(ctx, *r.Workload)
	if err != nil {
		return err
	}
	why := roster.Cause
	if !roster.Phase.Over() && !r.FullyBound() && roster.Min > r.Adoption.Min {
		why = fmt.Sprintf("its minimum has risen to %d", roster.Min)
	}
	if why == "" {
		return nil
	}
	var failures cluster.StartFailures
	for _, m := range members {
		failures = append(failures, cluster.StartFailure{Rank: m.Rank, Why: why, Race: true})
	}
	return failures
}

// fetchRoster reads a workload with its own object from the API server, and everything else from the cache.
func (h *Host) fetchRoster(ctx context.Context, w events.Workload) (gang.Roster, error) {
	key := workload.KeyOf(w)
	fresh := withFetchedObject{Objects: h.Reader.Objects, key: key}
	if cached := h.Cache.WorkloadObject(key); cached != nil {
		object, err := h.API.GetObject(ctx, workload.ResourceOf(cached), key.Namespace, key.Name)
		if err != nil {
			return gang.Roster{}, err
		}
		fresh.object = object
	}
	reader := h.Reader
	reader.Objects = fresh
	return reader.Read(w).Roster, nil
}

// withFetchedObject replaces one cached object with the API server's, which is nil if the object is gone.
type withFetchedObject struct {
	workload.Objects
	key    workload.Key
	object *unstructured.Unstructured
}

func (o withFetchedObject) Object(key workload.Key) *unstructured.Unstructured {
	if key == o.key {
		return o.object
	}
	return o.Objects.Object(key)
}

// ReadClaims does nothing, because claims have no bearing on a workload's identity or minimum.
func (withFetchedObject) ReadClaims([]*corev1.Pod, []model.Role) {}
