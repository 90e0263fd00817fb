package advise

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	prommodel "github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// prometheusWait is how long a question waits for Prometheus. It leaves time
// for the local clusters within the 30 seconds that an answer may take.
const prometheusWait = 20 * time.Second

// answer returns one page of a queue's report.
func (a *advisor) answer(ctx context.Context, queue string, request query.AdvisorRequest) (query.Advice, error) {
	if request.After != "" {
		return a.laterPage(queue, request.After, request.Limit)
	}
	report, err := a.buildReport(ctx, queue, request)
	if err != nil {
		return query.Advice{}, err
	}
	return a.firstPage(queue, report, request.Limit), nil
}

// buildReport returns the whole report for a queue, or for all queues.
func (a *advisor) buildReport(ctx context.Context, queue string, request query.AdvisorRequest) (query.Advice, error) {
	window, err := a.parseWindow(request.Window)
	if err != nil {
		return query.Advice{}, err
	}
	result, err := a.cachedResult(ctx, window)
	if err != nil {
		return query.Advice{}, err
	}
	measurements, silentClusters := a.addLocalUsage(ctx, result.Measurements, window)
	if queue != query.AllQueues {
		measurements = measurements.ForQueue(queue)
	}
	report := advice.NewReport(measurements, request.Waiting)

	items := make([]events.Sizing, len(report.Items))
	for i := range report.Items {
		items[i] = report.Items[i].Sizing
	}
	remarks := append([]string{report.Message}, a.remarksOnMissingData(result, queue, silentClusters)...)
	suggestedWindow := ""
	if report.SuggestedWindow > 0 {
		suggestedWindow = advice.FormatDuration(report.SuggestedWindow)
	}
	return query.Advice{
		Verdict:         report.Verdict,
		Message:         strings.Join(remarks, "; "),
		At:              measurements.At.UTC(),
		Window:          advice.FormatDuration(window),
		Coverage:        report.Coverage,
		SuggestedWindow: suggestedWindow,
		Items:           items,
		IdleGPUs:        append([]events.IdleGPU{}, report.IdleGPUs...), // never nil, so that it encodes as a list
		TotalItems:      len(report.Items),
		TotalIdleGPUs:   len(report.IdleGPUs),
	}, nil
}

// cachedResult returns what Prometheus has for a window. The result is empty if no Prometheus is configured.
func (a *advisor) cachedResult(ctx context.Context, window time.Duration) (prometheusResult, error) {
	if a.cache == nil {
		return prometheusResult{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, prometheusWait)
	defer cancel()
	return a.cache.get(ctx, window)
}

// remarksOnMissingData says what a report leaves out, and why.
func (a *advisor) remarksOnMissingData(result prometheusResult, queue string, silentClusters []string) []string {
	var remarks []string
	if namespaces := result.unreadNamespaces(queue); len(namespaces) > 0 {
		remarks = append(remarks, fmt.Sprintf("namespace %s is left out, since %s", abbreviateList(namespaces), result.unread[namespaces[0]].cause))
	}
	if result.gpuCause != nil {
		remarks = append(remarks, fmt.Sprintf("idle GPUs are left out, since %s", result.gpuCause))
	}
	if namespaces := result.namespacesWithoutRequests(queue); len(namespaces) > 0 {
		remarks = append(remarks, fmt.Sprintf("namespace %s is left out, since Prometheus has no %s for it; have it scrape kube-state-metrics",
			abbreviateList(namespaces), requestsMetric))
	}
	if len(silentClusters) > 0 {
		remarks = append(remarks, "local cluster "+strings.Join(silentClusters, ", ")+" is left out, since no observe service answers for it")
	}
	isKubernetes := func(cluster config.Cluster) bool { return cluster.Kubernetes != nil }
	if a.cache == nil && slices.ContainsFunc(a.Config.Clusters, isKubernetes) {
		remarks = append(remarks, "to measure Pods, set advise.prometheus.url")
	}
	return remarks
}

// abbreviateList joins the first five names, and counts the rest.
func abbreviateList(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// parseWindow returns the window that a question asks for, which by default is the configured one.
func (a *advisor) parseWindow(text string) (time.Duration, error) {
	if text == "" {
		return time.Duration(a.Config.Advise.Window), nil
	}
	window, err := prommodel.ParseDuration(text)
	if err != nil {
		return 0, query.Errorf(query.ErrInvalid, "the window %.40q is not a duration; write it like 14d, 36h or 90s", text)
	}
	if err := config.CheckAdviseDuration(window); err != nil {
		return 0, query.Errorf(query.ErrInvalid, "the window %v", err)
	}
	return time.Duration(window), nil
}
