package nodes

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	expiring "k8s.io/apimachinery/pkg/util/cache"
)

// evictionsKept is how long after an eviction the watch of nodes may still be thought to lag behind it.
const evictionsKept = 5 * time.Minute

// Evictions knows the nodes from which a Pod has just been evicted. A drain cordons a node first, but nodes and Pods come
// by separate watches, so the cache may have the evicted Pod's replacement and not the cordon. It is safe for concurrent use.
type Evictions struct {
	mu sync.Mutex
	// latest has, by the node's name, the *corev1.Pod that was last recorded.
	latest *expiring.Expiring
}

// NewEvictions returns an empty Evictions.
func NewEvictions() *Evictions { return &Evictions{latest: expiring.NewExpiring()} }

// Record puts the cache's copy of an evicted Pod's node in doubt.
func (e *Evictions) Record(pod *corev1.Pod) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.latest.Set(pod.Spec.NodeName, pod, evictionsKept)
}

// doubt returns nil unless the node is in doubt. Otherwise it returns a function to call once the
// cache's copy has been found to be current. That ends the doubt, unless there has been another eviction.
func (e *Evictions) doubt(node string) (settle func()) {
	cause, inDoubt := e.latest.Get(node)
	if !inDoubt {
		return nil
	}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if latest, _ := e.latest.Get(node); latest == cause {
			e.latest.Delete(node)
		}
	}
}
