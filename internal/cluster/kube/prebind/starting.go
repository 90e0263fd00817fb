package prebind

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Starting remembers the Pods with volumes that are about to be bound, until the cache shows them on their nodes.
// Without it, two gangs that start at once could both pass the check for the last attachment on a node.
// It is safe for concurrent use, and its zero value is empty.
type Starting struct {
	mu   sync.Mutex
	pods map[types.UID]startingPod
}

type startingPod struct {
	*corev1.Pod
	node string
	// until is when the start will have timed out. Another replica may have undone it meanwhile.
	until time.Time
}

func (s *Starting) forget(pod *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pods, pod.UID)
}

// admitVolumes counts it as a lost race if a member cannot have its volumes beside the Pods that are bound or starting.
// It returns [cluster.NotReady] while only volumes that are being detached are in the way.
func (b *Binder) admitVolumes(claimants []claimant) error {
	claimants = neededFirst(slices.DeleteFunc(slices.Clone(claimants), hasNoVolumes))
	if len(claimants) == 0 {
		return nil
	}
	// A Pod that the cache has yet to see would be taken for one that is gone.
	if i := slices.IndexFunc(claimants, func(m claimant) bool { return b.cached(m.pod) == nil }); i >= 0 {
		return cluster.NotReady("its Pod " + claimants[i].pod.Name + " is not yet seen")
	}
	starting := b.Starting
	starting.mu.Lock()
	defer starting.mu.Unlock()
	if starting.pods == nil {
		starting.pods = map[types.UID]startingPod{}
	}
	for _, m := range claimants {
		delete(starting.pods, m.pod.UID)
	}
	maps.DeleteFunc(starting.pods, func(_ types.UID, pod startingPod) bool { return !b.isStillStarting(pod) })

	check := b.Claims.NewVolumeCheck()
	for _, pod := range starting.pods {
		check.Add(pod.Pod, pod.node)
	}
	awaited, err := checkEach(check, claimants)
	if err != nil {
		return err
	}
	for _, m := range claimants {
		starting.pods[m.pod.UID] = startingPod{Pod: m.pod, node: m.Node, until: time.Now().Add(m.Record.StartTimeout)}
	}
	if awaited != "" {
		return cluster.NotReady(awaited)
	}
	return nil
}

// checkEach adds the claimants to the check one by one. If none has a conflict, it returns the first thing that any must wait for.
func checkEach(check *claims.VolumeCheck, claimants []claimant) (awaited string, err error) {
	for _, m := range claimants {
		if why := check.Conflict(m.pod, m.Node); why != "" {
			return "", lostRace(m, why)
		}
		awaited = cmp.Or(awaited, check.AwaitedDetach(m.pod, m.Node))
		check.Add(m.pod, m.Node)
	}
	return awaited, nil
}

func hasNoVolumes(m claimant) bool {
	return !slices.ContainsFunc(m.pod.Spec.Volumes, model.LimitsPlacement)
}

// neededFirst lets an extra take the blame for a conflict within the gang, since the gang can start without it.
func neededFirst(claimants []claimant) []claimant {
	needed := slices.DeleteFunc(slices.Clone(claimants), func(m claimant) bool { return m.Extra })
	extras := slices.DeleteFunc(slices.Clone(claimants), func(m claimant) bool { return !m.Extra })
	return slices.Concat(needed, extras)
}

func (b *Binder) isStillStarting(pod startingPod) bool {
	current := b.cached(pod.Pod)
	return current != nil && !inspect.Bound(current) && !inspect.FinishedOrDeleted(current) && time.Now().Before(pod.until)
}

// cached returns the cache's version of a Pod, or nil.
func (b *Binder) cached(pod *corev1.Pod) *corev1.Pod {
	if current := b.Cache.Pods.Get(pod.Namespace, pod.Name); current != nil && current.UID == pod.UID {
		return current
	}
	return nil
}
