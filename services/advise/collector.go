package advise

import (
	"context"
	"maps"
	"slices"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// parallelQueries leaves most of the 20 queries that Prometheus runs at once to its other users.
const parallelQueries = 4

// collector reads one window from Prometheus.
type collector struct {
	client prometheusClient
	owners *ownerIndex
	// end is the end of the window, in whole seconds.
	end       time.Time
	window    time.Duration
	idleAfter time.Duration
}

func (c collector) start() time.Time { return c.end.Add(-c.window) }

// step returns the time that one sample of usage stands for: 5 minutes in a window of 14 days, and never less than 1 minute.
func (c collector) step() time.Duration {
	const stepsPerWindow = 14 * 24 * 12
	return min(max(c.window/stepsPerWindow, time.Minute), 5*time.Minute).Truncate(time.Minute)
}

// period returns the resolution at which it is known when there was data: 1 hour in a window of 14 days,
// 15 minutes in a window of 1 day, and 5 minutes in a window of 1 hour.
func (c collector) period() time.Duration {
	const periodsPerWindow = 14 * 24
	shortest := min(c.window/12, 15*time.Minute)
	return max(c.window/periodsPerWindow, shortest, time.Second).Truncate(time.Second)
}

// pointsEvery divides the window into whole intervals of a length, and returns the range of their ends.
func (c collector) pointsEvery(length time.Duration) promv1.Range {
	intervals := c.window / length
	return promv1.Range{Start: c.end.Add(-(intervals - 1) * length), End: c.end, Step: length}
}

// collect reads the idle GPUs, and then the usage in each namespace. It leaves out the GPUs, or a namespace,
// if they stay too large to read. It fails as a whole if that leaves no namespace, or if a query fails in another way.
func (c collector) collect(ctx context.Context) (prometheusResult, error) {
	measuredNamespaces, err := c.client.labelValues(ctx, "namespace", c.start(), c.end,
		selector(cpuMetric, matchContainers), selector(memoryMetric, matchContainers))
	if err != nil {
		return prometheusResult{}, err
	}
	idleGPUs, unreportedGPUs, err := c.findIdleGPUs(ctx)
	gpuCause := tooLargeIn(err)
	if err != nil && gpuCause == nil {
		return prometheusResult{}, err
	}
	names := sets.New(measuredNamespaces...)
	idleByNamespace := map[string][]events.IdleGPU{}
	for _, gpu := range idleGPUs {
		names.Insert(gpu.Namespace)
		idleByNamespace[gpu.Namespace] = append(idleByNamespace[gpu.Namespace], gpu)
	}

	results := make([]namespaceResult, names.Len())
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelQueries)
	for i, name := range sets.List(names) {
		group.Go(func() error {
			var err error
			results[i], err = c.collectNamespace(ctx, name, idleByNamespace[name])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return prometheusResult{}, err
	}
	result := c.combine(sets.List(names), results)
	if len(results) > 0 && len(result.unread) == len(results) {
		return prometheusResult{}, c.client.noAnswer(results[0].unread.cause)
	}
	result.unreportedGPUs = unreportedGPUs
	result.gpuCause = gpuCause
	return result, nil
}

// combine merges the results of the named namespaces.
func (c collector) combine(names []string, namespaces []namespaceResult) prometheusResult {
	result := prometheusResult{Measurements: advice.Measurements{At: c.end, Window: c.window}, unread: map[string]unreadNamespace{}}
	periodEnds := sets.New[time.Time]()
	for i, namespace := range namespaces {
		if namespace.unread != nil {
			result.unread[names[i]] = *namespace.unread
			continue
		}
		result.IdleGPUs = append(result.IdleGPUs, namespace.idleGPUs...)
		if !namespace.hasStateMetrics { // every container would seem to have no request
			for _, u := range namespace.usage {
				result.withoutRequests = append(result.withoutRequests, u.Owner)
			}
			continue
		}
		result.Usage = append(result.Usage, namespace.usage...)
		maps.Copy(periodEnds, namespace.periodEnds)
	}
	for end := range periodEnds {
		result.Covered = append(result.Covered, advice.Span{From: end.Add(-c.period()), To: end})
		if end.Equal(c.end) {
			result.isUpToDate = true
		}
	}
	return result
}

// prometheusResult is what a collector found, and what it could not see.
type prometheusResult struct {
	advice.Measurements
	// withoutRequests are the workloads that are left out because kube-state-metrics has nothing on their namespace.
	withoutRequests []events.Owner
	// isUpToDate says that containers and their requests were still being measured at the end of the window.
	isUpToDate bool
	// unreportedGPUs has the UUIDs of the GPUs that were measured during the window, but not at its end.
	unreportedGPUs sets.Set[string]
	// unread has the namespaces that were too large to read, by name. gpuCause is set if the GPUs were.
	unread   map[string]unreadNamespace
	gpuCause *tooLargeError
}

// couldShow reports whether the result would have advice on the topic if the advice still applied.
// It is false if a gap in the data may be hiding the topic.
func (r prometheusResult) couldShow(topic advice.Topic) bool {
	if _, isUnread := r.unread[topic.Namespace]; isUnread {
		return false
	}
	if topic.Resource == advice.GPU {
		return r.gpuCause == nil && !r.unreportedGPUs.Has(topic.GPU)
	}
	return r.isUpToDate && !slices.Contains(r.withoutRequests, topic.Owner)
}

// namespacesWithoutRequests returns, in order, the namespaces that are left out and in which the queue has a workload.
func (r prometheusResult) namespacesWithoutRequests(queue string) []string {
	namespaces := sets.New[string]()
	for _, owner := range r.withoutRequests {
		if queue == query.AllQueues || queue == owner.Queue {
			namespaces.Insert(owner.Namespace)
		}
	}
	return sets.List(namespaces)
}

// unreadNamespaces returns, in order, the queue's namespaces that were too large to read.
func (r prometheusResult) unreadNamespaces(queue string) []string {
	namespaces := sets.New[string]()
	for name, unread := range r.unread {
		if queue == query.AllQueues || unread.queues.Has(queue) {
			namespaces.Insert(name)
		}
	}
	return sets.List(namespaces)
}
