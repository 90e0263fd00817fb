// Package telemetry turns what happens to gangs into Prometheus metrics and OpenTelemetry spans.
//
// A change is counted by the one process that stored it, so a sum over all processes
// counts it once. The change is missed if that process dies before counting it.
package telemetry

import (
	"cmp"
	"context"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/intake"
)

// The values of the label "result" of muster_verdicts_total.
const (
	resultAccepted  = "accepted"
	resultDuplicate = "duplicate"
	resultRejected  = "rejected"
	resultStoreFull = "full"
)

// verdictStage is the stage from a submission to its verdict. The other stages are named after a gang's states.
const verdictStage = "verdict"

// Telemetry holds the metrics and the span exporter of one process.
type Telemetry struct {
	stageSeconds *prometheus.HistogramVec
	waitSeconds  *prometheus.HistogramVec
	preemptions  *prometheus.CounterVec
	endedGangs   *prometheus.CounterVec
	verdicts     *prometheus.CounterVec
	leasesHeld   *prometheus.GaugeVec
	queues       *queueCollector
	// traces is nil unless spans are exported.
	traces *sdktrace.TracerProvider
}

// New registers the metrics, and exports spans if the environment says where to.
func New(ctx context.Context, registry prometheus.Registerer) (*Telemetry, error) {
	factory := promauto.With(registry)
	durationBuckets := prometheus.ExponentialBuckets(0.005, 4, 14) // from 5 ms to four days
	t := &Telemetry{
		stageSeconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "muster_stage_duration_seconds",
			Help:    "Time from a submission to its verdict, and that a gang spent in each state.",
			Buckets: durationBuckets,
		}, []string{"stage"}),
		waitSeconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "muster_gang_wait_seconds",
			Help:    "Time from a gang's entering the line to its being placed.",
			Buckets: durationBuckets,
		}, []string{"pool", "queue"}),
		preemptions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_preemptions_total",
			Help: "Preemptions, of a gang or of some of its extras, by the victim's queue.",
		}, []string{"pool", "queue"}),
		endedGangs: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_gangs_ended_total",
			Help: "Gangs that have ended.",
		}, []string{"pool", "queue", "state"}),
		verdicts: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_verdicts_total",
			Help: "Verdicts on submissions.",
		}, []string{"result"}),
		leasesHeld: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_lease_held",
			Help: "1 while this process owns a pool or cluster, and 0 while it stands by.",
		}, []string{"owner", "of"}),
		queues: new(queueCollector),
	}
	// Each series starts at 0, because Prometheus sees no increase in a counter that first appears at 1.
	for _, result := range []string{resultAccepted, resultDuplicate, resultRejected, resultStoreFull} {
		t.verdicts.WithLabelValues(result)
	}
	registry.MustRegister(t.queues)

	if !spanEndpointIsSet() {
		return t, nil
	}
	var err error
	t.traces, err = newTracerProvider(ctx)
	return t, err
}

// RecordTransition records one transition of a gang, which this process has stored.
func (t *Telemetry) RecordTransition(before, after *gang.Record) {
	for _, event := range after.Outbox {
		if event.Kind == events.Preempting {
			t.preemptions.WithLabelValues(after.Pool, after.Queue).Inc()
		}
	}
	if after.State.Final() {
		t.endedGangs.WithLabelValues(after.Pool, after.Queue, string(after.State)).Inc()
	}
	leftAState := before.Exists() && !before.Since.Equal(after.Since)
	if leftAState {
		t.recordTimeInState(before, after)
	}
}

func (t *Telemetry) recordTimeInState(before, after *gang.Record) {
	finished := stage{
		name:        string(before.State),
		traceparent: after.Traceparent,
		began:       before.Since,
		ended:       after.Since,
		failed:      after.State == events.StateFailed,
	}
	t.recordStage(finished,
		attribute.String("muster.queue", after.Queue),
		attribute.String("muster.gang.id", after.ID),
		attribute.String("muster.gang.name", after.Name),
		attribute.Int("muster.gang.attempt", before.Attempt),
		attribute.String("muster.gang.next_state", string(after.State)),
		attribute.String("muster.reason", string(cmp.Or(after.Reason, before.Reason))),
	)
	if before.State == events.StateQueued && after.HoldsRoom() {
		t.waitSeconds.WithLabelValues(after.Pool, after.Queue).Observe(finished.seconds())
	}
}

// RecordVerdict records the verdict on the submission with an id.
func (t *Telemetry) RecordVerdict(submission string, decision intake.Decision) {
	result := verdictResult(decision)
	t.verdicts.WithLabelValues(result).Inc()

	id, err := ulid.Parse(submission)
	if err != nil {
		return
	}
	finished := stage{
		name:        verdictStage,
		traceparent: decision.Traceparent,
		began:       id.Timestamp(), // a submission's id holds the time at which it was stored
		ended:       decision.At,
		failed:      decision.Verdict.Kind() == events.Rejected,
	}
	t.recordStage(finished,
		attribute.String("muster.queue", decision.Verdict.Queue),
		attribute.String("muster.submission.id", submission),
		attribute.String("muster.verdict", result),
	)
}

// verdictResult counts a full store apart from other rejections, because an alert tells the operator of it.
// A gangId that is in use is the submitter's matter, and counts as rejected even though it is retryable too.
func verdictResult(decision intake.Decision) string {
	switch {
	case decision.Verdict.Duplicate:
		return resultDuplicate
	case decision.Verdict.Reason == events.ReasonStoreFull:
		return resultStoreFull
	case decision.Verdict.Kind() == events.Rejected:
		return resultRejected
	default:
		return resultAccepted
	}
}

// LeaseGauge returns the gauge of a service's lease on a pool or cluster. The series exists from the first call.
func (t *Telemetry) LeaseGauge(service, subject string) prometheus.Gauge {
	return t.leasesHeld.WithLabelValues(service, subject)
}
