package simulate

import (
	"encoding/csv"
	"io"
	"strconv"
	"time"
)

// slowdownBound keeps very short jobs from ruling the mean slowdown.
const slowdownBound = 10 * time.Second

// Figures sum a replay up.
type Figures struct {
	Jobs               int     `json:"jobs"`
	Skipped            int     `json:"skipped"`
	MeanWaitSeconds    float64 `json:"meanWaitSeconds"`
	LongestWaitSeconds float64 `json:"longestWaitSeconds"`
	// MeanBoundedSlowdown is the mean of max(1, (wait + run) / max(run, 10 s)).
	MeanBoundedSlowdown float64 `json:"meanBoundedSlowdown"`
	// Utilisation is the fraction of the pool in use, from the first submission to the last end.
	Utilisation float64 `json:"utilisation"`
}

// Figures sums the replay up.
func (r Result) Figures() Figures {
	f := Figures{Jobs: len(r.Runs), Skipped: r.Empty + r.TooLarge}
	jobs := float64(len(r.Runs))
	first, last := r.span()
	for _, run := range r.Runs {
		f.MeanWaitSeconds += (run.Start - run.Submit).Seconds() / jobs
		f.LongestWaitSeconds = max(f.LongestWaitSeconds, (run.Start - run.Submit).Seconds())
		f.MeanBoundedSlowdown += max(1, float64(run.End-run.Submit)/float64(max(run.Run, slowdownBound))) / jobs
		f.Utilisation += r.fractionOfPool(run) * float64(run.Run) / float64(last-first)
	}
	return f
}

func (r Result) fractionOfPool(run Run) float64 {
	return float64(run.Size) / float64(r.Pool.Nodes*r.Pool.PerNode)
}

// span is from the first submission to the last end.
func (r Result) span() (first, last time.Duration) {
	for _, run := range r.Runs {
		last = max(last, run.End)
	}
	return r.Runs[0].Submit, last
}

// WriteSchedule writes a row for each job: its times in seconds, and how many nodes it used.
func (r Result) WriteSchedule(w io.Writer) error {
	rows := [][]string{{"job", "submit", "start", "end", "nodes"}}
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) }
	for _, run := range r.Runs {
		rows = append(rows, []string{run.Name, seconds(run.Submit), seconds(run.Start), seconds(run.End), strconv.Itoa(len(run.Slots))})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
