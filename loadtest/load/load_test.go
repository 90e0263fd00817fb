package load

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/loadtest/history"
)

func drawPlans(t *testing.T, configText string, seed uint64) (plans []userPlan) {
	settings, err := config.Parse("config", []byte(configText))
	require.NoError(t, err)
	setup, err := setupOf(settings, Options{})
	require.NoError(t, err)
	mix, err := newMix(settings, setup, Options{Seed: seed, Longest: DefaultLongest, Drain: DefaultDrain, Ledger: "ledger"})
	require.NoError(t, err)
	mix.prefix = "load"
	for range 300 {
		plans = append(plans, mix.next())
	}
	return plans
}

func TestSeedFixesTheMix(t *testing.T) {
	first := drawPlans(t, Config, 1)
	assert.Equal(t, first, drawPlans(t, Config, 1))
	assert.NotEqual(t, first, drawPlans(t, Config, 2))
}

func TestMixKeepsToWhatAQueueMayUse(t *testing.T) {
	for _, plan := range drawPlans(t, strings.Replace(Config, "{name: batch}", "{name: batch, pools: [wide], priorityClasses: [low]}", 1), 1) {
		if submission := plan.files[0].submission; submission.Queue == "batch" && submission.Gang != nil {
			assert.Equal(t, [2]string{"wide", "low"}, [2]string{submission.Gang.Pool, submission.Gang.Class})
		}
	}
}

func TestRunRefusesBadOptions(t *testing.T) {
	for want, options := range map[string]Options{
		"would never stop":   {Config: []byte(Config)},
		"cannot be negative": {Config: []byte(Config), Gangs: 1, Rate: -1},
		"config:1":           {Config: []byte("colour: red"), Gangs: 1},
		"simulated clusters": {Gangs: 1},
	} {
		_, err := Run(t.Context(), nil, options)
		assert.ErrorContains(t, err, want)
	}
}

func TestSubmitTriesUntilAVerdictStands(t *testing.T) {
	ctx := t.Context()
	js, err := jetstream.New(testkit.Connect(t, testkit.Server(t, t.TempDir(), -1).ClientURL()))
	require.NoError(t, err)
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: events.Stream})
	require.NoError(t, err)
	generator := &generator{js: js, tracker: newTracker()}
	generator.recorder, err = history.Record(ctx, js, history.Setup{}, "", generator.tracker.observe)
	require.NoError(t, err)
	generator.tracker.observe(events.Event{Verdict: &events.Verdict{StreamSeq: 1, Reason: events.ReasonStoreFull, Errors: []events.Fault{{}}}})
	generator.tracker.observe(events.Event{Verdict: &events.Verdict{StreamSeq: 2}})
	verdict := make(chan *events.Verdict)
	go func() {
		verdict <- generator.submit(ctx, jobFile{submission: history.Submission{Queue: "q"}, body: []byte("file")})
	}()

	// At first there is no stream for submissions. Then it is full, and then it has space.
	submissions := jetstream.StreamConfig{Name: "SUBMISSIONS", Subjects: []string{events.SubmitSubject("q")}, Discard: jetstream.DiscardNew}
	var tries int64
	for _, maxBytes := range []int64{1, 1 << 20} {
		submissions.MaxBytes = maxBytes
		testkit.Until(t, "a try has failed", func() bool { return generator.retries.Load() > tries })
		_, err = js.CreateOrUpdateStream(ctx, submissions)
		require.NoError(t, err)
		tries = generator.retries.Load() + 1 // A try from before the change may still be under way.
	}
	assert.EqualValues(t, 2, testkit.Receive(t, verdict).StreamSeq)
	recorded, err := generator.recorder.Finish(ctx)
	require.NoError(t, err)
	report := Measure(recorded)
	assert.Positive(t, report.Uncertain)
	assert.Positive(t, report.Refused)
	assert.Equal(t, 2, report.Publishes)
}

func TestMeasure(t *testing.T) {
	recorded := &history.History{Began: time.Unix(1000, 0)}
	at := func(seconds int) time.Time { return recorded.Began.Add(time.Duration(seconds) * time.Second) }
	for i := 1; i <= 101; i++ {
		name := strings.Repeat("g", i)
		firstTry := history.Submission{Key: name, Gang: &history.Gang{Name: name}, SentAt: at(0)}
		retry := firstTry
		retry.SentAt = at(1)
		retry.Seq = uint64(i)
		recorded.Submissions = append(recorded.Submissions, firstTry, retry)
		kinds := []events.Kind{events.Queued, events.Requeued, events.Queued, events.Succeeded, events.Succeeded}
		if i == 101 {
			kinds = kinds[:1]
		} else {
			recorded.Events = append(recorded.Events, history.Event{StoredAt: at(2), Event: events.Event{Verdict: &events.Verdict{StreamSeq: retry.Seq}}})
		}
		for _, kind := range kinds {
			recorded.Events = append(recorded.Events, history.Event{StoredAt: at(2 * i), Event: events.Event{Kind: kind, Subject: name, Gang: &events.Gang{Name: name}}})
		}
	}
	assert.Equal(t, Report{
		Gangs:                100,
		Seconds:              200,
		GangsPerSecond:       0.5,
		SteadyGangsPerSecond: 0.5,
		Unfinished:           1,
		Unanswered:           1,
		Publishes:            101,
		Uncertain:            101,
		Verdicts:             map[string]int{"accepted": 100},
		Outcomes:             map[string]int{"succeeded": 100},
		Stages: []Latency{
			{"verdict", 100, 2, 2, 2, 2}, {"queued", 101, 102, 182, 200, 202},
			{Stage: "placed"}, {Stage: "bound"}, {Stage: "running"}, {"final", 100, 100, 180, 198, 200},
		},
	}, Measure(recorded))
}
