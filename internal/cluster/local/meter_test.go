package local

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

const day = 24 * time.Hour

func TestAReadingThatMissesAChildMakesNoSpike(t *testing.T) {
	began := time.Now()
	m := newMeter(summary{}, began)
	// One core throughout. The third reading misses a child, and from the sixth on, one is gone for good.
	for i, seconds := range []time.Duration{1, 2, 0, 4, 5, 1, 2, 3, 4} {
		m.take(began.Add(time.Duration(i+1)*time.Second), reading{found: true, cpu: seconds * time.Second})
	}
	// The kernel's exact total is a little ahead of its ticks.
	m.reaped = 4010 * time.Millisecond
	m.end(began.Add(9001*time.Millisecond), reading{})
	assert.Equal(t, advice.Measure{P95: 1, Peak: 1.009}, m.Spans[0].CPU.measure(0, 1000))
	assert.InDelta(t, 9.001, m.Spans[0].CPU.Seconds.Count(), 1e-6)
}

// ledger is a cluster's folder, with summaries but no members.
type ledger struct {
	*testing.T
	*Cluster
	now time.Time
}

func newLedger(t *testing.T) ledger {
	c, err := Open(t.TempDir(), &config.Local{})
	require.NoError(t, err)
	return ledger{t, c, time.Now().UTC().Truncate(time.Second)}
}

func (l ledger) attempt(queue string, submission uint64) cluster.Attempt {
	return cluster.Attempt{Ref: gang.Ref{Queue: queue, ID: ids.Gang(ids.Submission(l.now.Add(time.Duration(submission)*time.Second), submission), 0)}, Number: 1}
}

// steady is a member that used so much CPU from one time ago until another.
func (l ledger) steady(role string, requested, used int64, from, to time.Duration) summary {
	s := summary{Format: bus.Format, subject: subject{Gang: "train", Role: role, CPU: requested}}
	s.record(l.now.Add(-from), l.now.Add(-to), used, advice.Mi, 0)
	return s
}

func (l ledger) save(a cluster.Attempt, rank int, s summary) {
	f := l.home.member(a, rank)
	require.NoError(l, os.MkdirAll(string(f), dirMode))
	require.NoError(l, f.save(s))
}

func (l ledger) usage(window time.Duration) map[string]advice.Usage {
	usage, err := l.Usage(l.Context(), l.now.Add(-window))
	require.NoError(l, err)
	return usage
}

const workers = `ml "train" "worker"`

func TestUsageIsMergedOverMembersAndReruns(t *testing.T) {
	l := newLedger(t)
	first, rerun := l.attempt("ml", 1), l.attempt("ml", 2)
	l.save(first, 0, l.steady("worker", 8000, 500, 50*time.Hour, 30*time.Hour))
	l.save(first, 1, l.steady("worker", 8000, 700, 50*time.Hour, 30*time.Hour))
	l.save(rerun, 0, l.steady("worker", 4000, 3000, time.Hour, 0))
	l.save(rerun, 1, l.steady("driver", 1000, 10, time.Hour, 0))
	l.save(l.attempt("web", 3), 0, l.steady("worker", 1000, 10, time.Hour, 0))

	usage := l.usage(14 * day)
	require.Len(t, usage, 3)
	u := usage[workers]
	assert.Equal(t, advice.Measure{Requested: 4, P95: 0.7, Peak: 3}, u.CPU)
	assert.Equal(t, []time.Duration{41 * time.Hour, 21 * time.Hour, 50 * time.Hour}, []time.Duration{u.Ran, u.Active, u.Last.Sub(u.First)})

	u = l.usage(31 * time.Hour)[workers]
	assert.Equal(t, advice.Measure{Requested: 4, P95: 3, Peak: 3}, u.CPU)
	assert.Equal(t, 3*time.Hour, u.Ran)
}

func TestALongLifeIsBoundedAndKeepsItsEndSharp(t *testing.T) {
	l := newLedger(t)
	s := l.steady("worker", 0, 9000, 30*day+time.Minute, 30*day)
	for ago := 30 * day; ago > 0; ago -= time.Minute {
		used := 100 + int64(ago/time.Minute)%100
		if ago > 3*time.Hour {
			used += 5000
		}
		s.record(l.now.Add(-ago), l.now.Add(time.Minute-ago), used, advice.Mi, 0)
	}
	assert.Len(t, s.Spans, maxSpans)
	l.save(l.attempt("ml", 1), 0, s)

	assert.InEpsilon(t, 5.194, l.usage(31 * day)[workers].CPU.P95, 0.01)
	assert.InEpsilon(t, 9, l.usage(31 * day)[workers].CPU.Peak, 1e-9)
	assert.Less(t, l.usage(time.Hour)[workers].CPU.Peak, 0.2)
}

func TestDamagedSummariesAreLeftOut(t *testing.T) {
	l := newLedger(t)
	a, good := l.attempt("ml", 1), l.steady("worker", 1000, 500, time.Hour, 0)
	l.save(a, 0, good)
	want := l.usage(day)
	require.Len(t, want, 1)

	data, err := json.Marshal(good)
	require.NoError(t, err)
	text := string(data)
	path := func(name string) string { return l.home.path("usage", a.String()+"@"+name) }
	for name, damaged := range map[string]string{
		"empty": "", "null": "null", "cut": text[:len(text)/2],
		"huge":      strings.Repeat(" ", maxSummaryBytes) + text,
		"newer":     strings.Replace(text, `"format":1`, `"format":2`, 1),
		"long name": strings.Replace(text, "train", strings.Repeat("x", maxNameBytes), 1),
		"negative":  strings.Replace(text, ":3600", ":-3600", 1),
		"endless":   strings.Replace(text, ":3600", ":1e308", 1),
		"bucket":    strings.Replace(text, `"seconds":{"`, `"seconds":{"99`, 1),
		"future":    strings.Replace(text, `"to":"2`, `"to":"9`, 1),
		"ancient":   strings.Replace(text, `"from":"2`, `"from":"1`, 1),
	} {
		require.NotEqual(t, text, damaged, name)
		require.NoError(t, os.WriteFile(path(name), []byte(damaged), fileMode))
	}
	require.NoError(t, syscall.Mkfifo(path("pipe"), fileMode))
	require.NoError(t, os.Mkdir(path("folder"), dirMode))
	require.NoError(t, os.Symlink(path("0"), path("link")))
	require.NoError(t, os.WriteFile(l.home.path("usage", "stray"), data, fileMode))
	assert.Equal(t, want, l.usage(day))
}

func TestSummariesOutlastFoldersButNotAMonth(t *testing.T) {
	l := newLedger(t)
	a := l.attempt("ml", 1)
	for rank, age := range []time.Duration{20 * day, 31 * day} {
		l.save(a, rank, l.steady("worker", 0, 1, age+time.Hour, age))
		require.NoError(t, os.Chtimes(l.home.path("usage", a.String()+"@"+filepath.Base(string(l.home.member(a, rank)))), l.now, l.now.Add(-age)))
	}
	require.NoError(t, l.CleanUp(t.Context(), nil))
	assert.Equal(t, time.Hour, l.usage(90 * day)[workers].Ran)
}

// Summaries outlive an upgrade, so their buckets may not follow a change of advice's.
func TestAStoredSummaryKeepsItsMeaning(t *testing.T) {
	l := newLedger(t)
	stored := `{"format":1,"gang":"train","role":"worker","cpu":2000,"memory":4096,"spans":[{"from":"` +
		l.now.Add(-time.Minute).Format(time.RFC3339) + `","to":"` + l.now.Format(time.RFC3339) +
		`","cpu":{"seconds":{"621":60},"peak":900},"memory":{"seconds":{"691":60},"peak":2000}}]}`
	require.NoError(t, os.WriteFile(l.home.path("usage", l.attempt("ml", 1).String()+"@0"), []byte(stored), fileMode))
	u := l.usage(day)[workers]
	assert.Equal(t, advice.Measure{Requested: 2, P95: 0.5, Peak: 0.9}, u.CPU)
	assert.Equal(t, advice.Measure{Requested: 4096, P95: 1000, Peak: 2000}, u.Memory)
}
