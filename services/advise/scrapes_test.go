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

// life is from one time ago to another, with a sample every so often: by default, 10 minutes.
type life struct{ from, to, every time.Duration }

func (s *scrapes) series(name string, l life, value func(ago time.Duration) float64) {
	for ago := l.from; ago >= l.to; ago -= cmp.Or(l.every, 10*time.Minute) {
		fmt.Fprintf(&s.Builder, "%s %g %d\n", name, value(ago), s.now.Add(-ago).Unix())
	}
}

func always(v float64) func(time.Duration) float64 { return func(time.Duration) float64 { return v } }

// state is exported by two replicas of kube-state-metrics. It seldom changes, so few samples will do.
func (s *scrapes) state(metric, labels string, l life, value float64) {
	l.every = max(time.Second, (l.from-l.to)/4)
	for _, instance := range []string{"a", "b"} {
		s.series(fmt.Sprintf("%s{%s,instance=%q}", metric, labels, instance), l, always(value))
	}
}

// run is one life of one container.
type run struct {
	namespace, pod, container string
	life
	// owner is kind/name.
	owner                 string
	init                  bool
	cpuRequest, miRequest float64
	cpu, mi               func(ago time.Duration) float64
	// resetAt is when the CPU counter begins again, in the same series.
	resetAt time.Duration
}

func (s *scrapes) run(r run) {
	pod := fmt.Sprintf("namespace=%q,pod=%q", r.namespace, r.pod)
	labels := fmt.Sprintf(`%s,container=%q,id="%d"`, pod, cmp.Or(r.container, "main"), r.from)
	var used float64
	s.series("container_cpu_usage_seconds_total{"+labels+"}", r.life, func(ago time.Duration) float64 {
		if r.resetAt > 0 && ago == r.resetAt {
			used = 0
		}
		used += r.cpu(ago) * cmp.Or(r.every, 10*time.Minute).Seconds()
		return used
	})
	s.series("container_memory_working_set_bytes{"+labels+"}", r.life, func(ago time.Duration) float64 { return r.mi(ago) * mi })
	metric := "kube_pod_container_resource_requests"
	if r.init {
		metric = "kube_pod_init_container_resource_requests"
	}
	for resource, amount := range map[string]float64{"cpu": r.cpuRequest, "memory": r.miRequest * mi} {
		if amount > 0 {
			s.state(metric, fmt.Sprintf("%s,resource=%q", labels, resource), r.life, amount)
		}
	}
	if r.owner != "" {
		s.owned("kube_pod_owner", fmt.Sprintf(`%s,uid="%d"`, pod, r.from), r.owner, r.life)
	}
}

func (s *scrapes) owned(metric, labels, owner string, l life) {
	kind, name, _ := strings.Cut(owner, "/")
	s.state(metric, fmt.Sprintf(`%s,owner_kind=%q,owner_name=%q,owner_is_controller="true"`, labels, kind, name), l, 1)
}

func (s *scrapes) gpu(uuid, holder string, l life, use float64) {
	s.series(fmt.Sprintf(`DCGM_FI_DEV_GPU_UTIL{UUID=%q,Hostname="node-1",modelName="H100",%s}`, uuid, holder), l, always(use))
}
