package trial

import (
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/loadtest/rig"
)

// Every process must have these.
const (
	memoryMetric     = "process_resident_memory_bytes"
	goroutinesMetric = "go_goroutines"
	cpuMetric        = "process_cpu_seconds_total"
)

// reading is the metrics of every process at one time, by service and replica.
type reading map[string][]rig.Metrics

func read(ctx context.Context, r *rig.Rig) (reading, error) {
	all := reading{}
	for _, p := range r.Processes() {
		var metrics rig.Metrics
		if err := rig.Await(ctx, "the metrics of "+p.Name, func(ctx context.Context) (err error) {
			metrics, err = p.Metrics(ctx)
			return err
		}); err != nil {
			return nil, err
		}
		if err := complete(metrics); err != nil {
			return nil, fmt.Errorf("%s: %w", p.Name, err)
		}
		all[p.Service] = append(all[p.Service], metrics)
	}
	return all, nil
}

// complete keeps a missing metric from passing as a flat 0.
func complete(metrics rig.Metrics) error {
	for _, name := range []string{memoryMetric, goroutinesMetric, cpuMetric} {
		if len(metrics.Where(model.MetricNameLabel, name)) == 0 {
			return fmt.Errorf("its /metrics has no %s", name)
		}
	}
	return nil
}

// sum adds a metric up over a service's replicas.
func (r reading) sum(service, metric string) (sum float64) {
	for _, metrics := range r[service] {
		sum += metrics.Sum(metric)
	}
	return sum
}

// owns is what each replica owns, or nil for a service that has no owners.
func (r reading) owns(service string) (owns [][]string) {
	if slices.Contains(owners, service) {
		for _, metrics := range r[service] {
			owns = append(owns, metrics.Owns())
		}
	}
	return owns
}
