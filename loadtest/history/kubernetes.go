package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
)

// recordedPrefixes begin the keys under which the API server stores Pods, Services and Jobs.
var recordedPrefixes = []string{"/registry/pods/", "/registry/services/specs/", jobsPrefix}

const jobsPrefix = "/registry/jobs/"

// KubernetesRecorder records every version of the Pods, Services and Jobs that an API server stores.
//
// It watches the server's etcd. An API server that has restarted refuses to resume a watch, and
// a new list would lack whatever had come and gone in between.
type KubernetesRecorder struct {
	etcd    etcdClient
	decoder runtime.Decoder

	mu      sync.Mutex
	objects *kubernetesObjects
	// revision is that of the last change that was recorded.
	revision int64
	// watchErr is set once the watch has ended.
	watchErr error
}

// NewKubernetesRecorder returns a recorder of every change to the named cluster from now on.
func NewKubernetesRecorder(ctx context.Context, cluster, etcdURL string) (*KubernetesRecorder, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), batchv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	etcd := etcdClient{url: etcdURL}
	revision, err := etcd.revision(ctx)
	if err != nil {
		return nil, err
	}
	return &KubernetesRecorder{
		etcd:     etcd,
		decoder:  serializer.NewCodecFactory(scheme).UniversalDeserializer(),
		objects:  newKubernetesObjects(cluster),
		revision: revision,
	}, nil
}

// Run records until ctx ends. The other methods need it to be running, and fail if it has ended.
func (r *KubernetesRecorder) Run(ctx context.Context) {
	err := r.etcd.watch(ctx, r.revision, r.record)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watchErr = fmt.Errorf("watch the API server's etcd: %w", err)
}

func (r *KubernetesRecorder) record(changes []etcdEvent) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, change := range changes {
		r.revision = change.KV.Revision
		key := string(change.KV.Key)
		if !slices.ContainsFunc(recordedPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			continue
		}
		if change.isDeletion() {
			r.objects.remove(key, time.Now())
			continue
		}
		object, _, err := r.decoder.Decode(change.KV.Value, nil, nil)
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		r.objects.put(key, object, time.Now())
	}
	return nil
}

// catchUp returns once every change from before the call is recorded.
func (r *KubernetesRecorder) catchUp(ctx context.Context) error {
	latest, err := r.etcd.revision(ctx)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, retryInterval, true, func(context.Context) (bool, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.revision >= latest, r.watchErr
	})
}

// Objects returns the Pods and Services that Muster has made so far.
func (r *KubernetesRecorder) Objects(ctx context.Context) ([]Object, error) {
	if err := r.catchUp(ctx); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.objects.made), nil
}

// AddTo adds a run for each Pod that was bound to a finished history, and says there what became of each of its Jobs.
func (r *KubernetesRecorder) AddTo(ctx context.Context, recorded *History) error {
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.objects.addTo(recorded)
	return nil
}
