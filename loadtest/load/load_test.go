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

func draw(t *testing.T, settings string, seed uint64) (plans []plan) {
	c, err := config.Parse("config", []byte(settings))
	require.NoError(t, err)
	setup, err := setupOf(c)
	require.NoError(t, err)
	m, err := newMix(c, setup, Options{Seed: seed, Longest: DefaultLongest, Drain: DefaultDrain, Ledger: "ledger"})
	require.NoError(t, err)
	m.prefix = "load"
	for range 300 {
		plans = append(plans, m.next())
	}
	return plans
}

func TestSeedFixesTheMix(t *testing.T) {
	first := draw(t, Config, 1)
	assert.Equal(t, first, draw(t, Config, 1))
	assert.NotEqual(t, first, draw(t, Config, 2))
}

func TestMixKeepsToWhatAQueueMayUse(t *testing.T) {
	for _, p := range draw(t, strings.Replace(Config, "{name: batch}", "{name: batch, pools: [wide], priorityClasses: [low]}", 1), 1) {
		if f := p.files[0]; f.Queue == "batch" && f.Gang != nil {
			assert.Equal(t, [2]string{"wide", "low"}, [2]string{f.Gang.Pool, f.Gang.Class})
		}
	}
}

func TestRunRefusesBadOptions(t *testing.T) {
	for want, o := range map[string]Options{
		"would never stop":   {Config: []byte(Config)},
		"cannot be negative": {Config: []byte(Config), Gangs: 1, Rate: -1},
		"config:1":           {Config: []byte("colour: red"), Gangs: 1},
		"simulated clusters": {Gangs: 1},
	} {
		_, err := Run(t.Context(), nil, o)
		assert.ErrorContains(t, err, want)
	}
}

func TestSubmitTriesUntilAVerdictStands(t *testing.T) {
	ctx := t.Context()
	js, err := jetstream.New(testkit.Connect(t, testkit.Server(t, t.TempDir(), -1).ClientURL()))
	require.NoError(t, err)
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: events.Stream})
	require.NoError(t, err)
	r := &run{js: js, tracker: newTracker()}
	r.recorder, err = history.Record(ctx, js, history.Setup{}, "", r.tracker.see)
	require.NoError(t, err)
	r.tracker.see(events.Event{Verdict: &events.Verdict{StreamSeq: 1, Reason: events.ReasonStoreFull, Errors: []events.Fault{{}}}})
	r.tracker.see(events.Event{Verdict: &events.Verdict{StreamSeq: 2}})
	verdict := make(chan *events.Verdict)
	go func() {
		verdict <- r.submit(ctx, file{Submission: history.Submission{Queue: "q"}, body: []byte("file")})
	}()

	// There is no stream, then a full one, and then one with room.
	submissions := jetstream.StreamConfig{Name: "SUBMISSIONS", Subjects: []string{events.SubmitSubject("q")}, Discard: jetstream.DiscardNew}
	var tries int64
	for _, submissions.MaxBytes = range []int64{1, 1 << 20} {
		testkit.Until(t, "a try has failed", func() bool { return r.retries.Load() > tries })
		_, err = js.CreateOrUpdateStream(ctx, submissions)
		require.NoError(t, err)
		tries = r.retries.Load() + 1 // one may be under way
	}
	assert.EqualValues(t, 2, testkit.Receive(t, verdict).StreamSeq)
	h, err := r.recorder.Finish(ctx)
	require.NoError(t, err)
	report := Measure(h)
	assert.Positive(t, report.Uncertain)
	assert.Positive(t, report.Refused)
	assert.Equal(t, 2, report.Publishes)
}

func TestMeasure(t *testing.T) {
	h := &history.History{Began: time.Unix(1000, 0)}
	at := func(seconds int) time.Time { return h.Began.Add(time.Duration(seconds) * time.Second) }
	for i := 1; i <= 101; i++ {
		name := strings.Repeat("g", i)
		s := history.Submission{Key: name, Gang: &history.Gang{Name: name}, SentAt: at(0)}
		retry := s
		retry.SentAt, retry.Seq = at(1), uint64(i)
		h.Submissions = append(h.Submissions, s, retry)
		story := []events.Kind{events.Queued, events.Requeued, events.Queued, events.Succeeded, events.Succeeded}
		if i == 101 {
			story = story[:1]
		} else {
			h.Events = append(h.Events, history.Event{StoredAt: at(2), Event: events.Event{Verdict: &events.Verdict{StreamSeq: retry.Seq}}})
		}
		for _, kind := range story {
			h.Events = append(h.Events, history.Event{StoredAt: at(2 * i), Event: events.Event{Kind: kind, Subject: name, Gang: &events.Gang{Name: name}}})
		}
	}
	assert.Equal(t, Report{
		Gangs: 100, Seconds: 200, GangsPerSecond: 0.5, SteadyGangsPerSecond: 0.5, Unfinished: 1, Unanswered: 1, Publishes: 101, Uncertain: 101,
		Verdicts: map[string]int{"accepted": 100}, Outcomes: map[string]int{"succeeded": 100},
		Stages: []Latency{
			{"verdict", 100, 2, 2, 2, 2}, {"queued", 101, 102, 182, 200, 202},
			{Stage: "placed"}, {Stage: "bound"}, {Stage: "running"}, {"final", 100, 100, 180, 198, 200},
		},
	}, Measure(h))
}
