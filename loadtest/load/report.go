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
	// Gangs counts those that ended, in the Seconds from the first publish to the last end.
	Gangs          int     `json:"gangs"`
	Seconds        float64 `json:"seconds"`
	GangsPerSecond float64 `json:"gangsPerSecond"`
	// SteadyGangsPerSecond leaves out the start and the drain: it is the rate of the middle 80% of the ends.
	SteadyGangsPerSecond float64 `json:"steadyGangsPerSecond"`
	// Unfinished gangs and Unanswered submissions outlasted the drain.
	Unfinished int `json:"unfinished"`
	Unanswered int `json:"unanswered"`
	// Publishes were acknowledged, Uncertain ones were not, and a full stream Refused others.
	Publishes int `json:"publishes"`
	Uncertain int `json:"uncertain"`
	Refused   int `json:"refused"`
	// ValidRejected counts the valid files that were rejected, but for a full store. FirstError is the first one's.
	ValidRejected int    `json:"validRejected"`
	FirstError    string `json:"firstError,omitempty"`
	// Verdicts are counted as accepted, duplicate, rejected or full, and Outcomes by kind and reason.
	Verdicts map[string]int `json:"verdicts"`
	Outcomes map[string]int `json:"outcomes"`
	Stages   []Latency      `json:"stages"`
}

// Latency is the time from a file's first publish, or that of a split gang's
// last piece, until the first event of a stage was stored.
type Latency struct {
	Stage string  `json:"stage"`
	Count int     `json:"count"`
	P50   float64 `json:"p50Seconds"`
	P90   float64 `json:"p90Seconds"`
	P99   float64 `json:"p99Seconds"`
	Max   float64 `json:"maxSeconds"`
}

// Measure makes the report of a history.
func Measure(h *history.History) Report {
	r := Report{Refused: h.Refused, Verdicts: map[string]int{}, Outcomes: map[string]int{}}
	unanswered, sent := r.publishes(h)
	valid := map[uint64]bool{}
	for _, s := range h.Submissions {
		valid[s.Seq] = s.Gang != nil
	}
	var (
		waits   [final + 1][]time.Duration
		ends    []time.Time
		reached = map[string]stage{}
	)
	for _, stored := range h.Events {
		switch e := stored.Event; {
		case e.Verdict != nil:
			if at, ok := unanswered[e.Verdict.StreamSeq]; ok {
				delete(unanswered, e.Verdict.StreamSeq)
				r.Verdicts[resultOf(e.Verdict)]++
				if valid[e.Verdict.StreamSeq] && resultOf(e.Verdict) == string(events.Rejected) {
					r.ValidRejected, r.FirstError = r.ValidRejected+1, cmp.Or(r.FirstError, e.Verdict.Errors[0].Message)
				}
				waits[accepted] = append(waits[accepted], stored.StoredAt.Sub(at))
			}
		case e.Gang != nil:
			s, before := stageOf(e.Kind), reached[e.Subject]
			reached[e.Subject] = max(before, s)
			if s <= before {
				continue
			}
			if at, ok := sent[e.Gang.Name]; ok && stored.StoredAt.After(at) {
				waits[s] = append(waits[s], stored.StoredAt.Sub(at))
			}
			if s == final {
				ends = append(ends, stored.StoredAt)
				r.Outcomes[outcomeOf(e)]++
			}
		}
	}
	r.Gangs, r.Unfinished, r.Unanswered = len(ends), len(reached)-len(ends), len(unanswered)
	if n := len(ends); n > 0 {
		r.Seconds = ends[n-1].Sub(h.Began).Seconds()
		r.GangsPerSecond = float64(n) / r.Seconds
		if span := ends[n-1-n/10].Sub(ends[n/10]); span > 0 {
			r.SteadyGangsPerSecond = float64(n-1-n/10*2) / span.Seconds()
		}
	}
	for s, waits := range waits {
		r.Stages = append(r.Stages, latency(stageNames[s], waits))
	}
	return r
}

// publishes counts them. It returns when each stored submission was first tried, and each gang's last piece.
func (r *Report) publishes(h *history.History) (submissions map[uint64]time.Time, gangs map[string]time.Time) {
	submissions, gangs = map[uint64]time.Time{}, map[string]time.Time{}
	known, trying := map[string]bool{}, map[string]time.Time{}
	for _, s := range h.Submissions {
		if !known[s.Key] && s.Gang != nil && s.SentAt.After(gangs[s.Gang.Name]) {
			gangs[s.Gang.Name] = s.SentAt
		}
		known[s.Key] = true
		if trying[s.Key].IsZero() {
			trying[s.Key] = s.SentAt
		}
		if s.Seq == 0 {
			r.Uncertain++
			continue
		}
		r.Publishes++
		submissions[s.Seq] = trying[s.Key]
		delete(trying, s.Key)
	}
	return submissions, gangs
}

func resultOf(v *events.Verdict) string {
	switch {
	case v.Reason == events.ReasonStoreFull:
		return "full"
	case v.Duplicate:
		return "duplicate"
	}
	return string(v.Kind())
}

func outcomeOf(e events.Event) string {
	if e.Kind == events.Failed {
		return "failed/" + string(e.Gang.Reason)
	}
	return string(e.Kind)
}

func latency(name string, waits []time.Duration) Latency {
	if len(waits) == 0 {
		return Latency{Stage: name}
	}
	slices.Sort(waits)
	at := func(percent float64) float64 {
		return waits[int(math.Ceil(percent*float64(len(waits))/100))-1].Seconds()
	}
	return Latency{name, len(waits), at(50), at(90), at(99), at(100)}
}

// Print writes the report for people.
func (r Report) Print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	line("Gangs:\t%d ended in %.1fs: %.1f a second, and %.1f without the start and the drain", r.Gangs, r.Seconds, r.GangsPerSecond, r.SteadyGangsPerSecond)
	line("Publishes:\t%d stored, %d with no acknowledgement, %d refused by a full stream", r.Publishes, r.Uncertain, r.Refused)
	line("Verdicts:\t%s", counts(r.Verdicts))
	line("Outcomes:\t%s", counts(r.Outcomes))
	line("Left over:\t%d gangs, %d submissions with no verdict", r.Unfinished, r.Unanswered)
	line("\nPUBLISH TO\tCOUNT\tP50\tP90\tP99\tMAX")
	for _, l := range r.Stages {
		line("%s\t%d\t%.1fms\t%.1fms\t%.1fms\t%.1fms", l.Stage, l.Count, 1000*l.P50, 1000*l.P90, 1000*l.P99, 1000*l.Max)
	}
	_ = table.Flush()
}

func counts(of map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(of)) {
		parts = append(parts, fmt.Sprintf("%d %s", of[name], name))
	}
	return strings.Join(parts, ", ")
}
