package advise

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	prommodel "github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
)

const (
	// minBusyPercent is the least utilisation that counts as use.
	minBusyPercent  = 1
	maxGPUsPerQuery = 100
)

// nodeLabels may name a GPU's node. Those that a scrape adds come first, because some exporters give their own Pod's name
// as the host's. The exporter's label is Hostname up to version 4.8.2, and hostname after it.
var nodeLabels = []string{"node", "kubernetes_node", "hostname", "Hostname"}

func gpuNode(metric prommodel.Metric) string {
	for _, label := range nodeLabels {
		if node := labelValue(metric, label); node != "" {
			return node
		}
	}
	return ""
}

// podRef names a Pod. As the holder of a GPU, the zero value means that no Pod holds the GPU.
type podRef struct{ namespace, name string }

// gpuHolder returns the Pod that DCGM's labels name. Unless the scrape has honor_labels, Prometheus renames those labels to
// exported_namespace and exported_pod. The labels namespace and pod then name the exporter, even for a GPU that no Pod holds.
func gpuHolder(metric prommodel.Metric) podRef {
	namespace := cmp.Or(labelValue(metric, "exported_namespace"), labelValue(metric, "namespace"))
	if pod := labelValue(metric, "exported_pod"); pod != "" {
		return podRef{namespace: namespace, name: pod}
	}
	pod, container := labelValue(metric, "pod"), labelValue(metric, "container")
	isExporter := container == "exporter" || strings.Contains(container, "dcgm-exporter") || strings.Contains(pod, "dcgm-exporter")
	if pod == "" || isExporter {
		return podRef{}
	}
	return podRef{namespace: namespace, name: pod}
}

// findIdleGPUs returns the GPUs that a Pod has held without using them for at least idleAfter. Their owners have only
// the namespace set; see attributeGPUs. It also returns the UUIDs of the GPUs that have no sample at the end of the window.
func (c collector) findIdleGPUs(ctx context.Context) (idle []events.IdleGPU, unreported sets.Set[string], _ error) {
	// The samples in a window of exactly idleAfter would cover a little less than idleAfter. This changes only a copy of c.
	c.window = max(c.window, 2*c.idleAfter)
	uuids, err := c.client.labelValues(ctx, "UUID", c.start(), c.end, gpuMetric)
	if err != nil {
		return nil, nil, err
	}
	latest, err := c.latestUtilisation(ctx, uuids)
	if err != nil {
		return nil, nil, err
	}
	unreported = sets.New(uuids...)
	var unusedNow []string
	for _, sample := range latest {
		uuid := labelValue(sample.Metric, "UUID")
		unreported.Delete(uuid)
		if sample.Value < minBusyPercent {
			unusedNow = append(unusedNow, uuid)
		}
	}
	err = inBatches(unusedNow, maxGPUsPerQuery, func(batch []string) error {
		found, err := c.findIdleAmong(ctx, batch)
		idle = append(idle, found...)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return idle, unreported, nil
}

// latestUtilisation returns a sample for each of the GPUs that was measured in the last period.
func (c collector) latestUtilisation(ctx context.Context, uuids []string) (prommodel.Vector, error) {
	var latest prommodel.Vector
	err := inBatches(uuids, maxNamesPerQuery, func(batch []string) error {
		series := selector(gpuMetric, matchAny("UUID", batch))
		promQL := fmt.Sprintf("min by (UUID) (last_over_time(%s[%s]))", series, prommodel.Duration(c.period()))
		samples, err := c.client.queryInstant(ctx, c.end, promQL)
		if err != nil {
			return err
		}
		latest = append(latest, samples...)
		return nil
	})
	return latest, err
}

// findIdleAmong reads the histories of the GPUs with the UUIDs, and returns those that have been held idle for long enough.
func (c collector) findIdleAmong(ctx context.Context, uuids []string) ([]events.IdleGPU, error) {
	labels := "UUID, modelName, namespace, pod, container, exported_namespace, exported_pod, " + strings.Join(nodeLabels, ", ")
	step := max(c.period()/6, time.Second).Truncate(time.Second)
	points := c.pointsEvery(step)
	promQL := fmt.Sprintf("max by (%s) (max_over_time(%s[%s]))", labels, selector(gpuMetric, matchAny("UUID", uuids)), disjointRange(step))
	matrix, err := c.client.queryRange(ctx, points, promQL)
	if err != nil {
		return nil, err
	}
	var idle []events.IdleGPU
	for uuid, history := range gpuHistories(matrix) {
		for holder := range history.utilisation {
			if holder == (podRef{}) {
				continue
			}
			streak := history.idleStreak(holder, points)
			if streak.length < c.idleAfter {
				continue
			}
			idle = append(idle, events.IdleGPU{
				Owner:       events.Owner{Namespace: holder.namespace},
				Pod:         holder.name,
				Node:        history.node,
				GPU:         uuid,
				Model:       history.modelName,
				IdleSince:   streak.since.UTC(),
				IdleSeconds: streak.length.Seconds(),
				AtLeast:     streak.mayBeLonger,
			})
		}
	}
	return idle, nil
}

// gpuHistory is the history of one GPU.
type gpuHistory struct {
	node, modelName string
	// utilisation has the highest utilisation in each step, by holder and by the end of the step.
	utilisation map[podRef]map[prommodel.Time]prommodel.SampleValue
}

// gpuHistories sorts series into histories, by the UUID of their GPU.
func gpuHistories(matrix prommodel.Matrix) map[string]*gpuHistory {
	histories := map[string]*gpuHistory{}
	for _, series := range matrix {
		uuid := labelValue(series.Metric, "UUID")
		if histories[uuid] == nil {
			histories[uuid] = &gpuHistory{utilisation: map[podRef]map[prommodel.Time]prommodel.SampleValue{}}
		}
		histories[uuid].add(series)
	}
	return histories
}

func (h *gpuHistory) add(series *prommodel.SampleStream) {
	h.node = cmp.Or(gpuNode(series.Metric), h.node)
	h.modelName = labelValue(series.Metric, "modelName")
	holder := gpuHolder(series.Metric)
	if h.utilisation[holder] == nil {
		h.utilisation[holder] = map[prommodel.Time]prommodel.SampleValue{}
	}
	steps := h.utilisation[holder]
	for _, point := range series.Values {
		steps[point.Timestamp] = max(steps[point.Timestamp], point.Value)
	}
}

// stepEnds returns, in order, the end of each step that has a sample for any holder.
func (h *gpuHistory) stepEnds() []prommodel.Time {
	var ends []prommodel.Time
	for _, steps := range h.utilisation {
		ends = slices.AppendSeq(ends, maps.Keys(steps))
	}
	slices.Sort(ends)
	return slices.Compact(ends)
}

// idleStreak is the time until the newest sample for which one Pod has held a GPU without using it.
type idleStreak struct {
	since time.Time
	// length leaves out the gaps in the data.
	length time.Duration
	// mayBeLonger says that the streak reaches back to the start of the window, or as near to it as the scrapes come.
	mayBeLonger bool
}

// idleStreak goes back from the newest step for as long as the holder had the GPU and did not use it.
//
// A step counts for the time since the previous step with a sample, if the scrapes are usually about that far apart.
// A longer distance is a gap in the data, and the step then counts only for its own length. For example, with steps
// of 1m and a scrape every 5m, each step counts for 5m, but the first step after an outage of 2h counts for 1m.
func (h *gpuHistory) idleStreak(holder podRef, points promv1.Range) idleStreak {
	ends := h.stepEnds()
	distances := []time.Duration{points.Step}
	for i := 1; i < len(ends); i++ {
		distances = append(distances, ends[i].Sub(ends[i-1]))
	}
	usualDistance := median(distances)

	var streak idleStreak
	for i, end := range slices.Backward(ends) {
		percent, held := h.utilisation[holder][end]
		if !held || percent >= minBusyPercent {
			return streak
		}
		counted := distances[i]
		if isGap := counted > usualDistance+points.Step; isGap {
			counted = points.Step
		}
		streak.since = end.Time().Add(-counted)
		streak.length += counted
	}
	streak.mayBeLonger = streak.since.Sub(points.Start) <= usualDistance
	return streak
}

// attributeGPUs fills in the owners of the namespace's idle GPUs. It drops the GPUs of Pods
// that have finished, because the kubelet may go on telling DCGM that such a Pod holds a GPU.
func (n *namespaceCollector) attributeGPUs(ctx context.Context, idle []events.IdleGPU) ([]events.IdleGPU, error) {
	if len(idle) == 0 {
		return nil, nil
	}
	finished, err := n.finishedAmong(ctx, holderNames(idle))
	if err != nil {
		return nil, err
	}
	idle = slices.DeleteFunc(idle, func(gpu events.IdleGPU) bool { return finished.Has(gpu.Pod) })

	// The measured Pods are included so that a workload gets the same queue here as in its other advice.
	owners := n.ownersOf(slices.AppendSeq(holderNames(idle), maps.Keys(n.pods)))
	for i := range idle {
		idle[i].Owner = owners[idle[i].Pod].Owner
	}
	return idle, nil
}

// holderNames returns, in order, the names of the Pods that hold the GPUs.
func holderNames(gpus []events.IdleGPU) []string {
	names := sets.New[string]()
	for _, gpu := range gpus {
		names.Insert(gpu.Pod)
	}
	return sets.List(names)
}

// finishedAmong returns those of the named Pods that have finished.
func (n *namespaceCollector) finishedAmong(ctx context.Context, podNames []string) (sets.Set[string], error) {
	finished := sets.New[string]()
	err := inBatches(podNames, maxNamesPerQuery, func(batch []string) error {
		phases := selector("kube_pod_status_phase", matchNamespace(n.namespace), matchAny("pod", batch), `phase=~"Succeeded|Failed"`)
		samples, err := n.client.queryInstant(ctx, n.end, "group by (pod) ("+phases+" == 1)")
		for _, sample := range samples {
			finished.Insert(labelValue(sample.Metric, "pod"))
		}
		return err
	})
	return finished, err
}
