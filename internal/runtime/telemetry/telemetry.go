// Package telemetry turns what happens to gangs into metrics and spans.
//
// A change is counted by the one process that stored it, so a sum over all processes
// counts it once. It is missed if that process dies first.
package telemetry

import (
	"cmp"
	"context"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/intake"
)

// Telemetry is one process's.
type Telemetry struct {
	stage, wait                  *prometheus.HistogramVec
	preemptions, ended, verdicts *prometheus.CounterVec
	leases                       *prometheus.GaugeVec
	lines                        *lines
	// traces is nil unless spans are exported.
	traces *sdktrace.TracerProvider
}

// New registers the metrics, and exports spans if the environment says where to.
func New(ctx context.Context, registry prometheus.Registerer) (*Telemetry, error) {
	auto := promauto.With(registry)
	seconds := func(name, help string, labels ...string) *prometheus.HistogramVec {
		// From 5 ms to four days.
		return auto.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.005, 4, 14)}, labels)
	}
	total := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	t := &Telemetry{
		stage:       seconds("muster_stage_duration_seconds", "Time from a submission to its verdict, and that a gang spent in each state.", "stage"),
		wait:        seconds("muster_gang_wait_seconds", "Time from a gang's entering the line to its being placed.", "pool", "queue"),
		preemptions: total("muster_preemptions_total", "Preemptions, of a gang or of some of its extras, by the victim's queue.", "pool", "queue"),
		ended:       total("muster_gangs_ended_total", "Gangs that have ended.", "pool", "queue", "state"),
		verdicts:    total("muster_verdicts_total", "Verdicts on submissions.", "result"),
		leases: auto.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_lease_held", Help: "1 while this process owns a pool or cluster, and 0 while it stands by.",
		}, []string{"owner", "of"}),
		lines: new(lines),
	}
	// A counter that first appears at 1 shows no increase.
	for _, result := range []string{"accepted", "duplicate", "rejected", "full"} {
		t.verdicts.WithLabelValues(result)
	}
	registry.MustRegister(t.lines)
	var err error
	t.traces, err = exportSpans(ctx)
	return t, err
}

// Changed takes in one transition of a gang.
func (t *Telemetry) Changed(old, now *gang.Record) {
	for _, event := range now.Outbox {
		if event.Kind == events.Preempting {
			t.preemptions.WithLabelValues(now.Pool, now.Queue).Inc()
		}
	}
	if now.State.Final() {
		t.ended.WithLabelValues(now.Pool, now.Queue, string(now.State)).Inc()
	}
	if old.State == "" || old.Since.Equal(now.Since) {
		return
	}
	took := max(now.Since.Sub(old.Since), 0).Seconds() // two hosts' clocks may differ
	t.stage.WithLabelValues(string(old.State)).Observe(took)
	if old.State == events.StateQueued && now.HoldsRoom() {
		t.wait.WithLabelValues(now.Pool, now.Queue).Observe(took)
	}
	t.span(now.Traceparent, string(old.State), old.Since, now.Since, now.State == events.StateFailed,
		attribute.String("muster.queue", now.Queue), attribute.String("muster.gang.id", now.ID), attribute.String("muster.gang.name", now.Name),
		attribute.Int("muster.gang.attempt", old.Attempt), attribute.String("muster.gang.next_state", string(now.State)),
		attribute.String("muster.reason", string(cmp.Or(now.Reason, old.Reason))))
}

// Decided takes in a verdict.
func (t *Telemetry) Decided(submission string, d intake.Decision) {
	result := string(d.Verdict.Kind())
	if d.Verdict.Duplicate {
		result = "duplicate"
	} else if d.Verdict.Reason == events.ReasonStoreFull {
		result = "full"
	}
	t.verdicts.WithLabelValues(result).Inc()
	// A submission's id begins with when it was stored.
	if id, err := ulid.Parse(submission); err == nil {
		t.stage.WithLabelValues("verdict").Observe(max(d.At.Sub(id.Timestamp()), 0).Seconds())
		t.span(d.Traceparent, "verdict", id.Timestamp(), d.At, d.Verdict.Kind() == events.Rejected,
			attribute.String("muster.queue", d.Verdict.Queue), attribute.String("muster.submission.id", submission), attribute.String("muster.verdict", result))
	}
}

// Lease is the gauge of a service's lease on a pool or cluster.
func (t *Telemetry) Lease(service, subject string) prometheus.Gauge {
	return t.leases.WithLabelValues(service, subject)
}

// Close sends the spans that are left, if that is quick.
func (t *Telemetry) Close() {
	if t.traces != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = t.traces.Shutdown(ctx) // the exporter has logged why not
	}
}
