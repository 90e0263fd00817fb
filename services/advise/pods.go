package advise

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/internal/core/advice"
)

const (
	requestsMetric = "kube_pod_container_resource_requests"
	// maxPoints is under the 11,000 that Prometheus gives of one series.
	maxPoints = 10_000
)

// pod is one that cAdvisor measured. The requests of any other, such as one that has finished, count for nothing.
type pod struct {
	name    string
	created time.Time
	// slots are the ends of those in which it was measured, in order. There is at least one.
	slots      []time.Time
	containers map[string]*container
	// requests says that some container has one.
	requests bool
}

type container struct {
	// cpu is in cores, and memory in mebibytes. The rest are in cores and bytes.
	cpu, memory                     advice.Histogram
	peak, cpuRequest, memoryRequest float64
	init                            bool
	// measured are the steps that have a sample.
	measured advice.Spans
}

func (p *pod) last() time.Time { return p.slots[len(p.slots)-1] }

// readPods adds a batch of Pods, or none. Each query takes the max by Pod and container, which makes
// one of the series that restarts, replicas of an exporter and second scrapes of a target leave.
func (n *namespace) readPods(ctx context.Context, batch []string) error {
	these := in(n.name) + "," + oneOf("pod", batch)
	cpu, memory := cpuMetric+"{"+these+","+realContainers+"}", memoryMetric+"{"+these+","+realContainers+"}"
	pods, spacing, err := n.presence(ctx, cpu, memory)
	if err != nil || len(pods) == 0 {
		return err
	}
	// rate would spread a Pod's first and last minutes over a whole step, and so halve the usage
	// of a short job. A slope does not, but means nothing across a reset. It needs two samples.
	slope := fmt.Sprintf("deriv(%[1]s[%[2]s]) unless resets(%[1]s[%[2]s]) > 0", cpu, model.Duration(max(n.step(), 2*spacing)))
	if err := n.sample(ctx, pods, slope, func(c *container) advice.Histogram { return c.cpu }); err != nil {
		return err
	}
	highest := fmt.Sprintf("max_over_time(%s[%s]) / %d", memory, model.Duration(max(n.step(), spacing)), advice.Mi)
	if err := n.sample(ctx, pods, highest, func(c *container) advice.Histogram { return c.memory }); err != nil {
		return err
	}
	window := model.Duration(n.window)
	request := func(c *container, s *model.Sample) {
		pods[label(s.Metric, "pod")].requests = true
		if label(s.Metric, "resource") == advice.CPU {
			c.cpuRequest = float64(s.Value)
		} else {
			c.memoryRequest = float64(s.Value)
		}
	}
	resources := "{" + these + `,resource=~"cpu|memory"}`
	for _, q := range []struct {
		promQL string
		take   func(*container, *model.Sample)
	}{
		{
			fmt.Sprintf("max by (pod, container) (max_over_time(%s[%s]))", memory, window),
			func(c *container, s *model.Sample) { c.peak = float64(s.Value) },
		},
		{n.latest(requestsMetric + resources), request},
		{n.latest("kube_pod_init_container_resource_requests" + resources), func(c *container, s *model.Sample) { request(c, s); c.init = true }},
		{n.latest("kube_pod_init_container_info{" + these + "}"), func(c *container, _ *model.Sample) { c.init = true }},
	} {
		samples, err := n.instant(ctx, n.at, q.promQL)
		if err != nil {
			return err
		}
		for _, s := range samples {
			if p, v := pods[label(s.Metric, "pod")], float64(s.Value); p != nil && !math.IsNaN(v) && !math.IsInf(v, 0) {
				q.take(p.container(label(s.Metric, "container")), s)
			}
		}
	}
	created, err := n.instant(ctx, n.at, fmt.Sprintf("max by (pod) (last_over_time(kube_pod_created{%s}[%s]))", these, window))
	if err != nil {
		return err
	}
	for _, s := range created {
		if p := pods[label(s.Metric, "pod")]; p != nil {
			p.created, n.described = time.Unix(int64(s.Value), 0), true
		}
	}
	for name, p := range pods {
		n.pods[name], n.described = p, n.described || p.requests
	}
	return nil
}

// sample counts each container's usage in each step. Prometheus could do the counting, with count_values,
// but it sets aside room for every step of every bucket, which is gigabytes for a hundred Pods.
func (n *namespace) sample(ctx context.Context, pods map[string]*pod, usage string, of func(*container) advice.Histogram) error {
	step, first, last := n.step(), n.at, time.Time{}
	for _, p := range pods {
		first, last = slices.MinFunc([]time.Time{first, p.slots[0]}, time.Time.Compare), slices.MaxFunc([]time.Time{last, p.last()}, time.Time.Compare)
	}
	// Steps are aligned, so that each refresh has the same samples of the same past.
	end := slices.MinFunc([]time.Time{last.Add(step), n.at}, time.Time.Compare).Truncate(step)
	for start := first.Add(step - n.slot()).Truncate(step); !start.After(end); start = start.Add(maxPoints * step) {
		r := v1.Range{Start: start, End: start.Add(min(end.Sub(start), (maxPoints-1)*step)), Step: step}
		series, err := n.over(ctx, r, "max by (pod, container) ("+usage+")")
		if err != nil {
			return err
		}
		for _, s := range series {
			if p := pods[label(s.Metric, "pod")]; p != nil {
				c := p.container(label(s.Metric, "container"))
				for _, point := range s.Values {
					of(c).Observe(float64(point.Value))
					c.measured = append(c.measured, advice.Span{From: point.Timestamp.Time().Add(-step), To: point.Timestamp.Time()})
				}
				c.measured = c.measured.Joined()
			}
		}
	}
	return nil
}

func (p *pod) container(name string) *container {
	if p.containers[name] == nil {
		p.containers[name] = &container{cpu: advice.Histogram{}, memory: advice.Histogram{}}
	}
	return p.containers[name]
}

// latest is a gauge's newest value. A StatefulSet's Pod has a series for each of its lives, and
// last_over_time alone would not say which came last.
func (s survey) latest(selector string) string {
	return fmt.Sprintf("%[1]s (%[2]s) or %[1]s (last_over_time(%[2]s[%[3]s])) or last_over_time(%[1]s (last_over_time(%[2]s[%[3]s]))[%[4]s:%[3]s])",
		"max by (pod, container, resource)", selector, model.Duration(s.slot()), model.Duration(s.window))
}

// presence finds when each Pod was measured, and the usual time between samples, if it can be told.
func (n *namespace) presence(ctx context.Context, cpu, memory string) (pods map[string]*pod, spacing time.Duration, _ error) {
	slot := within(n.slot())
	series, err := n.over(ctx, n.points(n.slot()),
		fmt.Sprintf("max by (pod) (count_over_time(%s[%s])) or max by (pod) (count_over_time(%s[%[2]s]))", cpu, slot, memory))
	pods = map[string]*pod{}
	var counts []model.SampleValue
	for _, s := range series {
		p := &pod{name: label(s.Metric, "pod"), containers: map[string]*container{}}
		for i, point := range s.Values {
			p.slots = append(p.slots, point.Timestamp.Time())
			if i > 0 && i < len(s.Values)-1 { // the others are partly before or after its life
				counts = append(counts, point.Value)
			}
			pods[p.name] = p
		}
	}
	if len(counts) > 0 {
		slices.Sort(counts)
		spacing = (n.slot() / time.Duration(max(1, counts[len(counts)/2]))).Round(time.Second)
	}
	return pods, spacing, err
}
