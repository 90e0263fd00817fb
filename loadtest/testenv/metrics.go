package testenv

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/loadtest/wait"
)

const metricsTokenVariable = "MUSTER_METRICS_TOKEN"

// directClient ignores HTTP_PROXY.
var directClient = &http.Client{Transport: new(http.Transport)}

// Metrics are the samples of one scrape of a process.
type Metrics model.Vector

// Scrape reads the process's /metrics.
func (p *Process) Scrape(ctx context.Context) (Metrics, error) {
	body, err := p.get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("the metrics of %s: %w", p.Name, err)
	}
	var metrics Metrics
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(new(expfmt.DecodeOptions), family)
		if err != nil {
			return nil, fmt.Errorf("the metrics of %s: %w", p.Name, err)
		}
		metrics = append(metrics, samples...)
	}
	return metrics, nil
}

// Where returns the samples in which the label has the value.
func (m Metrics) Where(label model.LabelName, value string) Metrics {
	return slices.DeleteFunc(slices.Clone(m), func(sample *model.Sample) bool { return string(sample.Metric[label]) != value })
}

// Sum adds up the samples of the named metric.
func (m Metrics) Sum(name string) float64 {
	var sum float64
	for _, sample := range m.Where(model.MetricNameLabel, name) {
		sum += float64(sample.Value)
	}
	return sum
}

// LeasesHeld returns the sorted names of the pools or clusters whose leases the process holds.
func (m Metrics) LeasesHeld() []string {
	held := []string{}
	for _, sample := range m.Where(model.MetricNameLabel, "muster_lease_held") {
		if sample.Value == 1 {
			held = append(held, string(sample.Metric["of"]))
		}
	}
	slices.Sort(held)
	return held
}

// AwaitReady returns once the /readyz of each process has succeeded.
func AwaitReady(ctx context.Context, processes ...*Process) error {
	for _, process := range processes {
		if err := wait.For(ctx, process.Name+" to be ready", process.checkReady); err != nil {
			return err
		}
	}
	return nil
}

func (p *Process) checkReady(ctx context.Context) error {
	_, err := p.get(ctx, "/readyz")
	return err
}

func (p *Process) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.metricsAddr+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+p.env.token)
	response, err := directClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.Name, err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s%s: %s: %s", p.Name, path, response.Status, bytes.TrimSpace(body))
	}
	return body, nil
}
