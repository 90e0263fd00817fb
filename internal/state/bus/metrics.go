package bus

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	messages *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	auto := promauto.With(registry)
	return metrics{
		messages: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_messages_total", Help: "Messages handled, by consumer and result.",
		}, []string{"consumer", "result"}),
		seconds: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "muster_handler_duration_seconds", Help: "Time spent in one call of a handler.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}, []string{"consumer"}),
	}
}

var (
	lagDesc      = prometheus.NewDesc("muster_consumer_lag_messages", "Messages that a service has yet to finish with.", []string{"stream", "consumer"}, nil)
	bytesDesc    = prometheus.NewDesc("muster_store_bytes", "What a stream or bucket holds.", []string{"stream"}, nil)
	limitDesc    = prometheus.NewDesc("muster_store_limit_bytes", "The most that a stream or bucket may hold.", []string{"stream"}, nil)
	messagesDesc = prometheus.NewDesc("muster_store_messages", "Messages in a stream or bucket.", []string{"stream"}, nil)
)

// Collector asks NATS about the open streams and buckets at each scrape. It leaves
// out what NATS does not answer for in time, so that the process's own metrics still come.
func (b *Bus) Collector() prometheus.Collector { return collector{b} }

type collector struct{ *Bus }

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{lagDesc, bytesDesc, limitDesc, messagesDesc} {
		descs <- desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	var streams sync.WaitGroup
	defer streams.Wait()
	for key := range c.gauges.Range {
		name, _ := key.(string)
		streams.Go(func() {
			stream, err := c.js.Stream(ctx, name)
			if err != nil {
				return
			}
			set := func(desc *prometheus.Desc, value uint64, labels ...string) {
				metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
			}
			info := stream.CachedInfo()
			set(bytesDesc, info.State.Bytes, name)
			set(messagesDesc, info.State.Msgs, name)
			if info.Config.MaxBytes > 0 {
				set(limitDesc, uint64(info.Config.MaxBytes), name)
			}
			newest := map[string]*jetstream.ConsumerInfo{} // a dead owner's fleeting one lingers
			for consumer := range stream.ListConsumers(ctx).Info() {
				if label := consumer.Config.Metadata[serviceLabel]; label != "" && (newest[label] == nil || consumer.Created.After(newest[label].Created)) {
					newest[label] = consumer
				}
			}
			for label, consumer := range newest {
				set(lagDesc, consumer.NumPending+uint64(consumer.NumAckPending), name, label)
			}
		})
	}
}

// expect shows a consumer's counts from 0, since one that first appears at 1 shows no increase.
func (m metrics) expect(consumer string) {
	for _, result := range []string{"done", "retried", "dead_letter"} {
		m.messages.WithLabelValues(consumer, result)
	}
}

func (m metrics) observe(consumer, result string, messages int, took time.Duration) {
	m.messages.WithLabelValues(consumer, result).Add(float64(messages))
	m.seconds.WithLabelValues(consumer).Observe(took.Seconds())
}
