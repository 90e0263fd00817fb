package status

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// maxPodsWithFullUpdates is the most waiting Pods of one workload that are each told of every change to the message.
// The message counts the Pods that have arrived, so telling every Pod of a large gang would take quadratic time.
const maxPodsWithFullUpdates = 32

// Reporter reports how a workload's gang stands.
type Reporter struct {
	API       *api.Client
	Recorder  *Recorder
	Workloads workload.Reader
	// ClusterName is this cluster's name in gang records.
	ClusterName string
}

// ReportStatus writes Events on the workload and its Pods, the PodScheduled condition and nominated node of its waiting Pods, and
// the status of its PodGroups. If brief, it writes no Event on bound Pods. It makes a limited number of calls,
// and reports whether more are left.
func (rep *Reporter) ReportStatus(ctx context.Context, w events.Workload, r *gang.Record, brief bool) (more bool, err error) {
	rep.API.Writes.Yield()
	reading := rep.Workloads.Read(w)
	a := cluster.AttemptOf(r)
	current := &report{
		batch:   rep.Recorder.newBatch(),
		client:  rep.API,
		gang:    r,
		reading: &reading,
		waiting: waitingEvent(&reading, r),
		once:    onceInAttempt(a),
		hourly:  onceAnHour(a),
	}
	if reading.Subject != nil {
		current.updateWorkload(ctx, *reading.Subject)
	}
	for _, patch := range rep.Workloads.Statuses(w, r) {
		current.call(ctx, func() error { return rep.API.PatchWorkloadStatus(ctx, w.Namespace, patch) })
	}
	current.updateWaitingPods(ctx, cluster.Handles(r, rep.ClusterName))
	if r.FullyBound() && !brief {
		current.updateBoundPods(ctx, w.Namespace)
	}
	return current.overflowed(), current.err
}

// report is one call of ReportStatus.
type report struct {
	*batch
	client  *api.Client
	gang    *gang.Record
	reading *workload.Reading
	// waiting says why the workload's unbound Pods wait.
	waiting      event
	once, hourly scope
}

// updateWorkload writes Events on the workload's own object.
func (r *report) updateWorkload(ctx context.Context, object corev1.ObjectReference) {
	r.record(ctx, object, r.once, scheduledEvent(r.gang))
	outcome := outcomeEvent(r.gang)
	// A preempted Pod gets its Event when it is stopped; see Recorder.PodPreempted.
	recordedAtStop := outcome.reason == reasonPreempted && workload.IsLonePod(*r.gang.Workload)
	if outcome != r.waiting && !recordedAtStop {
		r.record(ctx, object, r.once, outcome)
	}
	r.record(ctx, object, r.hourly, r.waiting)
	r.record(ctx, object, r.hourly, advisoryEvent(r.gang))
}

// updateWaitingPods skips the Pods of members, which are placed and about to be bound.
func (r *report) updateWaitingPods(ctx context.Context, members []cluster.Handle) {
	placed := sets.New[string]()
	for _, h := range members {
		placed.Insert(h.Pod.UID)
	}
	summary := ""
	if len(r.reading.Waiting) > maxPodsWithFullUpdates {
		// The full stop keeps the summary from being empty.
		summary = fmt.Sprint(r.gang.Reason, r.gang.JoinWait.Reason, r.gang.Adoption.Obstacle, ".")
	}
	lackingNodes := sets.New[string]()
	for _, pod := range r.gang.PodsLackingNodes() {
		lackingNodes.Insert(pod.UID)
	}
	nominated := r.gang.NominatedNodes()
	for _, pod := range r.reading.Waiting {
		why := r.waiting
		if fault := r.reading.Excluded[pod.Name]; fault != "" {
			why = warning(reasonInvalid, "%s", fault)
		}
		uid := string(pod.UID)
		if placed.Has(uid) || why.isEmpty() {
			continue
		}
		why.summary = summary
		r.updatePod(ctx, pod, why, r.conditionReason(why, lackingNodes.Has(uid)), nominated[uid])
		r.record(ctx, referenceTo(pod), r.hourly, why)
	}
}

// updatePod sets a waiting Pod's PodScheduled condition and its nominated node, unless they are up to date.
func (r *report) updatePod(ctx context.Context, pod *corev1.Pod, why event, reason, nominatedNode string) {
	current := inspect.Condition(pod, corev1.PodScheduled)
	wanted := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: reason, Message: why.message}
	if current.Reason == wanted.Reason && pod.Status.NominatedNodeName == nominatedNode {
		if current.Message == wanted.Message {
			return
		}
		if why.summary != "" && r.recorder.hasWritten(pod.UID, r.hourly, why) {
			return
		}
	}
	r.call(ctx, func() error { return r.client.SetPodWaiting(ctx, pod, wanted, nominatedNode) })
}

// conditionReason is Unschedulable only for a Pod that more nodes would help, since autoscalers add nodes for each such Pod.
func (r *report) conditionReason(why event, lacksNodes bool) string {
	if why.reason != reasonUnschedulable {
		return why.reason
	}
	reason := cmp.Or(r.gang.JoinWait.Reason, r.gang.Reason)
	switch {
	case lacksNodes:
		return corev1.PodReasonUnschedulable
	case !gang.MoreNodesWouldHelp(reason):
		return string(reason)
	case r.gang.HasPodsBeyondHeadroom():
		return string(events.ReasonQueueLimitReached)
	default: // the Pod is beyond the minimum, or is tied to certain nodes
		return reasonWaiting
	}
}

func (r *report) updateBoundPods(ctx context.Context, namespace string) {
	for rank := range r.gang.Members {
		m := &r.gang.Members[rank]
		if m.State.Ended() || m.Leaving {
			continue
		}
		r.record(ctx, podReference(namespace, m.Pod.Name, types.UID(m.Pod.UID)), r.once, assignedEvent(r.gang, rank))
	}
}
