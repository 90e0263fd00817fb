package load

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// Report is a run's throughput and latencies.
type Report struct {
	// Gangs counts the gangs that ended.
	Gangs int `json:"gangs"`
	// Seconds is the time from the first publish to the last gang's end.
	Seconds        float64 `json:"seconds"`
	GangsPerSecond float64 `json:"gangsPerSecond"`
	// SteadyGangsPerSecond leaves out the start and the drain: it is the rate of the middle 80% of the gangs' ends.
	SteadyGangsPerSecond float64 `json:"steadyGangsPerSecond"`
	// Unfinished counts the gangs that had not ended after the drain.
	Unfinished int `json:"unfinished"`
	// Unanswered counts the stored submissions that had no verdict after the drain.
	Unanswered int `json:"unanswered"`
	// Publishes counts the publishes that were acknowledged.
	Publishes int `json:"publishes"`
	// Uncertain counts the publishes that were not acknowledged, and so may or may not be stored.
	Uncertain int `json:"uncertain"`
	// Refused counts the publishes that NATS refused because a stream was full.
	Refused int `json:"refused"`
	// ValidRejected counts the valid files that were rejected for any reason but a full store.
	ValidRejected int `json:"validRejected"`
	// FirstError is the first error in the first of those rejections.
	FirstError string `json:"firstError,omitempty"`
	// Verdicts counts the verdicts as accepted, duplicate, rejected or full.
	Verdicts map[string]int `json:"verdicts"`
	// Outcomes counts the final events by kind and, for a failure, by reason.
	Outcomes map[string]int `json:"outcomes"`
	Stages   []Latency      `json:"stages"`
}

// Latency has the percentiles of the time from a file's first publish until the first event of a stage was stored.
// For a split gang, the time counts from the first publish of its last piece.
type Latency struct {
	Stage string  `json:"stage"`
	Count int     `json:"count"`
	P50   float64 `json:"p50Seconds"`
	P90   float64 `json:"p90Seconds"`
	P99   float64 `json:"p99Seconds"`
	Max   float64 `json:"maxSeconds"`
}

// Measure computes the report of a history.
func Measure(recorded *history.History) Report {
	builder := reportBuilder{
		report:     Report{Refused: recorded.Refused, Verdicts: map[string]int{}, Outcomes: map[string]int{}},
		unanswered: map[uint64]storedSubmission{},
		gangSentAt: gangSendTimes(recorded.Submissions),
		reached:    map[string]stage{},
	}
	builder.addSubmissions(recorded.Submissions)
	for _, stored := range recorded.Events {
		switch {
		case stored.Event.Verdict != nil:
			builder.addVerdict(stored.Event.Verdict, stored.StoredAt)
		case stored.Event.Gang != nil:
			builder.addGangEvent(stored.Event, stored.StoredAt)
		}
	}
	return builder.finish(recorded.Began)
}

// reportBuilder is the state of one call of [Measure].
type reportBuilder struct {
	report Report
	// unanswered has, by stream sequence, the stored submissions whose verdicts have not been added yet.
	unanswered map[uint64]storedSubmission
	// gangSentAt is by gang name, and reached is by gang id.
	gangSentAt map[string]time.Time
	reached    map[string]stage
	latencies  [stageFinal + 1][]time.Duration
	// ends has the time of each gang's final event, in the stream's order.
	ends []time.Time
}

type storedSubmission struct {
	// firstTriedAt is earlier than this publish if unacknowledged publishes of the same file came before it.
	firstTriedAt time.Time
	valid        bool
}

// gangSendTimes returns, by gang name, when the gang's last piece was first published.
func gangSendTimes(submissions []history.Submission) map[string]time.Time {
	sentAt := map[string]time.Time{}
	seenKeys := map[string]bool{}
	for _, submission := range submissions {
		isRepeat := seenKeys[submission.Key]
		seenKeys[submission.Key] = true
		if !isRepeat && submission.Gang != nil && submission.SentAt.After(sentAt[submission.Gang.Name]) {
			sentAt[submission.Gang.Name] = submission.SentAt
		}
	}
	return sentAt
}

func (b *reportBuilder) addSubmissions(submissions []history.Submission) {
	firstTriedAt := map[string]time.Time{} // by key
	for _, submission := range submissions {
		if firstTriedAt[submission.Key].IsZero() {
			firstTriedAt[submission.Key] = submission.SentAt
		}
		if submission.Seq == 0 {
			b.report.Uncertain++
			continue
		}
		b.report.Publishes++
		b.unanswered[submission.Seq] = storedSubmission{firstTriedAt: firstTriedAt[submission.Key], valid: submission.Gang != nil}
		delete(firstTriedAt, submission.Key)
	}
}

// addVerdict ignores a repeated verdict, and the verdict on a publish that was not acknowledged.
func (b *reportBuilder) addVerdict(verdict *events.Verdict, storedAt time.Time) {
	submission, found := b.unanswered[verdict.StreamSeq]
	if !found {
		return
	}
	delete(b.unanswered, verdict.StreamSeq)
	category := verdictCategory(verdict)
	b.report.Verdicts[category]++
	if submission.valid && category == string(events.Rejected) {
		b.report.ValidRejected++
		b.report.FirstError = cmp.Or(b.report.FirstError, verdict.Errors[0].Message)
	}
	b.latencies[stageAccepted] = append(b.latencies[stageAccepted], storedAt.Sub(submission.firstTriedAt))
}

// addGangEvent counts an event only if it takes its gang further than the gang has been.
func (b *reportBuilder) addGangEvent(event events.Event, storedAt time.Time) {
	stage := stageOf(event.Kind)
	previous := b.reached[event.Subject]
	b.reached[event.Subject] = max(previous, stage)
	if stage <= previous {
		return
	}
	if sentAt, found := b.gangSentAt[event.Gang.Name]; found && storedAt.After(sentAt) {
		b.latencies[stage] = append(b.latencies[stage], storedAt.Sub(sentAt))
	}
	if stage == stageFinal {
		b.ends = append(b.ends, storedAt)
		b.report.Outcomes[outcomeOf(event)]++
	}
}

func (b *reportBuilder) finish(began time.Time) Report {
	report := b.report
	report.Gangs = len(b.ends)
	report.Unfinished = len(b.reached) - len(b.ends)
	report.Unanswered = len(b.unanswered)
	if report.Gangs > 0 {
		report.Seconds = b.ends[len(b.ends)-1].Sub(began).Seconds()
		report.GangsPerSecond = float64(report.Gangs) / report.Seconds
		report.SteadyGangsPerSecond = steadyRate(b.ends)
	}
	for stage, latencies := range b.latencies {
		report.Stages = append(report.Stages, summarize(stageNames[stage], latencies))
	}
	return report
}

// steadyRate returns the ends per second, leaving out the first and the last tenth of them.
func steadyRate(ends []time.Time) float64 {
	tenth := len(ends) / 10
	middle := ends[tenth : len(ends)-tenth]
	span := middle[len(middle)-1].Sub(middle[0])
	if span <= 0 {
		return 0
	}
	return float64(len(middle)-1) / span.Seconds()
}

func verdictCategory(verdict *events.Verdict) string {
	switch {
	case verdict.Reason == events.ReasonStoreFull:
		return "full"
	case verdict.Duplicate:
		return "duplicate"
	default:
		return string(verdict.Kind())
	}
}

func outcomeOf(final events.Event) string {
	if final.Kind == events.Failed {
		return "failed/" + string(final.Gang.Reason)
	}
	return string(final.Kind)
}

// summarize computes percentiles by the nearest-rank method.
func summarize(stage string, latencies []time.Duration) Latency {
	if len(latencies) == 0 {
		return Latency{Stage: stage}
	}
	sorted := slices.Sorted(slices.Values(latencies))
	percentile := func(percent float64) float64 {
		rank := int(math.Ceil(percent * float64(len(sorted)) / 100))
		return sorted[rank-1].Seconds()
	}
	return Latency{
		Stage: stage,
		Count: len(sorted),
		P50:   percentile(50),
		P90:   percentile(90),
		P99:   percentile(99),
		Max:   percentile(100),
	}
}

// Print writes the report as text.
func (r Report) Print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	line("Gangs:\t%d ended in %.1fs: %.1f a second, and %.1f without the start and the drain",
		r.Gangs, r.Seconds, r.GangsPerSecond, r.SteadyGangsPerSecond)
	line("Publishes:\t%d stored, %d with no acknowledgement, %d refused by a full stream", r.Publishes, r.Uncertain, r.Refused)
	line("Verdicts:\t%s", formatCounts(r.Verdicts))
	line("Outcomes:\t%s", formatCounts(r.Outcomes))
	line("Left over:\t%d gangs, %d submissions with no verdict", r.Unfinished, r.Unanswered)
	line("\nPUBLISH TO\tCOUNT\tP50\tP90\tP99\tMAX")
	for _, stage := range r.Stages {
		line("%s\t%d\t%.1fms\t%.1fms\t%.1fms\t%.1fms", stage.Stage, stage.Count, 1000*stage.P50, 1000*stage.P90, 1000*stage.P99, 1000*stage.Max)
	}
	_ = table.Flush()
}

func formatCounts(counts map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[name], name))
	}
	return strings.Join(parts, ", ")
}
