package telemetry

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// GangCounts counts one pool's live gangs by queue. The pool's owner keeps it up to date, so a scrape reads no bucket.
type GangCounts struct {
	pool string

	mu    sync.Mutex
	gangs map[string]countedGang
}

type countedGang struct {
	queue string
	// queuedSince is when the gang was queued, and is zero if the gang holds room.
	queuedSince time.Time
}

// CountGangs returns an empty count of a pool's gangs, which appears in the metrics until ctx ends.
func (t *Telemetry) CountGangs(ctx context.Context, pool string) *GangCounts {
	c := &GangCounts{pool: pool, gangs: map[string]countedGang{}}
	t.queues.byPool.Store(pool, c)
	context.AfterFunc(ctx, func() { t.queues.byPool.CompareAndDelete(pool, c) })
	return c
}

// Set counts a gang as its record says. The record of a gang that is gone is the zero record.
func (c *GangCounts) Set(id string, record *gang.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case record.HoldsRoom():
		c.gangs[id] = countedGang{queue: record.Queue}
	case record.State == events.StateQueued:
		c.gangs[id] = countedGang{queue: record.Queue, queuedSince: record.Since}
	default:
		delete(c.gangs, id)
	}
}

type queueCounts struct {
	queued      int
	running     int
	longestWait time.Duration
}

func (c *GangCounts) countByQueue() map[string]queueCounts {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	byQueue := map[string]queueCounts{}
	for _, counted := range c.gangs {
		counts := byQueue[counted.queue]
		if counted.queuedSince.IsZero() {
			counts.running++
		} else {
			counts.queued++
			counts.longestWait = max(counts.longestWait, now.Sub(counted.queuedSince))
		}
		byQueue[counted.queue] = counts
	}
	return byQueue
}

var (
	queueGangsDesc = prometheus.NewDesc("muster_queue_gangs",
		"Gangs in line, and gangs that hold room.", []string{"pool", "queue", "state"}, nil)
	longestWaitDesc = prometheus.NewDesc("muster_queue_oldest_wait_seconds",
		"How long the queue's oldest gang has been in line.", []string{"pool", "queue"}, nil)
)

// queueCollector is the [prometheus.Collector] for the queues of the pools that this process owns.
type queueCollector struct {
	// byPool maps a pool's name to its *[GangCounts].
	byPool sync.Map
}

func (*queueCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- queueGangsDesc
	descs <- longestWaitDesc
}

func (q *queueCollector) Collect(metrics chan<- prometheus.Metric) {
	for _, stored := range q.byPool.Range {
		c, _ := stored.(*GangCounts)
		for queue, counts := range c.countByQueue() {
			metrics <- prometheus.MustNewConstMetric(queueGangsDesc, prometheus.GaugeValue, float64(counts.queued), c.pool, queue, "queued")
			metrics <- prometheus.MustNewConstMetric(queueGangsDesc, prometheus.GaugeValue, float64(counts.running), c.pool, queue, "running")
			metrics <- prometheus.MustNewConstMetric(longestWaitDesc, prometheus.GaugeValue, counts.longestWait.Seconds(), c.pool, queue)
		}
	}
}
