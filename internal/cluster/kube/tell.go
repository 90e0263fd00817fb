package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

const (
	// Telling costs as much as binding, so it is kept to kube-scheduler's rate.
	tellRate, tellBurst = 50, 100
	// perTurn is how many calls one workload gets before the next has its turn.
	perTurn = 40
	// chattyUpTo is the most Pods that are each told every change of the count.
	chattyUpTo = 32
	// maxMessage is the limit of an Event's note.
	maxMessage = 1024
)

// teller remembers what has been said, and paces what is.
type teller struct {
	said *lru.Cache
	pace flowcontrol.RateLimiter
}

func newTeller() *teller {
	return &teller{said: lru.New(1 << 17), pace: flowcontrol.NewTokenBucketRateLimiter(tellRate, tellBurst)}
}

// turn is one call of Tell.
type turn struct {
	*Cluster
	attempt string
	calls   int
	err     error
}

// ReportStatus writes Events on the workload and its Pods, the Pods' PodScheduled condition,
// and a PodGroup's status.
func (c *Cluster) ReportStatus(ctx context.Context, w events.Workload, r *gang.Record, brief bool) (more bool, err error) {
	c.writers.giveWay()
	reading, t := c.reader.Read(w), &turn{Cluster: c, attempt: cluster.AttemptOf(r).String()}
	why := whyWaiting(&reading, r)
	hourly := thisHour(t.attempt)
	if subject := reading.Subject; subject != nil {
		t.say(ctx, *subject, t.attempt, "", scheduled(r))
		if ended := outcome(r); ended != why && (subject.Kind != "Pod" || ended.reason != reasonPreempted) {
			t.say(ctx, *subject, t.attempt, "", ended)
		}
		t.say(ctx, *subject, hourly, "", why)
		t.say(ctx, *subject, hourly, "", doubt(r))
	}
	for _, status := range c.reader.Statuses(w, r) {
		t.call(ctx, func() error {
			_, err := c.dynamic.Resource(status.Resource).Namespace(w.Namespace).Patch(ctx, status.Name, types.MergePatchType, status.Patch, metav1.PatchOptions{}, status.Subresources...)
			return err
		})
	}
	t.tellWaiting(ctx, &reading, r, hourly, why)
	for rank := 0; rank < len(r.Members) && r.FullyBound() && !brief; rank++ {
		if m := &r.Members[rank]; !m.State.Ended() && !m.Leaving {
			pod := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: w.Namespace, Name: m.Pod.Name, UID: types.UID(m.Pod.UID)}
			t.say(ctx, pod, t.attempt, "", assigned(r, rank))
		}
	}
	return t.calls > perTurn, t.err
}

// thisHour is an occasion that comes anew each hour, since Events expire after one.
func thisHour(attempt string) string {
	return fmt.Sprint(attempt, time.Now().Truncate(time.Hour).Unix())
}

func (t *turn) tellWaiting(ctx context.Context, reading *workload.Reading, r *gang.Record, occasion string, common statement) {
	// In a large gang, telling each Pod of each other's arrival would be quadratic.
	gist, seated := "", map[string]bool{}
	if len(reading.Waiting) > chattyUpTo {
		gist = fmt.Sprint(r.Reason, r.JoinWait.Reason, r.Adoption.Obstacle, ".")
	}
	for _, h := range cluster.Handles(r, t.name) {
		seated[h.Pod.UID] = true
	}
	for _, pod := range reading.Waiting {
		why := common
		if fault := reading.Excluded[pod.Name]; fault != "" {
			why = warning(reasonInvalid, "%s", fault)
		}
		if seated[string(pod.UID)] || why.reason == "" {
			continue
		}
		was := cmp.Or(condition(pod, corev1.PodScheduled), new(corev1.PodCondition))
		// Autoscalers add nodes for an unschedulable Pod, which is no help to a gang that is not complete.
		reason := why.reason
		if reason == reasonUnschedulable || reason == reasonFailed && was.Reason == corev1.PodReasonUnschedulable {
			reason = corev1.PodReasonUnschedulable
		}
		if was.Reason != reason || was.Message != why.message && (gist == "" || !t.hasSaid(pod.UID, occasion, gist, why)) {
			t.call(ctx, func() error {
				// The version keeps a Pod that has just been bound from being called unschedulable.
				return t.setCondition(ctx, pod, metav1.ObjectMeta{ResourceVersion: pod.ResourceVersion}, corev1.PodCondition{
					Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: reason, Message: why.message,
				})
			})
		}
		t.say(ctx, reference(pod), occasion, gist, why)
	}
}

// call counts a call, and makes it if the turn is not over. What is gone, or in a
// namespace that is going, need not be told.
func (t *turn) call(ctx context.Context, call func() error) bool {
	t.calls++
	if t.calls > perTurn {
		return false
	}
	err := t.teller.pace.Wait(ctx)
	if err == nil {
		err = ignore(call(), apierrors.IsNotFound, func(err error) bool { return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) })
	}
	t.err = errors.Join(t.err, err)
	return err == nil
}

// saying identifies a statement to an object on an occasion: by its gist, if it has one.
func saying(to types.UID, occasion, gist string, s statement) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q", []string{string(to), occasion, s.reason, cmp.Or(gist, s.message)}))
}

func (t *turn) hasSaid(to types.UID, occasion, gist string, s statement) bool {
	_, said := t.teller.said.Get(saying(to, occasion, gist, s))
	return said
}

func (t *turn) say(ctx context.Context, to corev1.ObjectReference, occasion, gist string, s statement) {
	if s.reason != "" && !t.hasSaid(to.UID, occasion, gist, s) && t.call(ctx, func() error { return t.event(ctx, to, occasion, s) }) {
		t.teller.said.Add(saying(to.UID, occasion, gist, s), nil)
	}
}

// event names the Event after what it says, so that a successor does not repeat it.
func (c *Cluster) event(ctx context.Context, to corev1.ObjectReference, occasion string, s statement) error {
	if c.slurm {
		s.reason = cmp.Or(sunkReasons[s.reason], s.reason)
	}
	now, sum := metav1.Now(), saying(to.UID, occasion, "", s)
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: to.Namespace, Name: fmt.Sprintf("%s.%x", strings.TrimRight(fmt.Sprintf("%.200s", to.Name), ".-"), sum[:8])},
		InvolvedObject: to, Type: s.kind, Reason: s.reason, Message: fmt.Sprintf("%.*s", maxMessage, s.message),
		Source: corev1.EventSource{Component: component}, ReportingController: component, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	return ignore(do(ctx, c.core.Post().Namespace(to.Namespace).Resource("events").Body(event)).Error(), apierrors.IsAlreadyExists)
}

func reference(pod *corev1.Pod) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}
