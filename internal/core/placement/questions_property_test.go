package placement_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

// answers is all that an engine can be asked.
type answers struct {
	status model.PoolStatus
	waits  map[string]gang.Wait
}

// askEverything leaves the estimates out unless told otherwise, since they are slow.
func (w *world) askEverything(e *placement.Engine, withEstimates bool) answers {
	explain := e.ExplainWithoutEstimate
	if withEstimates {
		explain = e.Explain
	}
	all := answers{status: e.Status(w.now), waits: map[string]gang.Wait{}}
	for _, r := range w.live {
		if wait, waits := explain(r.ID, w.now); waits {
			all.waits[r.Name] = wait
		}
	}
	return all
}

// An engine that is asked everything at every step makes the same decisions as a twin that is never asked.
// When the run ends, after a random number of steps, the two give the same answers.
func TestQuestionsChangeNothing(t *testing.T) {
	var seed uint64
	t.Cleanup(func() { t.Logf("the last seed was %d", seed) })
	for seed = range uint64(*seeds) {
		w := newWorld(t, seed, map[string]int{})
		w.kubernetes = seed%2 == 1
		w.twin = w.newEngine(nil)
		for step := range 20 + w.random.IntN(120) {
			w.disturb()
			w.askEverything(w.engine, step%20 == 0)
			if !w.oneIn(3) {
				w.decide()
				w.askEverything(w.engine, step%20 == 10)
			}
		}
		require.Equal(t, w.askEverything(w.twin, true), w.askEverything(w.engine, true))
	}
}
