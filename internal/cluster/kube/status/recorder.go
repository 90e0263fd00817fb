package status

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

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/input/config"
)

const (
	// A report costs the API server as much as a Binding, so reports are kept to kube-scheduler's rate.
	callsPerSecond = 50
	callBurst      = 100
	// callsPerBatch is how many calls one workload gets before the next workload has its turn.
	callsPerBatch = 40
	// maxMessage is the API's limit on the message of an Event.
	maxMessage       = 1024
	eventsRemembered = 1 << 17
)

// Recorder writes Events, and remembers which it has written. It is safe for concurrent use.
type Recorder struct {
	client *api.Client
	// reasons has the reasons that are written under another name.
	reasons map[string]string
	// written has the digest of each Event that a batch has written.
	written *lru.Cache
	limiter flowcontrol.RateLimiter
}

// NewRecorder returns the Recorder of a cluster in that pool.
func NewRecorder(client *api.Client, pool config.Pool) *Recorder {
	r := &Recorder{
		client:  client,
		written: lru.New(eventsRemembered),
		limiter: flowcontrol.NewTokenBucketRateLimiter(callsPerSecond, callBurst),
	}
	if pool.Slurm != nil {
		r.reasons = sunkReasons
	}
	return r
}

// A scope is the span within which an Event is written only once: usually one attempt, or one hour of an attempt.
type scope string

func onceInAttempt(a cluster.Attempt) scope { return scope(a.String()) }

// onceAnHour is for an Event that stays true for a long time, because Events expire after an hour.
func onceAnHour(a cluster.Attempt) scope {
	return scope(fmt.Sprint(a.String(), time.Now().Truncate(time.Hour).Unix()))
}

// digest identifies an Event on one object within one scope. text is the Event's message, or its summary.
func digest(object types.UID, within scope, reason, text string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q", []string{string(object), string(within), reason, text}))
}

// write creates an Event at once, with no rate limit. It names the Event after its content, so that a successor does not repeat it.
func (r *Recorder) write(ctx context.Context, object corev1.ObjectReference, within scope, e event) error {
	reason := cmp.Or(r.reasons[e.reason], e.reason)
	sum := digest(object.UID, within, reason, e.message)
	prefix := strings.TrimRight(fmt.Sprintf("%.200s", object.Name), ".-")
	now := metav1.Now()
	return r.client.CreateEvent(ctx, &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: object.Namespace, Name: fmt.Sprintf("%s.%x", prefix, sum[:8])},
		InvolvedObject:      object,
		Type:                e.eventType,
		Reason:              reason,
		Message:             fmt.Sprintf("%.*s", maxMessage, e.message),
		Source:              corev1.EventSource{Component: api.Component},
		ReportingController: api.Component,
		FirstTimestamp:      now,
		LastTimestamp:       now,
		Count:               1,
	})
}

// batch is a series of rate-limited calls. It makes only the first callsPerBatch, and collects their errors.
type batch struct {
	recorder *Recorder
	// requested counts the calls, including those that were over the limit and were not made.
	requested int
	err       error
}

func (r *Recorder) newBatch() *batch { return &batch{recorder: r} }

// overflowed reports whether any call was left for a later batch.
func (b *batch) overflowed() bool { return b.requested > callsPerBatch }

// call makes a call unless the batch is full. A call to an object that is gone, or whose namespace
// is being deleted, counts as a success.
func (b *batch) call(ctx context.Context, call func() error) (succeeded bool) {
	b.requested++
	if b.overflowed() {
		return false
	}
	err := b.recorder.limiter.Wait(ctx)
	if err == nil {
		err = api.Ignore(call(), apierrors.IsNotFound, isNamespaceTerminating)
	}
	b.err = errors.Join(b.err, err)
	return err == nil
}

func isNamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// record writes an Event, unless the Event is empty or has been written within the scope.
func (b *batch) record(ctx context.Context, object corev1.ObjectReference, within scope, e event) {
	if e.isEmpty() || b.recorder.hasWritten(object.UID, within, e) {
		return
	}
	succeeded := b.call(ctx, func() error { return b.recorder.write(ctx, object, within, e) })
	if succeeded {
		b.recorder.written.Add(e.key(object.UID, within), nil)
	}
}

func (r *Recorder) hasWritten(object types.UID, within scope, e event) bool {
	_, written := r.written.Get(e.key(object, within))
	return written
}

func podReference(namespace, name string, uid types.UID) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name, UID: uid}
}

func referenceTo(pod *corev1.Pod) corev1.ObjectReference {
	return podReference(pod.Namespace, pod.Name, pod.UID)
}
