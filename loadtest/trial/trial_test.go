package trial

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/loadtest/rig"
)

func TestASoakTellsALeakFromAWarmUp(t *testing.T) {
	var o soakOutcome
	for i := range samples {
		o.add(time.Duration(i)*time.Second, []point{
			{"warms up", float64(10 * min(i, window)), 0},
			{"spikes", float64(100 + 500*(i%window/(window-1))), 0},
			{"leaks", float64(100 + i), 0},
			{"is only shown", float64(i), shownOnly},
		})
	}
	for _, s := range o.Series {
		assert.Equal(t, s.Name == "leaks", s.grew(), s.Name)
	}
}

func TestASoakMustHoldItsRate(t *testing.T) {
	o := soakOutcome{Rate: 20}
	o.Load.SteadyGangsPerSecond = 17.9
	require.ErrorContains(t, o.Err(), "under 90% of --rate 20")
	o.Load.SteadyGangsPerSecond = 18.1
	assert.NotContains(t, fmt.Sprint(o.Err()), "--rate")
}

func TestAMissingMetricIsAnError(t *testing.T) {
	assert.ErrorContains(t, complete(rig.Metrics{{Metric: model.Metric{model.MetricNameLabel: memoryMetric}}}), "has no "+goroutinesMetric)
}

func TestWhatIsAFairDivision(t *testing.T) {
	for _, c := range []struct {
		usage serviceUsage
		fair  bool
	}{
		{serviceUsage{Messages: []float64{30, 40, 30}}, true},
		{serviceUsage{Messages: []float64{45, 45, 10}}, false},
		{serviceUsage{Messages: []float64{0, 0, 0}}, false},
		{serviceUsage{Owns: [][]string{{"a", "b"}, {"c"}, {"d"}}}, true},
		{serviceUsage{Owns: [][]string{{"a", "b", "c"}, {"d"}, {"e"}}}, false},
		{serviceUsage{Owns: [][]string{{}, {}, {}}}, false},
	} {
		parts, fair := c.usage.division()
		assert.Equal(t, c.fair, fair, parts)
	}
}
