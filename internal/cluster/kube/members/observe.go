package members

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/cluster/kube/prebind"
	"github.com/muster-scheduler/muster/internal/cluster/kube/progress"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Observer reports what has become of members. It writes nothing to the cluster.
type Observer struct {
	Cache        *cache.Cache
	Installation marks.Installation
	Ended        *EndedPods
	Progress     *progress.Tracker
	Claims       *prebind.Releaser
}

// Observe returns the status, by rank, of each member that has been prepared.
// It reports a member's end only once the member's Services are gone and its devices are free.
func (o *Observer) Observe(ctx context.Context, a cluster.Attempt, members []cluster.Handle) (map[int]gang.Status, error) {
	statuses := make(map[int]gang.Status, len(members))
	for _, h := range members {
		if !h.Prepared {
			continue // The member's Pod may yet be created.
		}
		seen, err := o.observation(ctx, a, h)
		if err != nil {
			return nil, err
		}
		current := seen.status(o.Progress)
		if current.State.Ended() && o.hasLeftovers(a, h, seen.pod) {
			current = liveStatus(seen.pod)
		}
		statuses[h.Rank] = current
	}
	return statuses, nil
}

// observation asks the API server only about a Pod that the cache has never seen.
func (o *Observer) observation(ctx context.Context, a cluster.Attempt, h cluster.Handle) (observation, error) {
	pod := o.Cache.MemberPod(a, h)
	ended := o.Ended.get(a, h)
	if pod == nil && ended == nil {
		var err error
		pod, err = o.Cache.FetchMemberPod(ctx, a, h)
		if err != nil {
			return observation{}, err
		}
	}
	seen := observation{member: h, pod: pod, gone: pod == nil, node: o.Cache.Nodes.Get("", h.Node)}
	if seen.gone || finishedByItself(ended) {
		seen.pod = ended
	}
	return seen, nil
}

// hasLeftovers reports whether a member that has ended still has a Service or a device. The Pod may be nil.
func (o *Observer) hasLeftovers(a cluster.Attempt, h cluster.Handle, pod *corev1.Pod) bool {
	return len(o.Cache.ServicesOfPod(h.Namespace, marks.PodName(a, h))) > 0 || o.Claims.AwaitsRelease(a, pod)
}

// Alive lists the members whose Pods have not finished, including Pods that were created and never bound.
func (o *Observer) Alive() map[cluster.Attempt][]cluster.Handle {
	alive := map[cluster.Attempt][]cluster.Handle{}
	for _, pod := range o.Cache.MemberPods() {
		if !inspect.Finished(pod) {
			a, h, _ := o.Installation.Member(pod)
			alive[a] = append(alive[a], h)
		}
	}
	return alive
}

// Watch calls changed whenever the status of one of an attempt's members may have changed, until ctx ends.
func (o *Observer) Watch(ctx context.Context, changed func(cluster.Attempt)) error {
	return cache.Watch(ctx,
		o.Cache.Pods.OnChange(func(before, after *corev1.Pod) {
			if after != nil && isStartingNormally(after) {
				return
			}
			if a, _, ok := o.Installation.Member(cmp.Or(after, before)); ok {
				changed(a)
			}
		}),
		o.Cache.Services.OnEachVersion(func(service *corev1.Service) {
			if a, ok := marks.Attempt(service); ok {
				changed(a)
			}
		}),
		o.Cache.ResourceClaims.OnChange(func(before, after *resourcev1.ResourceClaim) {
			if a, ok := o.Installation.ClaimHolder(before); ok && lostConsumer(before, after) {
				changed(a)
			}
		}),
	)
}

// isStartingNormally reports whether a Pod is pending with no error. Its creation and its Binding do not change its member's status.
func isStartingNormally(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil && inspect.FailingContainer(pod) == nil
}

func lostConsumer(before, after *resourcev1.ResourceClaim) bool {
	return after == nil || len(after.Status.ReservedFor) < len(before.Status.ReservedFor)
}
