package rig

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const tokenVariable = "MUSTER_METRICS_TOKEN"

// direct ignores HTTP_PROXY.
var direct = &http.Client{Transport: new(http.Transport)}

// Metrics are one reading of a process's /metrics.
type Metrics model.Vector

// Metrics reads them now.
func (p *Process) Metrics(ctx context.Context) (Metrics, error) {
	body, err := p.get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("the metrics of %s: %w", p.Name, err)
	}
	var all Metrics
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(new(expfmt.DecodeOptions), family)
		if err != nil {
			return nil, fmt.Errorf("the metrics of %s: %w", p.Name, err)
		}
		all = append(all, samples...)
	}
	return all, nil
}

// Where keeps the samples whose label has that value.
func (m Metrics) Where(label model.LabelName, value string) Metrics {
	return slices.DeleteFunc(slices.Clone(m), func(s *model.Sample) bool { return string(s.Metric[label]) != value })
}

// Sum adds up the samples of one metric.
func (m Metrics) Sum(name string) (sum float64) {
	for _, sample := range m.Where(model.MetricNameLabel, name) {
		sum += float64(sample.Value)
	}
	return sum
}

// Owns names the pools or clusters whose leases the process holds, in order.
func (m Metrics) Owns() []string {
	owned := []string{}
	for _, sample := range m.Where(model.MetricNameLabel, "muster_lease_held") {
		if sample.Value == 1 {
			owned = append(owned, string(sample.Metric["of"]))
		}
	}
	slices.Sort(owned)
	return owned
}

// AwaitReady returns once each process has said that it is.
func AwaitReady(ctx context.Context, processes ...*Process) error {
	for _, p := range processes {
		if err := Await(ctx, p.Name+" to be ready", func(ctx context.Context) error {
			_, err := p.get(ctx, "/readyz")
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func (p *Process) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.addr+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+p.rig.token)
	response, err := direct.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.Name, err)
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s%s: %s: %s", p.Name, path, response.Status, bytes.TrimSpace(body))
	}
	return body, err
}
