package bus

import (
	"time"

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

func (m metrics) observe(consumer, result string, messages int, took time.Duration) {
	m.messages.WithLabelValues(consumer, result).Add(float64(messages))
	m.seconds.WithLabelValues(consumer).Observe(took.Seconds())
}
