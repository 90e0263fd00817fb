package advise

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	prommodel "github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/internal/core/advice"
)

// maxPointsPerQuery is under the 11,000 points that Prometheus returns for one series.
const maxPointsPerQuery = 10_000

// measuredPod is a Pod that cAdvisor measured in the window. The requests of any other Pod, such as a finished one, are ignored.
type measuredPod struct {
	name    string
	created time.Time
	// periodEnds has the end of each period in which the Pod was measured, in order. It is never empty.
	periodEnds []time.Time
	containers map[string]*measuredContainer
	// hasRequests says that one of the containers has a request.
	hasRequests bool
}

type measuredContainer struct {
	// cpu is in cores, and memory is in mebibytes.
	cpu, memory advice.Histogram
	// cpuRequest is in cores. memoryRequest and memoryPeak are in bytes.
	cpuRequest, memoryRequest, memoryPeak float64
	isInit                                bool
	// measured are the steps that have a sample.
	measured advice.Spans
}

func (p *measuredPod) firstSeen() time.Time { return p.periodEnds[0] }
func (p *measuredPod) lastSeen() time.Time  { return p.periodEnds[len(p.periodEnds)-1] }

// containerOf returns the container that a series is about, and adds it to the Pod if it is new.
func (p *measuredPod) containerOf(metric prommodel.Metric) *measuredContainer {
	name := labelValue(metric, "container")
	if p.containers[name] == nil {
		p.containers[name] = &measuredContainer{cpu: advice.Histogram{}, memory: advice.Histogram{}}
	}
	return p.containers[name]
}

type podsByName map[string]*measuredPod

// podOf returns the Pod that a series is about, or nil if that Pod was not measured.
func (pods podsByName) podOf(metric prommodel.Metric) *measuredPod {
	return pods[labelValue(metric, "pod")]
}

// podBatch reads some Pods of one namespace. Each query takes the max by Pod and container. That merges
// the duplicate series that come from restarts, from replicas of an exporter, and from a target that is scraped twice.
type podBatch struct {
	collector
	// matchPods has the matchers for the namespace and the names of the Pods.
	matchPods string
	pods      podsByName
	// hasStateMetrics says that kube-state-metrics has reported on one of the Pods.
	hasStateMetrics bool
}

// readPods adds the named Pods to the namespace. If it fails, it adds none, so it can be called again for fewer Pods.
func (n *namespaceCollector) readPods(ctx context.Context, names []string) error {
	batch := &podBatch{
		collector: n.collector,
		matchPods: matchNamespace(n.namespace) + "," + matchAny("pod", names),
		pods:      podsByName{},
	}
	scrapeInterval, err := batch.readLifetimes(ctx)
	if err != nil {
		return err
	}
	if len(batch.pods) == 0 {
		return nil
	}
	if err := batch.readUsage(ctx, scrapeInterval); err != nil {
		return err
	}
	if err := batch.readRequests(ctx); err != nil {
		return err
	}
	if err := batch.readCreationTimes(ctx); err != nil {
		return err
	}
	maps.Copy(n.pods, batch.pods)
	n.hasStateMetrics = n.hasStateMetrics || batch.hasStateMetrics
	return nil
}

func (b *podBatch) cpuSeries() string    { return selector(cpuMetric, b.matchPods, matchContainers) }
func (b *podBatch) memorySeries() string { return selector(memoryMetric, b.matchPods, matchContainers) }

// readLifetimes finds the Pods, and the periods in which each was measured.
// It returns the usual time between two samples, or 0 if no Pod lived through a whole period.
func (b *podBatch) readLifetimes(ctx context.Context) (scrapeInterval time.Duration, _ error) {
	samplesPerPeriod := func(series string) string {
		return fmt.Sprintf("max by (pod) (count_over_time(%s[%s]))", series, disjointRange(b.period()))
	}
	promQL := samplesPerPeriod(b.cpuSeries()) + " or " + samplesPerPeriod(b.memorySeries())
	matrix, err := b.client.queryRange(ctx, b.pointsEvery(b.period()), promQL)
	if err != nil {
		return 0, err
	}
	var sampleCounts []prommodel.SampleValue
	for _, series := range matrix {
		if len(series.Values) == 0 {
			continue
		}
		pod := &measuredPod{name: labelValue(series.Metric, "pod"), containers: map[string]*measuredContainer{}}
		b.pods[pod.name] = pod
		for i, point := range series.Values {
			pod.periodEnds = append(pod.periodEnds, point.Timestamp.Time())
			if i > 0 && i < len(series.Values)-1 { // the first and the last period are partly outside the Pod's life
				sampleCounts = append(sampleCounts, point.Value)
			}
		}
	}
	if len(sampleCounts) == 0 {
		return 0, nil
	}
	return (b.period() / time.Duration(max(1, median(sampleCounts)))).Round(time.Second), nil
}

// median returns the middle value of a list that is not empty, or the higher of the two middle values.
func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// readUsage reads the histograms of CPU and memory, and the peak of memory.
func (b *podBatch) readUsage(ctx context.Context, scrapeInterval time.Duration) error {
	// rate would spread a Pod's first and last minutes over a whole step, and so halve the usage of a short job.
	// deriv does not, but it needs two samples in its range, and means nothing across a reset of the counter.
	cpuRange := prommodel.Duration(max(b.step(), 2*scrapeInterval))
	cores := fmt.Sprintf("deriv(%[1]s[%[2]s]) unless resets(%[1]s[%[2]s]) > 0", b.cpuSeries(), cpuRange)
	if err := b.readHistograms(ctx, cores, func(c *measuredContainer) advice.Histogram { return c.cpu }); err != nil {
		return err
	}
	memoryRange := prommodel.Duration(max(b.step(), scrapeInterval))
	mebibytes := fmt.Sprintf("max_over_time(%s[%s]) / %d", b.memorySeries(), memoryRange, advice.Mi)
	if err := b.readHistograms(ctx, mebibytes, func(c *measuredContainer) advice.Histogram { return c.memory }); err != nil {
		return err
	}
	peak := fmt.Sprintf("max by (pod, container) (max_over_time(%s[%s]))", b.memorySeries(), prommodel.Duration(b.window))
	return b.forEachSample(ctx, peak, func(pod *measuredPod, sample *prommodel.Sample) {
		pod.containerOf(sample.Metric).memoryPeak = float64(sample.Value)
	})
}

// readHistograms evaluates usage at each step, and counts the values in a histogram of each container. Prometheus could do
// the counting, with count_values, but it allocates every step of every bucket, which takes gigabytes for a hundred Pods.
func (b *podBatch) readHistograms(ctx context.Context, usage string, histogramOf func(*measuredContainer) advice.Histogram) error {
	for _, points := range b.usageRanges() {
		matrix, err := b.client.queryRange(ctx, points, "max by (pod, container) ("+usage+")")
		if err != nil {
			return err
		}
		for _, series := range matrix {
			pod := b.pods.podOf(series.Metric)
			if pod == nil {
				continue
			}
			container := pod.containerOf(series.Metric)
			for _, point := range series.Values {
				histogramOf(container).Observe(float64(point.Value))
				stepEnd := point.Timestamp.Time()
				container.measured = append(container.measured, advice.Span{From: stepEnd.Add(-points.Step), To: stepEnd})
			}
			container.measured = container.measured.Joined()
		}
	}
	return nil
}

// usageRanges returns the steps that cover the lives of the Pods, in ranges of at most maxPointsPerQuery points.
// The steps are aligned to multiples of their length, so that every refresh gets the same samples for the same past.
func (b *podBatch) usageRanges() []promv1.Range {
	firstSeen, lastSeen := b.end, time.Time{}
	for _, pod := range b.pods {
		firstSeen = earlier(firstSeen, pod.firstSeen())
		if pod.lastSeen().After(lastSeen) {
			lastSeen = pod.lastSeen()
		}
	}
	step := b.step()
	firstPoint := firstSeen.Add(step - b.period()).Truncate(step) // firstSeen is the end of a period
	lastPoint := earlier(lastSeen.Add(step), b.end).Truncate(step)
	var ranges []promv1.Range
	for start := firstPoint; !start.After(lastPoint); start = start.Add(maxPointsPerQuery * step) {
		end := earlier(lastPoint, start.Add((maxPointsPerQuery-1)*step))
		ranges = append(ranges, promv1.Range{Start: start, End: end, Step: step})
	}
	return ranges
}

// readRequests reads the latest requests of each container, and finds out which containers are init containers.
func (b *podBatch) readRequests(ctx context.Context) error {
	const matchResources = `resource=~"cpu|memory"`
	requests := b.latestValue(selector(requestsMetric, b.matchPods, matchResources))
	if err := b.forEachSample(ctx, requests, b.setRequest); err != nil {
		return err
	}
	initRequests := b.latestValue(selector("kube_pod_init_container_resource_requests", b.matchPods, matchResources))
	err := b.forEachSample(ctx, initRequests, func(pod *measuredPod, sample *prommodel.Sample) {
		b.setRequest(pod, sample)
		markAsInit(pod, sample)
	})
	if err != nil {
		return err
	}
	return b.forEachSample(ctx, b.latestValue(selector("kube_pod_init_container_info", b.matchPods)), markAsInit)
}

func (b *podBatch) setRequest(pod *measuredPod, sample *prommodel.Sample) {
	b.hasStateMetrics = true
	pod.hasRequests = true
	container := pod.containerOf(sample.Metric)
	if labelValue(sample.Metric, "resource") == advice.CPU {
		container.cpuRequest = float64(sample.Value)
	} else {
		container.memoryRequest = float64(sample.Value)
	}
}

func markAsInit(pod *measuredPod, sample *prommodel.Sample) {
	pod.containerOf(sample.Metric).isInit = true
}

// latestValue returns PromQL for the newest value of a gauge. A StatefulSet's Pod has a separate series for each time that it
// was created, and last_over_time alone would not say which came last. So the query takes the current value,
// or else the value in the last period, or else the value in the newest period that has one.
func (b *podBatch) latestValue(series string) string {
	const maxByResource = "max by (pod, container, resource)"
	period, window := prommodel.Duration(b.period()), prommodel.Duration(b.window)
	current := fmt.Sprintf("%s (%s)", maxByResource, series)
	inLastPeriod := fmt.Sprintf("%s (last_over_time(%s[%s]))", maxByResource, series, period)
	inNewestPeriod := fmt.Sprintf("last_over_time(%s[%s:%s])", inLastPeriod, window, period)
	return current + " or " + inLastPeriod + " or " + inNewestPeriod
}

func (b *podBatch) readCreationTimes(ctx context.Context) error {
	promQL := fmt.Sprintf("max by (pod) (last_over_time(%s[%s]))", selector("kube_pod_created", b.matchPods), prommodel.Duration(b.window))
	return b.forEachSample(ctx, promQL, func(pod *measuredPod, sample *prommodel.Sample) {
		b.hasStateMetrics = true
		pod.created = time.Unix(int64(sample.Value), 0)
	})
}

// forEachSample evaluates a query at the end of the window, and calls use for each finite sample that is about a measured Pod.
func (b *podBatch) forEachSample(ctx context.Context, promQL string, use func(*measuredPod, *prommodel.Sample)) error {
	samples, err := b.client.queryInstant(ctx, b.end, promQL)
	if err != nil {
		return err
	}
	for _, sample := range samples {
		value := float64(sample.Value)
		isFinite := !math.IsNaN(value) && !math.IsInf(value, 0)
		if pod := b.pods.podOf(sample.Metric); pod != nil && isFinite {
			use(pod, sample)
		}
	}
	return nil
}
