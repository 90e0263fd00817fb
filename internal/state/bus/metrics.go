package bus

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics counts what this process's handlers do.
type metrics struct {
	messages *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	return metrics{
		messages: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_messages_total",
			Help: "Messages handled, by consumer and result.",
		}, []string{"consumer", "result"}),
		seconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "muster_handler_duration_seconds",
			Help:    "Time spent in one call of a handler.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}, []string{"consumer"}),
	}
}

// initialize exports a consumer's counters at 0, because Prometheus sees no increase in a counter that first appears at 1.
func (m metrics) initialize(consumer string) {
	for _, outcome := range []result{resultDone, resultRetried, resultDeadLetter} {
		m.messages.WithLabelValues(consumer, string(outcome))
	}
}

func (m metrics) observe(consumer string, outcome result, messages int, took time.Duration) {
	m.messages.WithLabelValues(consumer, string(outcome)).Add(float64(messages))
	m.seconds.WithLabelValues(consumer).Observe(took.Seconds())
}

const scrapeTimeout = 2 * time.Second

var (
	lagDesc = prometheus.NewDesc(
		"muster_consumer_lag_messages", "Messages that a service has yet to finish with.", []string{"stream", "consumer"}, nil)
	bytesDesc    = prometheus.NewDesc("muster_store_bytes", "What a stream or bucket holds.", []string{"stream"}, nil)
	limitDesc    = prometheus.NewDesc("muster_store_limit_bytes", "The most that a stream or bucket may hold.", []string{"stream"}, nil)
	messagesDesc = prometheus.NewDesc("muster_store_messages", "Messages in a stream or bucket.", []string{"stream"}, nil)
)

// Collector returns a collector that asks NATS about the open streams and buckets at each scrape.
// It leaves out a stream for which NATS does not answer in time, so that the scrape still gets the process's own metrics.
func (b *Bus) Collector() prometheus.Collector { return streamCollector{b} }

type streamCollector struct{ bus *Bus }

func (streamCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{lagDesc, bytesDesc, limitDesc, messagesDesc} {
		descs <- desc
	}
}

func (c streamCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	var collecting sync.WaitGroup
	for key := range c.bus.usages.Range {
		name, _ := key.(string)
		collecting.Go(func() { c.collectStream(ctx, name, out) })
	}
	collecting.Wait()
}

func (c streamCollector) collectStream(ctx context.Context, name string, out chan<- prometheus.Metric) {
	stream, err := c.bus.js.Stream(ctx, name)
	if err != nil {
		return
	}
	emit := func(desc *prometheus.Desc, value uint64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	info := stream.CachedInfo()
	emit(bytesDesc, info.State.Bytes, name)
	emit(messagesDesc, info.State.Msgs, name)
	if info.Config.MaxBytes > 0 {
		emit(limitDesc, uint64(info.Config.MaxBytes), name)
	}
	for label, consumer := range serviceConsumers(ctx, stream) {
		emit(lagDesc, consumer.NumPending+uint64(consumer.NumAckPending), name, label)
	}
}

// serviceConsumers returns the services' consumers of a stream, by label. Of several with one label it
// returns the newest, because the ephemeral consumer of an owner that has died remains for a while.
func serviceConsumers(ctx context.Context, stream jetstream.Stream) map[string]*jetstream.ConsumerInfo {
	newest := map[string]*jetstream.ConsumerInfo{}
	for consumer := range stream.ListConsumers(ctx).Info() {
		label := consumer.Config.Metadata[serviceLabel]
		if label == "" {
			continue
		}
		if known := newest[label]; known == nil || consumer.Created.After(known.Created) {
			newest[label] = consumer
		}
	}
	return newest
}
