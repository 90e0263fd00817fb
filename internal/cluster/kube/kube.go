package kube

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// component is Muster's name in Events and in the API server's logs.
const component = "muster"

// waitsWithClaims is the one value in byClaims.
const waitsWithClaims = "waiting"

// The indexes.
const (
	byClaims   = "claims"
	byNode     = "node"
	byAttempt  = "attempt"
	byGang     = "gang" // the id, of Pods that Muster created and bound
	byWorkload = "workload"
	byAsking   = "asking" // the workload, of Pods that ask for Muster
	byParent   = "parent" // of a workload's object
	byPod      = "pod"    // of a Service
)

// Cluster is a Kubernetes cluster.
type Cluster struct {
	*client
	name         string
	settings     *config.Kubernetes
	config       *config.Config
	installation string
	// slurm says that the cluster is in a Slurm pool.
	slurm  bool
	reader workload.Reader
	log    *slog.Logger

	pods     *informer[*corev1.Pod]
	nodes    *informer[*corev1.Node]
	services *informer[*corev1.Service]
	budgets  *informer[*policyv1.PodDisruptionBudget]
	// workloads are by the key of their kind, which has no namespace or name.
	workloads map[workload.Key]*informer[*unstructured.Unstructured]
	claimCaches

	// departed has members' Pods as they ended, or as they were last seen before
	// their deletion, for a look that comes after it.
	departed *lru.Cache
	progress *progress
	refusals *refusals
	outage   outage
	teller   *teller
	// following has a place for each log that is being followed to its end.
	following chan struct{}
}

var _ interface {
	cluster.Cluster
	cluster.Remote
	cluster.RoomWatcher
	cluster.Shared
	cluster.ClaimReader
	cluster.StallDetector
	cluster.Recoverer
	cluster.LogKeeper
	cluster.WorkloadHost
} = (*Cluster)(nil)

// Open reads the kubeconfig, and calls nothing. Pods that another installation
// marked as its own are, to this one, another scheduler's.
func Open(settings *config.Config, own config.Cluster, installation string, log *slog.Logger) (*Cluster, error) {
	api, err := newClient(own.Kubernetes)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		client: api, name: own.Name, settings: own.Kubernetes, config: settings, installation: installation, log: log,
		departed: lru.New(1 << 14), progress: newProgress(), refusals: newRefusals(), teller: newTeller(),
		following: make(chan struct{}, maxFollowed),
		workloads: map[workload.Key]*informer[*unstructured.Unstructured]{},
	}
	c.slurm = settings.Pool(own.Pool).Slurm != nil
	c.reader = workload.Reader{Config: settings, Cluster: own, Objects: objects{c}}
	c.pods = builtIn(api.core, "pods", "", new(corev1.Pod), func(pod *corev1.Pod) {
		trimPod(pod)
		// These are here because handlers run only after the cache has moved on.
		if a, h, ok := c.member(pod); ok {
			c.remember(a, h, pod)
			c.progress.note(pod, time.Now())
			c.refusals.note(pod, time.Now())
		}
	}, indexes[*corev1.Pod]{
		byNode: func(pod *corev1.Pod) string { return pod.Spec.NodeName },
		byAttempt: func(pod *corev1.Pod) string {
			if a, _, ok := c.member(pod); ok {
				return a.String()
			}
			return ""
		},
		byGang: func(pod *corev1.Pod) string {
			if a, h, ok := c.member(pod); ok && h.Pod.UID == "" && h.Node != "" {
				return a.ID
			}
			return ""
		},
		byClaims: func(pod *corev1.Pod) string {
			if pod.Spec.NodeName == "" && len(pod.Spec.Volumes)+len(pod.Spec.ResourceClaims) > 0 && c.asks(pod) {
				return waitsWithClaims
			}
			return ""
		},
		byWorkload: func(pod *corev1.Pod) string { return workloadIndex(pod, !created(pod)) },
		byAsking:   func(pod *corev1.Pod) string { return workloadIndex(pod, c.asks(pod)) },
	})
	c.nodes = builtIn(api.core, "nodes", "", new(corev1.Node), func(n *corev1.Node) { n.Status.Images = nil }, nil)
	c.services = builtIn(api.core, "services", labelInstallation+"="+installation, new(corev1.Service), nil, indexes[*corev1.Service]{byPod: podOfService})
	c.budgets = builtIn(api.policy, "poddisruptionbudgets", "", new(policyv1.PodDisruptionBudget), nil, nil)
	for _, kind := range workload.Kinds(own.Kubernetes) {
		c.workloads[workload.Key{APIVersion: kind.APIVersion, Kind: kind.Name}] = api.custom(kind)
	}
	c.openClaims()
	return c, nil
}

type anyInformer interface {
	run(context.Context)
	filled() error
}

func (c *Cluster) informers() []anyInformer {
	all := []anyInformer{c.pods, c.nodes, c.services, c.budgets,
		c.volumeClaims, c.volumes, c.storageClasses, c.resourceClaims, c.templates, c.deviceClasses, c.slices}
	for _, i := range c.workloads {
		all = append(all, i)
	}
	return all
}

// Run keeps the caches current until ctx ends. A replica that stands by runs them
// too, so that it can take over at once.
func (c *Cluster) Run(ctx context.Context) {
	ctx = logr.NewContextWithSlogLogger(ctx, c.log)
	// A server that is starting says that it lacks resources which it has.
	for c.ready(ctx) != nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second / 2):
		}
	}
	var running sync.WaitGroup
	for _, i := range c.informers() {
		running.Go(func() { i.run(ctx) })
	}
	running.Wait()
}

// Ping waits for the caches to fill, for as long as the API server answers.
func (c *Cluster) Ping(ctx context.Context) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second/4) {
		err := c.ready(ctx)
		for _, i := range c.informers() {
			if err == nil {
				err = i.filled()
			}
		}
		if !errors.Is(err, errFilling) {
			return err
		}
		time.Sleep(pause)
	}
}

// mustJSON is for types that always encode.
func mustJSON(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
