package telemetry

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Census is a pool's live gangs, as its owner has them. So a scrape scans no bucket.
type Census struct {
	pool  string
	mu    sync.Mutex
	gangs map[string]counted
}

type counted struct {
	queue string
	// queued is when it entered the line, and is zero if it holds room.
	queued time.Time
}

// Census is served until ctx ends.
func (t *Telemetry) Census(ctx context.Context, pool string) *Census {
	c := &Census{pool: pool, gangs: map[string]counted{}}
	t.lines.byPool.Store(pool, c)
	context.AfterFunc(ctx, func() { t.lines.byPool.CompareAndDelete(pool, c) })
	return c
}

// Set takes a gang's record, which is the zero one if it is gone.
func (c *Census) Set(id string, r *gang.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case r.HoldsRoom():
		c.gangs[id] = counted{queue: r.Queue}
	case r.State == events.StateQueued:
		c.gangs[id] = counted{queue: r.Queue, queued: r.Since}
	default:
		delete(c.gangs, id)
	}
}

type depth struct {
	queued, running int
	oldest          time.Duration
}

func (c *Census) byQueue() map[string]depth {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, queues := time.Now(), map[string]depth{}
	for _, g := range c.gangs {
		d := queues[g.queue]
		if g.queued.IsZero() {
			d.running++
		} else {
			d.queued, d.oldest = d.queued+1, max(d.oldest, now.Sub(g.queued))
		}
		queues[g.queue] = d
	}
	return queues
}

var (
	gangsDesc  = prometheus.NewDesc("muster_queue_gangs", "Gangs in line, and gangs that hold room.", []string{"pool", "queue", "state"}, nil)
	oldestDesc = prometheus.NewDesc("muster_queue_oldest_wait_seconds", "How long the queue's oldest gang has been in line.", []string{"pool", "queue"}, nil)
)

// lines collects the censuses of the pools that this process owns.
type lines struct{ byPool sync.Map }

func (*lines) Describe(descs chan<- *prometheus.Desc) { descs <- gangsDesc; descs <- oldestDesc }

func (l *lines) Collect(metrics chan<- prometheus.Metric) {
	for _, stored := range l.byPool.Range {
		c, _ := stored.(*Census)
		for queue, d := range c.byQueue() {
			metrics <- prometheus.MustNewConstMetric(gangsDesc, prometheus.GaugeValue, float64(d.queued), c.pool, queue, "queued")
			metrics <- prometheus.MustNewConstMetric(gangsDesc, prometheus.GaugeValue, float64(d.running), c.pool, queue, "running")
			metrics <- prometheus.MustNewConstMetric(oldestDesc, prometheus.GaugeValue, d.oldest.Seconds(), c.pool, queue)
		}
	}
}
