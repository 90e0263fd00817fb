package predict

import (
	"maps"
	"slices"
	"time"
)

// Runs are one submitter's last run times, the oldest first. The JSON names are part of the stored format.
type Runs struct {
	Queue     string          `json:"queue"`
	Submitter string          `json:"submitter,omitempty"`
	Times     []time.Duration `json:"times"`
}

// Snapshot lists all that the history knows, beginning with the submitter that it would forget first.
func (h *History) Snapshot() []Runs {
	snapshot := make([]Runs, 0, len(h.runs))
	for _, who := range slices.SortedFunc(maps.Keys(h.runs), h.compareByLastRun) {
		times := h.runs[who].times
		oldestFirst := slices.DeleteFunc([]time.Duration{times[1], times[0]}, func(ran time.Duration) bool { return ran == 0 })
		snapshot = append(snapshot, Runs{Queue: who.queue, Submitter: who.name, Times: oldestFirst})
	}
	return snapshot
}

// Restore returns the history that a snapshot was taken of.
func Restore(snapshot []Runs) *History {
	h := NewHistory()
	for _, runs := range snapshot {
		for _, ran := range runs.Times {
			h.Add(Key{Queue: runs.Queue, Submitter: runs.Submitter}, ran)
		}
	}
	return h
}
