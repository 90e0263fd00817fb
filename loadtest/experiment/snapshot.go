package experiment

import (
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

// Every process must serve these metrics.
const (
	memoryMetric     = "process_resident_memory_bytes"
	goroutinesMetric = "go_goroutines"
	cpuMetric        = "process_cpu_seconds_total"
)

// leasedServices are the services whose replicas own pools or clusters by lease.
var leasedServices = []string{"place", "bind", "observe"}

// snapshot has the metrics of every process at one time, by service and then by replica.
type snapshot map[string][]testenv.Metrics

func takeSnapshot(ctx context.Context, env *testenv.Env) (snapshot, error) {
	byService := snapshot{}
	for _, process := range env.Processes() {
		metrics, err := wait.ForValue(ctx, "the metrics of "+process.Name, process.Scrape)
		if err != nil {
			return nil, err
		}
		if err := checkRequiredMetrics(metrics); err != nil {
			return nil, fmt.Errorf("%s: %w", process.Name, err)
		}
		byService[process.Service] = append(byService[process.Service], metrics)
	}
	return byService, nil
}

// checkRequiredMetrics keeps a missing metric from being read as a steady 0, which would meet every target.
func checkRequiredMetrics(metrics testenv.Metrics) error {
	for _, name := range []string{memoryMetric, goroutinesMetric, cpuMetric} {
		if len(metrics.Where(model.MetricNameLabel, name)) == 0 {
			return fmt.Errorf("its /metrics has no %s", name)
		}
	}
	return nil
}

// sum adds up a metric over a service's replicas.
func (s snapshot) sum(service, metric string) float64 {
	var sum float64
	for _, metrics := range s[service] {
		sum += metrics.Sum(metric)
	}
	return sum
}

func (s snapshot) mean(service, metric string) float64 {
	return s.sum(service, metric) / float64(len(s[service]))
}

// leasesByReplica returns the pools or clusters that each replica owns. It returns nil for a service that has no leases.
func (s snapshot) leasesByReplica(service string) [][]string {
	if !slices.Contains(leasedServices, service) {
		return nil
	}
	var leases [][]string
	for _, metrics := range s[service] {
		leases = append(leases, metrics.LeasesHeld())
	}
	return leases
}
