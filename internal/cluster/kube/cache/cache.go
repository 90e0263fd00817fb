package cache

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	expiring "k8s.io/apimachinery/pkg/util/cache"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

const (
	// readyPoll is how often Run asks an API server whether it has become ready.
	readyPoll = 500 * time.Millisecond
	// Ping doubles its pause from firstSyncPoll up to maxSyncPoll.
	firstSyncPoll = 10 * time.Millisecond
	maxSyncPoll   = 250 * time.Millisecond
)

// Options say what a Cache follows.
type Options struct {
	Settings     *config.Kubernetes
	Installation marks.Installation
	// SchedulerNames are the names by which a Pod asks for Muster.
	SchedulerNames []string
	// OnMemberPod is called with each version of a member's Pod, before that version can be read from the cache.
	// A [Watcher] is called only afterwards, so a reader could see the Pod before a Watcher had recorded it.
	OnMemberPod func(cluster.Attempt, cluster.Handle, *corev1.Pod)
	// OnEvictedPod is called in the same way with each version of any Pod that is being evicted.
	OnEvictedPod func(*corev1.Pod)
	Log          *slog.Logger
}

// Cache has an informer for each resource that Muster follows.
type Cache struct {
	Pods    *Informer[*corev1.Pod]
	Nodes   *Informer[*corev1.Node]
	Budgets *Informer[*policyv1.PodDisruptionBudget]
	// Services has only the Services that this installation created.
	Services *Informer[*corev1.Service]

	VolumeClaims   *Informer[*corev1.PersistentVolumeClaim]
	Volumes        *Informer[*corev1.PersistentVolume]
	StorageClasses *Informer[*storagev1.StorageClass]

	// The rest are empty if the cluster lacks the resource, or does not let Muster read it.
	ResourceClaims    *Informer[*resourcev1.ResourceClaim]
	ClaimTemplates    *Informer[*resourcev1.ResourceClaimTemplate]
	DeviceClasses     *Informer[*resourcev1.DeviceClass]
	ResourceSlices    *Informer[*resourcev1.ResourceSlice]
	DeviceTaintRules  *Informer[*resourcev1.DeviceTaintRule]
	CSINodes          *Informer[*storagev1.CSINode]
	CSIDrivers        *Informer[*storagev1.CSIDriver]
	StorageCapacities *Informer[*storagev1.CSIStorageCapacity]
	Attachments       *Informer[*storagev1.VolumeAttachment]

	workloads map[metav1.TypeMeta]*Informer[*unstructured.Unstructured]
	// leftClaims is a set of claimOnNode.
	leftClaims *expiring.Expiring

	client  *api.Client
	options Options
}

// New makes no call. The cache is empty until [Cache.Run] fills it.
func New(client *api.Client, options Options) *Cache {
	c := &Cache{
		Budgets:           builtIn(client.Policy, resource[*policyv1.PodDisruptionBudget]{name: "poddisruptionbudgets"}),
		VolumeClaims:      builtIn(client.Core, resource[*corev1.PersistentVolumeClaim]{name: "persistentvolumeclaims"}),
		Volumes:           builtIn(client.Core, resource[*corev1.PersistentVolume]{name: "persistentvolumes"}),
		StorageClasses:    builtIn(client.Storage, resource[*storagev1.StorageClass]{name: "storageclasses"}),
		ResourceClaims:    optional(client.Resource, resource[*resourcev1.ResourceClaim]{name: "resourceclaims"}),
		ClaimTemplates:    optional(client.Resource, resource[*resourcev1.ResourceClaimTemplate]{name: "resourceclaimtemplates"}),
		DeviceClasses:     optional(client.Resource, resource[*resourcev1.DeviceClass]{name: "deviceclasses"}),
		ResourceSlices:    optional(client.Resource, resource[*resourcev1.ResourceSlice]{name: "resourceslices"}),
		DeviceTaintRules:  optional(client.Resource, resource[*resourcev1.DeviceTaintRule]{name: "devicetaintrules"}),
		CSIDrivers:        optional(client.Storage, resource[*storagev1.CSIDriver]{name: "csidrivers"}),
		StorageCapacities: optional(client.Storage, resource[*storagev1.CSIStorageCapacity]{name: "csistoragecapacities"}),
		workloads:         map[metav1.TypeMeta]*Informer[*unstructured.Unstructured]{},
		leftClaims:        expiring.NewExpiring(),
		client:            client,
		options:           options,
	}
	c.Pods = builtIn(client.Core, resource[*corev1.Pod]{
		name:         "pods",
		transform:    c.transformPod,
		indexes:      c.podIndexes(),
		multiIndexes: map[string]func(*corev1.Pod) []string{podsByVolumeClaim: c.heldVolumeClaims},
	})
	c.CSINodes = optional(client.Storage, resource[*storagev1.CSINode]{
		name:         "csinodes",
		multiIndexes: map[string]func(*storagev1.CSINode) []string{csiNodesByLimitedDriver: limitedDriversOf},
	})
	c.Attachments = optional(client.Storage, resource[*storagev1.VolumeAttachment]{
		name:    "volumeattachments",
		indexes: indexes[*storagev1.VolumeAttachment]{attachmentsByNode: nodeOfAttachment},
	})
	c.Nodes = builtIn(client.Core, resource[*corev1.Node]{
		name:      "nodes",
		transform: func(node *corev1.Node) { node.Status.Images = nil },
	})
	c.Services = builtIn(client.Core, resource[*corev1.Service]{
		name:          "services",
		labelSelector: options.Installation.Selector(),
		indexes:       indexes[*corev1.Service]{servicesByPod: marks.PodOfService},
	})
	for _, kind := range slices.Concat(workload.Kinds(options.Settings), workload.GroupOwnerKinds()) {
		c.workloads[metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: kind.Name}] = workloadInformer(client.Dynamic, kind)
	}
	return c
}

// anyInformer is an [Informer] of any type.
type anyInformer interface {
	run(context.Context)
	checkSynced() error
	readRights() *rights
}

func (c *Cache) informers() []anyInformer {
	all := []anyInformer{
		c.Pods, c.Nodes, c.Services, c.Budgets,
		c.VolumeClaims, c.Volumes, c.StorageClasses, c.CSINodes, c.CSIDrivers, c.StorageCapacities, c.Attachments,
		c.ResourceClaims, c.ClaimTemplates, c.DeviceClasses, c.ResourceSlices, c.DeviceTaintRules,
	}
	for _, informer := range c.workloads {
		all = append(all, informer)
	}
	return all
}

// Run keeps the cache current until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	ctx = logr.NewContextWithSlogLogger(ctx, c.options.Log)
	// An API server that is starting reports some of its resources as missing, so the informers wait until it is ready.
	if err := retryUntilSuccess(ctx, readyPoll, c.client.Ready); err != nil {
		return
	}
	var running sync.WaitGroup
	for _, informer := range c.informers() {
		running.Go(func() { informer.run(ctx) })
	}
	running.Wait()
}

// Ping waits until every informer has synced. It fails as soon as the API server
// does not answer, or forbids Muster to read a resource that it needs.
func (c *Cache) Ping(ctx context.Context) error {
	pause := firstSyncPoll
	for {
		err := c.checkSynced(ctx)
		if !errors.Is(err, errSyncing) {
			return err
		}
		time.Sleep(pause)
		pause = min(2*pause, maxSyncPoll)
	}
}

func (c *Cache) checkSynced(ctx context.Context) error {
	if err := c.client.Ready(ctx); err != nil {
		return err
	}
	for _, informer := range c.informers() {
		if err := informer.checkSynced(); err != nil {
			return err
		}
	}
	return nil
}

// retryUntilSuccess pauses after each failure. It returns an error only if ctx ends.
func retryUntilSuccess(ctx context.Context, pause time.Duration, try func(context.Context) error) error {
	for {
		if err := try(ctx); err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
