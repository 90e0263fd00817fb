package nodes

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// After a refusal, a node is avoided for firstAvoidance, which outlasts a Job's first pause before it replaces
// a Pod. The time doubles with each further refusal of the same kind (20s, 40s, 80s), up to maxAvoidance.
// A refusal is forgotten after refusalsKept.
const (
	firstAvoidance = 20 * time.Second
	maxAvoidance   = 30 * time.Minute
	refusalsKept   = 4 * time.Hour
)

// RefusalOf describes the members that a kubelet would refuse as it refused this Pod. The refusal covers
// no more than the kubelet's reason shows, so that one team's Pod does not close a node to other teams.
func RefusalOf(pod *corev1.Pod) model.Refusal {
	reason := pod.Status.Reason
	needs := model.NeedsOf(pod)
	if resource, ok := strings.CutPrefix(reason, "OutOf"); ok {
		return model.Refusal{Reason: reason, Requests: model.Resources{resource: needs.Requests[resource]}}
	}
	if devices := oneOfEachExtendedResource(needs.Requests); reason == "UnexpectedAdmissionError" && len(devices) > 0 {
		return model.Refusal{Reason: reason, Requests: devices}
	}
	if reason == "Evicted" || reason == "NodeShutdown" {
		return model.Refusal{Reason: reason} // This covers every member.
	}
	causedByNodeChange := reason == "NodeAffinity" || reason == "NodePorts" || reason == "TaintToleration"
	return model.Refusal{
		Reason:   reason,
		Requests: requestsInRecord(pod, needs.Requests),
		Exact:    true,
		Features: needs.Features,
		Inherent: !causedByNodeChange,
	}
}

// requestsInRecord returns what a refusal compares of the requests of the Pod's role.
// They differ from the Pod's own if its resource claims book an extended resource, or if admission added a sidecar.
func requestsInRecord(pod *corev1.Pod, own model.Resources) model.Resources {
	booked := marks.Booked(pod)
	if booked == nil {
		return own
	}
	maps.DeleteFunc(booked, func(name string, _ int64) bool { return model.IsDevice(name) })
	return booked
}

func oneOfEachExtendedResource(requests model.Resources) model.Resources {
	extended := model.Resources{}
	for name := range requests {
		if strings.Contains(name, "/") {
			extended[name] = 1
		}
	}
	return extended
}

// Refusals remembers the members that kubelets have refused. It is safe for concurrent use.
// Most refused Pods stay in the cluster, so a process that has just started learns of them again.
type Refusals struct {
	mu     sync.Mutex
	byNode map[string]map[types.UID]timedRefusal
}

// timedRefusal is the refusal of one Pod.
type timedRefusal struct {
	model.Refusal
	at time.Time
}

// NewRefusals returns an empty Refusals.
func NewRefusals() *Refusals { return &Refusals{byNode: map[string]map[types.UID]timedRefusal{}} }

// Record remembers a member's Pod if its kubelet has refused it. A Pod counts once, however often it is recorded.
func (r *Refusals) Record(pod *corev1.Pod, now time.Time) {
	if !inspect.Refused(pod) {
		return
	}
	at := now
	if start := pod.Status.StartTime; start != nil && start.Time.Before(now) {
		at = start.Time
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	node := pod.Spec.NodeName
	if r.byNode[node] == nil {
		r.byNode[node] = map[types.UID]timedRefusal{}
	}
	if _, known := r.byNode[node][pod.UID]; !known {
		r.byNode[node][pod.UID] = timedRefusal{Refusal: RefusalOf(pod), at: at}
	}
}

// OnNode returns the refusals of a node that placement must know of: those that are in force, and those
// whose cause is in the member's own spec. It also forgets the node's old refusals.
func (r *Refusals) OnNode(node string, now time.Time) []model.Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.byNode[node], func(_ types.UID, refusal timedRefusal) bool { return now.Sub(refusal.at) > refusalsKept })
	if len(r.byNode[node]) == 0 {
		delete(r.byNode, node)
		return nil
	}
	var relevant []model.Refusal
	for _, refusal := range latestOfEachKind(r.byNode[node]) {
		refusal.Over = !refusal.Until.After(now)
		if !refusal.Over || refusal.Inherent {
			relevant = append(relevant, refusal)
		}
	}
	return relevant
}

// latestOfEachKind replays a node's refusals in the order of time. It returns the last refusal of
// each kind, with the time until which the node is avoided. Equal refusals are of one kind.
func latestOfEachKind(byPod map[types.UID]timedRefusal) []model.Refusal {
	oldestFirst := slices.SortedFunc(maps.Values(byPod), func(a, b timedRefusal) int {
		return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.Reason, b.Reason))
	})
	latest := map[string]model.Refusal{}
	avoidance := map[string]time.Duration{}
	for _, next := range oldestFirst {
		encoded, _ := json.Marshal(next.Refusal) // A Refusal always encodes.
		kind := string(encoded)
		if next.at.Before(latest[kind].Until.Time) {
			continue // The Pod was bound before the previous refusal was known, so it does not lengthen the avoidance.
		}
		avoidance[kind] = min(max(2*avoidance[kind], firstAvoidance), maxAvoidance)
		next.Until = metav1.NewTime(next.at.Add(avoidance[kind]).UTC())
		latest[kind] = next.Refusal
	}
	var list []model.Refusal
	for _, kind := range slices.Sorted(maps.Keys(latest)) {
		list = append(list, latest[kind])
	}
	return list
}
