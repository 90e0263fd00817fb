package advise

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/events"
)

const (
	// busy is the least utilisation, in percent, that is use.
	busy     = 1
	gpuBatch = 100
)

// podRef, as the holder of a GPU, is the zero value while no Pod has it.
type podRef struct{ namespace, pod string }

// holderOf reads DCGM's labels. Unless Prometheus honours them, they are renamed to exported_,
// and namespace and pod are the exporter's own, even for a GPU that nobody holds.
func holderOf(m model.Metric) podRef {
	pod, container := label(m, "pod"), label(m, "container")
	switch {
	case label(m, "exported_pod") != "":
		return podRef{cmp.Or(label(m, "exported_namespace"), label(m, "namespace")), label(m, "exported_pod")}
	case pod == "" || container == "exporter" || strings.Contains(pod+" "+container, "dcgm-exporter"):
		return podRef{}
	}
	return podRef{cmp.Or(label(m, "exported_namespace"), label(m, "namespace")), pod}
}

// gpu is one's history: its highest utilisation in each step, under each holder.
type gpu struct {
	node, model string
	steps       map[podRef]map[model.Time]model.SampleValue
}

// idleGPUs have, of their owners, only the namespace.
func (s survey) idleGPUs(ctx context.Context) (idle []events.IdleGPU, unheard map[string]bool, _ error) {
	// In exactly idleAfter, the samples would fall just short of it.
	s.window = max(s.window, 2*s.idleAfter)
	all, err := s.values(ctx, "UUID", s.at.Add(-s.window), s.at, gpuMetric)
	if err != nil {
		return nil, nil, err
	}
	now, err := s.instant(ctx, s.at, fmt.Sprintf("min by (UUID) (last_over_time(%s[%s]))", gpuMetric, model.Duration(s.slot())))
	if err != nil {
		return nil, nil, err
	}
	unheard = map[string]bool{}
	for _, uuid := range all {
		unheard[uuid] = true
	}
	var quiet []string
	for _, sample := range now {
		uuid := label(sample.Metric, "UUID")
		delete(unheard, uuid)
		if sample.Value < busy {
			quiet = append(quiet, uuid)
		}
	}
	for batch := range slices.Chunk(quiet, gpuBatch) {
		if err := halving(batch, func(batch []string) error {
			found, err := s.readGPUs(ctx, batch)
			idle = append(idle, found...)
			return err
		}); err != nil {
			return nil, nil, err
		}
	}
	return idle, unheard, nil
}

func (s survey) readGPUs(ctx context.Context, uuids []string) (idle []events.IdleGPU, _ error) {
	step := max(s.slot()/6, time.Second).Truncate(time.Second)
	points := s.points(step)
	series, err := s.over(ctx, points, fmt.Sprintf(
		"max by (UUID, modelName, node, Hostname, namespace, pod, container, exported_namespace, exported_pod) (max_over_time(%s{%s}[%s]))",
		gpuMetric, oneOf("UUID", uuids), within(step)))
	gpus := map[string]*gpu{}
	for _, one := range series {
		uuid, h := label(one.Metric, "UUID"), holderOf(one.Metric)
		g := cmp.Or(gpus[uuid], &gpu{steps: map[podRef]map[model.Time]model.SampleValue{}})
		gpus[uuid], g.node, g.model = g, cmp.Or(label(one.Metric, "node"), label(one.Metric, "Hostname")), label(one.Metric, "modelName")
		if g.steps[h] == nil {
			g.steps[h] = map[model.Time]model.SampleValue{}
		}
		for _, point := range one.Values {
			g.steps[h][point.Timestamp] = max(g.steps[h][point.Timestamp], point.Value)
		}
	}
	for uuid, g := range gpus {
		for h := range g.steps {
			if since, length, atLeast := g.idle(h, points.Start, step); h != (podRef{}) && length >= s.idleAfter {
				idle = append(idle, events.IdleGPU{
					Owner: events.Owner{Namespace: h.namespace}, Pod: h.pod, Node: g.node, GPU: uuid, Model: g.model,
					IdleSince: since.UTC(), IdleSeconds: length.Seconds(), AtLeast: atLeast,
				})
			}
		}
	}
	return idle, err
}

// idle goes back from the newest step for as long as h had the GPU and did not use it.
// atLeast says that this reached the first step, or as near to it as scrapes come.
func (g *gpu) idle(h podRef, first time.Time, step time.Duration) (since time.Time, length time.Duration, atLeast bool) {
	var ends []model.Time
	for _, steps := range g.steps {
		ends = slices.AppendSeq(ends, maps.Keys(steps))
	}
	slices.Sort(ends)
	ends = slices.Compact(ends)
	// A step stands for the time since the one before, if the scrapes are simply that far apart. More is a gap.
	apart := []time.Duration{step}
	for i := 1; i < len(ends); i++ {
		apart = append(apart, ends[i].Sub(ends[i-1]))
	}
	usual := slices.Sorted(slices.Values(apart))[len(apart)/2]
	for i, end := range slices.Backward(ends) {
		if use, held := g.steps[h][end]; !held || use >= busy {
			return since, length, false
		}
		stands := apart[i]
		if stands > usual+step {
			stands = step
		}
		since, length = end.Time().Add(-stands), length+stands
	}
	return since, length, since.Sub(first) <= usual
}

// held names the owners of a namespace's idle GPUs. The kubelet may go on telling DCGM
// that a Pod which has finished holds one.
func (n *namespace) held(ctx context.Context, idle []events.IdleGPU) ([]events.IdleGPU, error) {
	if len(idle) == 0 {
		return nil, nil
	}
	finished, err := n.instant(ctx, n.at, fmt.Sprintf(`group by (pod) (kube_pod_status_phase{%s,phase=~"Succeeded|Failed"} == 1)`, in(n.name)))
	gone := map[string]bool{}
	for _, sample := range finished {
		gone[label(sample.Metric, "pod")] = true
	}
	idle = slices.DeleteFunc(idle, func(g events.IdleGPU) bool { return gone[g.Pod] })
	pods := slices.Collect(maps.Keys(n.pods)) // so that a workload has the same queue as in its other advice
	for _, g := range idle {
		pods = append(pods, g.Pod)
	}
	workloads := n.workloads(pods)
	for i := range idle {
		idle[i].Owner = workloads[idle[i].Pod].Owner
	}
	return idle, err
}
