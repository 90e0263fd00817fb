package members

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/cluster/kube/network"
	"github.com/muster-scheduler/muster/internal/cluster/kube/nodes"
	"github.com/muster-scheduler/muster/internal/cluster/kube/prebind"
	"github.com/muster-scheduler/muster/internal/cluster/kube/status"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/reconcile"
)

const (
	cleanupWorkers = 4
	// recheckPeriod is how often a Pod is checked while its deletion waits for its attempt, or for an outage, to be over.
	recheckPeriod = 10 * time.Second
)

// Cleaner follows members' Pods, and deals with those that have finished or whose nodes are silent.
type Cleaner struct {
	API          *api.Client
	Cache        *cache.Cache
	Installation marks.Installation
	Settings     *config.Kubernetes
	Workloads    workload.Reader
	Claims       *prebind.Releaser
	Services     *network.Services
	Outages      *nodes.OutageDetector
	Recorder     *status.Recorder
	Stopper      *Stopper
	Log          *slog.Logger
}

// Run does the following until ctx ends:
//
//   - It keeps a Job from counting a Pod that a kubelet has refused.
//   - It deletes a member's Services when the member ends.
//   - It force-deletes a member's Pod once its node has been silent for too long.
//   - It deletes a finished Pod that Muster created, once its logs have been kept for long enough.
//   - It releases the resource claims of PodGroups whose gangs have ended.
func (c *Cleaner) Run(ctx context.Context, live cluster.Live) error {
	loops, ctx := errgroup.WithContext(ctx)
	queue := reconcile.New[toolscache.ObjectName](ctx)
	reconcilePods := queue.Workers(c.Log, cleanupWorkers, func(ctx context.Context, name toolscache.ObjectName) error {
		requeueAfter, err := c.reconcilePod(ctx, name, live)
		if err == nil && requeueAfter > 0 {
			queue.AddAfter(name, requeueAfter)
		}
		return err
	})
	loops.Go(func() error { return reconcilePods(ctx) })
	loops.Go(func() error { return c.Claims.ReleasePodGroups(ctx, live) })
	loops.Go(func() error { return c.watchPods(ctx, queue.Add) })
	return loops.Wait()
}

// watchPods enqueues a member's Pod whenever the Pod or one of its Services changes, and whenever its silent node changes.
func (c *Cleaner) watchPods(ctx context.Context, enqueue func(toolscache.ObjectName)) error {
	enqueueIfMember := func(pod *corev1.Pod) {
		if c.Installation.IsMember(pod) {
			enqueue(toolscache.MetaObjectToName(pod))
		}
	}
	return cache.Watch(ctx,
		c.Cache.Pods.OnEachVersion(enqueueIfMember),
		c.Cache.Services.OnEachVersion(func(service *corev1.Service) {
			if name, err := toolscache.ParseObjectName(marks.PodOfService(service)); err == nil && name.Name != "" {
				enqueue(name)
			}
		}),
		c.Cache.Nodes.OnChange(func(_, node *corev1.Node) {
			if node == nil || !inspect.Silent(node) {
				return
			}
			for _, pod := range c.Cache.PodsOnNode(node.Name) {
				enqueueIfMember(pod)
			}
		}),
	)
}

// reconcilePod returns how soon the Pod must be reconciled again, or 0 if only a change calls for that.
func (c *Cleaner) reconcilePod(ctx context.Context, name toolscache.ObjectName, live cluster.Live) (requeueAfter time.Duration, err error) {
	pod := c.Cache.Pods.Get(name.Namespace, name.Name)
	services := c.Cache.ServicesOfPod(name.Namespace, name.Name)
	if pod == nil && len(services) > 0 {
		// The cache may have a new Pod's Services before it has the Pod.
		pod, err = c.API.GetPod(ctx, name.Namespace, name.Name)
		if err != nil {
			return 0, err
		}
	}
	if pod == nil {
		return 0, c.deleteServices(ctx, services)
	}
	if !inspect.Finished(pod) {
		return c.giveUpIfNodeIsSilent(ctx, pod)
	}
	untrackErr := c.untrackIfRefused(ctx, pod)
	servicesErr := c.deleteServices(ctx, services)
	if err := errors.Join(untrackErr, servicesErr); err != nil {
		return 0, err
	}
	return c.deleteIfExpired(ctx, pod, live)
}

// deleteServices tries every Service, even after an error.
func (c *Cleaner) deleteServices(ctx context.Context, services []*corev1.Service) error {
	var errs []error
	for _, service := range services {
		errs = append(errs, c.Services.Delete(ctx, service))
	}
	return errors.Join(errs...)
}

// untrackIfRefused keeps a Job from counting a member that a kubelet has refused, unless the Pod asks for a feature that
// may be the cause. The Job's controller waits a second before it acts on a Pod's change, so this patch nearly always
// comes first. If the patch comes second, it changes nothing.
func (c *Cleaner) untrackIfRefused(ctx context.Context, pod *corev1.Pod) error {
	if !c.Installation.IsMember(pod) || !inspect.Refused(pod) {
		return nil
	}
	finalizers := c.Workloads.Tracking(pod).Finalizers
	refusal := nodes.RefusalOf(pod)
	mayBeOwnFault := refusal.Inherent && len(refusal.Features) > 0
	if len(finalizers) == 0 || mayBeOwnFault {
		return nil
	}
	err := c.API.PatchPod(ctx, pod, api.MetadataChange{RemoveFinalizers: finalizers})
	return api.Ignore(err, apierrors.IsNotFound)
}

// deleteIfExpired deletes a finished Pod that this installation created, once keepFinishedPods has passed and its attempt is over.
func (c *Cleaner) deleteIfExpired(ctx context.Context, pod *corev1.Pod, live cluster.Live) (requeueAfter time.Duration, err error) {
	a, _, ours := c.Installation.Member(pod)
	if !ours || !marks.Created(pod) || pod.DeletionTimestamp != nil {
		return 0, nil
	}
	if left := time.Until(finishTime(pod).Add(*c.Settings.KeepFinishedPods)); left > 0 {
		return left, nil
	}
	record, err := live(ctx, a.Ref)
	if err != nil {
		return 0, err
	}
	// While the attempt holds room, the observe service may not yet have seen how the member ended.
	if record.Attempt == a.Number && record.HoldsRoom() {
		return recheckPeriod, nil
	}
	return 0, c.API.DeletePod(ctx, pod)
}

// finishTime is the latest time in a finished Pod's status. No condition changes at the
// end of a Pod that was never Ready, so the exits of its containers count too.
func finishTime(pod *corev1.Pod) time.Time {
	last := later(pod.CreationTimestamp.Time, lastContainerExit(pod))
	for _, condition := range pod.Status.Conditions {
		last = later(last, condition.LastTransitionTime.Time)
	}
	return last
}
