package predict

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

// MaxSubmitters is how many submitters a history keeps. It forgets the one whose last gang ended longest ago.
const MaxSubmitters = 2000

const (
	// shortestRun keeps one crash at start from pulling a geometric mean to nothing.
	shortestRun = 10 * time.Second
	// assumedLimit takes the place of the time limit of a gang that has none.
	assumedLimit = time.Hour
)

// Key is what is known of a gang before it runs.
type Key struct {
	// The gangs of a queue that name no submitter count as those of one.
	Queue, Submitter string
	// TimeLimit is 0 if there is none.
	TimeLimit time.Duration
}

// submitter has the queue too, because anybody can claim a name, and a tenant must not sway another's predictions.
type submitter struct{ queue, name string }

type lastRuns struct {
	// times has the latest first, and 0 where there has been no run.
	times [2]time.Duration
	// revision is that of the history when the latest was added.
	revision int
}

// History has the last two run times of each submitter. It is not safe for concurrent use.
type History struct {
	runs     map[submitter]lastRuns
	revision int
}

// NewHistory returns an empty history.
func NewHistory() *History { return &History{runs: map[submitter]lastRuns{}} }

// Add notes how long a gang ran. Gangs must be added in the order in which they ended.
func (h *History) Add(key Key, ran time.Duration) {
	who := submitter{key.Queue, key.Submitter}
	h.revision++
	h.runs[who] = lastRuns{times: [2]time.Duration{max(ran, shortestRun), h.runs[who].times[0]}, revision: h.revision}
	if len(h.runs) > MaxSubmitters {
		delete(h.runs, slices.MinFunc(slices.Collect(maps.Keys(h.runs)), h.compareByLastRun))
	}
}

func (h *History) compareByLastRun(a, b submitter) int {
	return cmp.Compare(h.runs[a].revision, h.runs[b].revision)
}

// Predict returns the geometric mean of the gang's time limit and its submitter's last two run times.
// A run that is missing, or longer than the limit, counts as the limit. So with no history, it is the limit.
func (h *History) Predict(key Key) time.Duration {
	limit := cmp.Or(key.TimeLimit, assumedLimit)
	product := limit.Seconds()
	for _, ran := range h.runs[submitter{key.Queue, key.Submitter}].times {
		if ran == 0 || (key.TimeLimit > 0 && ran > limit) {
			ran = limit
		}
		product *= ran.Seconds()
	}
	const longestMilliseconds = math.MaxInt64 / int64(time.Millisecond) // rounding a limit up could overflow
	return time.Duration(min(int64(math.Round(1000*math.Cbrt(product))), longestMilliseconds)) * time.Millisecond
}

// Revision rises whenever a prediction may have changed.
func (h *History) Revision() int { return h.revision }

// Clone returns a copy that shares nothing with h.
func (h *History) Clone() *History {
	return &History{runs: maps.Clone(h.runs), revision: h.revision}
}
