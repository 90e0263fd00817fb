package advise

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	prommodel "github.com/prometheus/common/model"
)

// The metrics of cAdvisor, kube-state-metrics and NVIDIA's DCGM exporter that several queries use.
const (
	cpuMetric      = "container_cpu_usage_seconds_total"
	memoryMetric   = "container_memory_working_set_bytes"
	requestsMetric = "kube_pod_container_resource_requests"
	gpuMetric      = "DCGM_FI_DEV_GPU_UTIL"
)

// matchContainers leaves out the series that cAdvisor has for each Pod as a whole, and for the Pod's sandbox.
const matchContainers = `container!="",container!="POD"`

// selector returns the PromQL selector METRIC{MATCHER,...}.
func selector(metric string, matchers ...string) string {
	return metric + "{" + strings.Join(matchers, ",") + "}"
}

// matchNamespace returns a matcher for one namespace. PromQL's strings have the same escapes as Go's.
func matchNamespace(namespace string) string { return "namespace=" + strconv.Quote(namespace) }

// matchAny returns a matcher for a label that has any of the values.
func matchAny(label string, values []string) string {
	patterns := make([]string, len(values))
	for i, value := range values {
		patterns[i] = regexp.QuoteMeta(value)
	}
	return label + "=~" + strconv.Quote(strings.Join(patterns, "|"))
}

// disjointRange returns the length of the range selector for points that are one step apart. It is just under
// the step, because Prometheus 2 would otherwise count a sample on the border of two steps in both.
func disjointRange(step time.Duration) prommodel.Duration {
	return prommodel.Duration(step - time.Millisecond)
}

func labelValue(metric prommodel.Metric, name string) string {
	return string(metric[prommodel.LabelName(name)])
}
