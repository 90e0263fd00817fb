package experiment

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/loadtest/testenv"
)

func TestASoakTellsALeakFromAWarmUp(t *testing.T) {
	var result soakResult
	for i := range sampleCount {
		result.addSample(time.Duration(i)*time.Second, []point{
			{"warms up", float64(10 * min(i, windowSize)), 0},
			{"spikes", float64(100 + 500*(i%windowSize/(windowSize-1))), 0},
			{"leaks", float64(100 + i), 0},
			{"is only shown", float64(i), notJudged},
		})
	}
	for _, s := range result.Series {
		assert.Equal(t, s.Name == "leaks", s.grew(), s.Name)
	}
}

func TestASoakMustHoldItsRate(t *testing.T) {
	result := soakResult{Rate: 20}
	result.Load.SteadyGangsPerSecond = 17.9
	require.ErrorContains(t, result.Err(), "under 90% of --rate 20")
	result.Load.SteadyGangsPerSecond = 18.1
	assert.NotContains(t, fmt.Sprint(result.Err()), "--rate")
}

func TestAMissingMetricIsAnError(t *testing.T) {
	assert.ErrorContains(t, checkRequiredMetrics(testenv.Metrics{{Metric: model.Metric{model.MetricNameLabel: memoryMetric}}}), "has no "+goroutinesMetric)
}

func TestWhatIsAFairDivision(t *testing.T) {
	for _, test := range []struct {
		usage serviceUsage
		fair  bool
	}{
		{serviceUsage{Messages: []float64{30, 40, 30}}, true},
		{serviceUsage{Messages: []float64{45, 45, 10}}, false},
		{serviceUsage{Messages: []float64{0, 0, 0}}, false},
		{serviceUsage{Owns: [][]string{{"a", "b"}, {"test"}, {"d"}}}, true},
		{serviceUsage{Owns: [][]string{{"a", "b", "test"}, {"d"}, {"e"}}}, false},
		{serviceUsage{Owns: [][]string{{}, {}, {}}}, false},
	} {
		parts, fair := test.usage.division()
		assert.Equal(t, test.fair, fair, parts)
	}
}
