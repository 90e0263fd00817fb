//go:build e2e

package advise_test

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	mi  = 1 << 20
)

// scrapes is the OpenMetrics text of what cAdvisor, kube-state-metrics and DCGM would have exported.
type scrapes struct {
	strings.Builder
	now time.Time
}

// lifetime has a start and an end, both as times ago, and the time between samples, which by default is 10 minutes.
type lifetime struct{ from, to, every time.Duration }

func (s *scrapes) addSeries(name string, l lifetime, value func(ago time.Duration) float64) {
	for ago := l.from; ago >= l.to; ago -= cmp.Or(l.every, 10*time.Minute) {
		fmt.Fprintf(&s.Builder, "%s %g %d\n", name, value(ago), s.now.Add(-ago).Unix())
	}
}

func constant(v float64) func(time.Duration) float64 { return func(time.Duration) float64 { return v } }

// addStateMetric adds a series from each of two replicas of kube-state-metrics. The value is constant, so a few samples are enough.
func (s *scrapes) addStateMetric(metric, labels string, l lifetime, value float64) {
	l.every = max(time.Second, (l.from-l.to)/4)
	for _, instance := range []string{"a", "b"} {
		s.addSeries(fmt.Sprintf("%s{%s,instance=%q}", metric, labels, instance), l, constant(value))
	}
}

// containerRun is one container, from its start to its end.
type containerRun struct {
	namespace, pod, container string
	lifetime
	// owner is kind/name.
	owner                 string
	init                  bool
	cpuRequest, miRequest float64
	cpu, mi               func(ago time.Duration) float64
	// resetAt is when the CPU counter begins again, in the same series.
	resetAt time.Duration
}

func (s *scrapes) addRun(r containerRun) {
	pod := fmt.Sprintf("namespace=%q,pod=%q", r.namespace, r.pod)
	labels := fmt.Sprintf(`%s,container=%q,id="%d"`, pod, cmp.Or(r.container, "main"), r.from)
	var used float64
	s.addSeries("container_cpu_usage_seconds_total{"+labels+"}", r.lifetime, func(ago time.Duration) float64 {
		if r.resetAt > 0 && ago == r.resetAt {
			used = 0
		}
		used += r.cpu(ago) * cmp.Or(r.every, 10*time.Minute).Seconds()
		return used
	})
	s.addSeries("container_memory_working_set_bytes{"+labels+"}", r.lifetime, func(ago time.Duration) float64 { return r.mi(ago) * mi })
	metric := "kube_pod_container_resource_requests"
	if r.init {
		metric = "kube_pod_init_container_resource_requests"
	}
	for resource, amount := range map[string]float64{"cpu": r.cpuRequest, "memory": r.miRequest * mi} {
		if amount > 0 {
			s.addStateMetric(metric, fmt.Sprintf("%s,resource=%q", labels, resource), r.lifetime, amount)
		}
	}
	if r.owner != "" {
		s.addOwner("kube_pod_owner", fmt.Sprintf(`%s,uid="%d"`, pod, r.from), r.owner, r.lifetime)
	}
}

func (s *scrapes) addOwner(metric, labels, owner string, l lifetime) {
	kind, name, _ := strings.Cut(owner, "/")
	s.addStateMetric(metric, fmt.Sprintf(`%s,owner_kind=%q,owner_name=%q,owner_is_controller="true"`, labels, kind, name), l, 1)
}

func (s *scrapes) addGPU(uuid, holder string, l lifetime, use float64) {
	s.addSeries(fmt.Sprintf(`DCGM_FI_DEV_GPU_UTIL{UUID=%q,Hostname="node-1",modelName="H100",%s}`, uuid, holder), l, constant(use))
}
