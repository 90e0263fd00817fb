package predict_test

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/core/placement/predict"
)

func TestPredict(t *testing.T) {
	const s, m, h = time.Second, time.Minute, time.Hour
	for name, c := range map[string]struct {
		runs        []time.Duration
		limit, want time.Duration
	}{
		"the mean of two runs and the limit":    {[]time.Duration{2 * m, 4 * m}, 64 * m, 8 * m},
		"older runs are forgotten":              {[]time.Duration{9 * h, 2 * m, 4 * m}, 64 * m, 8 * m},
		"no history":                            {nil, 5 * h, 5 * h},
		"a missing run counts as the limit":     {[]time.Duration{m}, 8 * m, 4 * m},
		"a longer run counts as the limit":      {[]time.Duration{m, 9 * h}, 8 * m, 4 * m},
		"a crash counts as ten seconds":         {[]time.Duration{0, s}, 80 * s, 20 * s},
		"a limit below ten seconds":             {[]time.Duration{0, 0}, s, s},
		"no limit and no history":               {nil, 0, h},
		"with no limit, runs are not cut short": {[]time.Duration{8 * h, 8 * h}, 0, 4 * h},
	} {
		history := predict.NewHistory()
		for _, ran := range c.runs {
			history.Add(predict.Key{Queue: "q", Submitter: "ann"}, ran)
		}
		assert.Equal(t, c.want, history.Predict(predict.Key{Queue: "q", Submitter: "ann", TimeLimit: c.limit}), name)
	}
	assert.Positive(t, predict.NewHistory().Predict(predict.Key{TimeLimit: math.MaxInt64}))
}

func TestNobodySwaysAnothersPrediction(t *testing.T) {
	history := predict.NewHistory()
	history.Add(predict.Key{Queue: "q", Submitter: "ann"}, time.Minute)
	for _, other := range []predict.Key{{Queue: "q", Submitter: "bob"}, {Queue: "r", Submitter: "ann"}, {Queue: "q"}} {
		assert.Equal(t, time.Hour, history.Predict(other), other)
	}
}

func TestACloneGoesItsOwnWay(t *testing.T) {
	history := predict.NewHistory()
	clone := history.Clone()
	clone.Add(predict.Key{}, time.Minute)
	assert.Greater(t, clone.Revision(), history.Revision())
	assert.Equal(t, time.Hour, history.Predict(predict.Key{}))
}

func TestTheSubmitterSeenLongestAgoIsForgottenEvenAfterARestore(t *testing.T) {
	key := func(i int) predict.Key { return predict.Key{Submitter: strconv.Itoa(i)} }
	history := predict.NewHistory()
	for i := range predict.MaxSubmitters {
		history.Add(key(i), time.Minute)
	}
	history.Add(key(0), 2*time.Minute)

	restored := predict.Restore(history.Snapshot())
	assert.Equal(t, history.Snapshot(), restored.Snapshot())
	restored.Add(key(-1), time.Minute)
	assert.Len(t, restored.Snapshot(), predict.MaxSubmitters)
	assert.Equal(t, time.Hour, restored.Predict(key(1)))
	assert.Equal(t, history.Predict(key(0)), restored.Predict(key(0)))
}

func TestScore(t *testing.T) {
	base := predict.Score(time.Minute, time.Hour, 1)
	assert.Greater(t, predict.Score(time.Minute+time.Second, time.Hour, 1), base)
	assert.InEpsilon(t, base, predict.Score(16*time.Minute, 2*time.Hour, 1), 1e-12)
	assert.InEpsilon(t, base, predict.Score(16*time.Minute, time.Hour, 4), 1e-12)
	assert.Zero(t, predict.Score(-time.Second, 0, 0), "a clock that is behind gives no NaN")
}
