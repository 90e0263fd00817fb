package trial

import (
	"context"
	"slices"

	"github.com/muster-scheduler/muster/loadtest/rig"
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
		all[p.Service] = append(all[p.Service], metrics)
	}
	return all, nil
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
