package advise

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	cpuMetric    = "container_cpu_usage_seconds_total"
	memoryMetric = "container_memory_working_set_bytes"
	gpuMetric    = "DCGM_FI_DEV_GPU_UTIL"
	// cAdvisor also has a series for each Pod as a whole, and for its sandbox.
	realContainers = `container!="",container!="POD"`

	// parallelQueries leaves most of the 20 that Prometheus runs at once to others.
	parallelQueries = 4
)

// survey is one reading of a Prometheus.
type survey struct {
	prometheus
	owners            *owners
	at                time.Time
	window, idleAfter time.Duration
}

// measured is what a survey found.
type measured struct {
	advice.Reading
	// undescribed are the workloads left out because kube-state-metrics tells of nothing in their namespace.
	undescribed []events.Owner
	// current says that containers and their requests were still being measured at the end.
	current bool
	// unheard are the GPUs that were measured in the window, and not at its end.
	unheard map[string]bool
}

// knows reports whether advice that the reading lacks has ceased to hold, and is not only hidden by a gap.
func (m measured) knows(t advice.Topic) bool {
	if t.Resource == advice.GPU {
		return !m.unheard[t.GPU]
	}
	return m.current && !slices.Contains(m.undescribed, t.Owner)
}

// notes name only the namespaces in which the queue has a workload.
func (m measured) notes(queue string) []string {
	const shown = 5
	namespaces := map[string]bool{}
	for _, o := range m.undescribed {
		if queue == query.AllQueues || queue == o.Queue {
			namespaces[o.Namespace] = true
		}
	}
	names := slices.Sorted(maps.Keys(namespaces))
	if len(names) == 0 {
		return nil
	}
	list := strings.Join(names[:min(len(names), shown)], ", ")
	if len(names) > shown {
		list += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return []string{"namespace " + list + " is left out, since Prometheus has no " + requestsMetric + " for it; have it scrape kube-state-metrics"}
}

// step is the time that one sample of usage stands for.
func (s survey) step() time.Duration {
	return min(max(s.window/4032, time.Minute), 5*time.Minute).Truncate(time.Minute)
}

// slot is how finely it is known when there was data: an hour, of 14 days.
func (s survey) slot() time.Duration {
	return max(s.window/336, min(s.window/12, 15*time.Minute), time.Second).Truncate(time.Second)
}

// points are the ends of the parts of the window that have a length.
func (s survey) points(length time.Duration) v1.Range {
	return v1.Range{Start: s.at.Add(-(s.window/length - 1) * length), End: s.at, Step: length}
}

func (s survey) read(ctx context.Context) (measured, error) {
	s.at = s.at.Truncate(time.Second)
	m := measured{Reading: advice.Reading{At: s.at, Window: s.window}}
	names, err := s.values(ctx, "namespace", s.at.Add(-s.window), s.at, cpuMetric+"{"+realContainers+"}", memoryMetric+"{"+realContainers+"}")
	if err != nil {
		return measured{}, err
	}
	var idle []events.IdleGPU
	idle, m.unheard, err = s.idleGPUs(ctx)
	if err != nil {
		return measured{}, err
	}
	holders := map[string][]events.IdleGPU{}
	for _, g := range idle {
		names, holders[g.Namespace] = append(names, g.Namespace), append(holders[g.Namespace], g)
	}
	slices.Sort(names)

	var mu sync.Mutex
	slots := map[time.Time]bool{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelQueries)
	for _, name := range slices.Compact(names) {
		group.Go(func() error {
			n, err := s.namespace(ctx, name)
			if err != nil {
				return err
			}
			usage := n.usage()
			gpus, err := n.held(ctx, holders[name])
			mu.Lock()
			defer mu.Unlock()
			m.IdleGPUs = append(m.IdleGPUs, gpus...)
			if !n.described { // every container would seem to have no request
				for _, u := range usage {
					m.undescribed = append(m.undescribed, u.Owner)
				}
				return err
			}
			m.Usage = append(m.Usage, usage...)
			maps.Copy(slots, n.slots())
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return measured{}, err
	}
	for end := range slots {
		m.Covered = append(m.Covered, advice.Span{From: end.Add(-s.slot()), To: end})
		m.current = m.current || end.Equal(s.at)
	}
	return m, nil
}
