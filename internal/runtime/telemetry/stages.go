package telemetry

import (
	"context"
	"os"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// flushTimeout is how long a process that is stopping waits for its last spans to be sent.
const flushTimeout = 2 * time.Second

// stage is the time that a submission waited for its verdict, or that a gang spent in one state.
// A stage is recorded only once it is over, since no one process sees both its beginning and its end.
type stage struct {
	name string
	// traceparent is the submission's W3C trace context. A stage without one has no span.
	traceparent string
	began       time.Time
	ended       time.Time
	failed      bool
}

// seconds is never negative, although the two times may come from the clocks of different hosts.
func (s stage) seconds() float64 { return max(s.ended.Sub(s.began), 0).Seconds() }

// recordStage observes the stage's duration, and exports a span with the attributes.
func (t *Telemetry) recordStage(s stage, attributes ...attribute.KeyValue) {
	t.stageSeconds.WithLabelValues(s.name).Observe(s.seconds())
	if t.traces == nil || s.traceparent == "" {
		return
	}
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": s.traceparent})
	_, span := t.traces.Tracer("muster").Start(parent, s.name, trace.WithTimestamp(s.began), trace.WithAttributes(attributes...))
	if s.failed {
		span.SetStatus(codes.Error, "")
	}
	span.End(trace.WithTimestamp(s.ended))
}

// spanEndpointIsSet reports whether the environment says where spans go. OpenTelemetry's default address is never used.
func spanEndpointIsSet() bool {
	return os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" || os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != ""
}

// newTracerProvider takes all its settings from OpenTelemetry's own environment variables.
func newTracerProvider(ctx context.Context) (*sdktrace.TracerProvider, error) {
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	source, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "muster")), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(source)), nil
}

// Close sends the spans that are left, and gives up after a short time.
func (t *Telemetry) Close() {
	if t.traces == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	_ = t.traces.Shutdown(ctx) // the exporter logs its own errors
}
