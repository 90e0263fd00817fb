package local

import (
	"encoding/json"
	"os"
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
)

const day = 24 * time.Hour

func TestAReadingThatMissesAChildMakesNoSpike(t *testing.T) {
	began := time.Now()
	m := newMeter(summary{}, began)
	// One core throughout. The third reading misses a child, and from the sixth on, a child's time is lost.
	for i, seconds := range []time.Duration{1, 2, 0, 4, 5, 1, 2, 3, 4} {
		m.addReading(began.Add(time.Duration(i+1)*time.Second), reading{found: true, cpu: seconds * time.Second})
	}
	// The kernel's exact total is a little ahead of its ticks.
	m.reapedCPU = 4010 * time.Millisecond
	m.finish(began.Add(9001*time.Millisecond), reading{})
	assert.Equal(t, advice.Measure{P95: 1, Peak: 1.009}, m.Spans[0].CPU.measure(0, 1000))
	assert.InDelta(t, 9.001, m.Spans[0].CPU.Seconds.Count(), 1e-6)
}

// usageFixture is a cluster's folder, with summaries but no members.
type usageFixture struct {
	*testing.T
	*Cluster
	now time.Time
}

func newUsageFixture(t *testing.T) usageFixture {
	c, err := Open(t.TempDir(), &config.Local{})
	require.NoError(t, err)
	return usageFixture{T: t, Cluster: c, now: time.Now().UTC().Truncate(time.Second)}
}

func (f usageFixture) attempt(queue string, submission uint64) cluster.Attempt {
	submittedAt := f.now.Add(time.Duration(submission) * time.Second)
	id := ids.Gang(ids.Submission(submittedAt, submission), 0)
	return cluster.Attempt{Ref: gang.Ref{Queue: queue, ID: id}, Number: 1}
}

// steadySummary is the summary of a member that used CPU at a constant rate. From and to say how long ago it ran.
func (f usageFixture) steadySummary(role string, requested, used int64, from, to time.Duration) summary {
	s := summary{Format: summaryFormat, subject: subject{Gang: "train", Role: role, CPU: requested}}
	s.record(f.now.Add(-from), f.now.Add(-to), used, advice.Mi, 0)
	return s
}

func (f usageFixture) save(a cluster.Attempt, rank int, s summary) {
	dir := f.dir.member(a, rank)
	require.NoError(f, os.MkdirAll(string(dir), dirMode))
	require.NoError(f, dir.saveSummary(s))
}

func (f usageFixture) usage(window time.Duration) map[string]advice.Usage {
	usage, err := f.Usage(f.Context(), f.now.Add(-window))
	require.NoError(f, err)
	return usage
}

const workers = `ml "train" "worker"`

func TestUsageIsMergedOverMembersAndReruns(t *testing.T) {
	f := newUsageFixture(t)
	first, rerun := f.attempt("ml", 1), f.attempt("ml", 2)
	f.save(first, 0, f.steadySummary("worker", 8000, 500, 50*time.Hour, 30*time.Hour))
	f.save(first, 1, f.steadySummary("worker", 8000, 700, 50*time.Hour, 30*time.Hour))
	f.save(rerun, 0, f.steadySummary("worker", 4000, 3000, time.Hour, 0))
	f.save(rerun, 1, f.steadySummary("driver", 1000, 10, time.Hour, 0))
	f.save(f.attempt("web", 3), 0, f.steadySummary("worker", 1000, 10, time.Hour, 0))

	usage := f.usage(14 * day)
	require.Len(t, usage, 3)
	u := usage[workers]
	assert.Equal(t, advice.Measure{Requested: 4, P95: 0.7, Peak: 3}, u.CPU)
	assert.Equal(t, []time.Duration{41 * time.Hour, 21 * time.Hour, 50 * time.Hour}, []time.Duration{u.Ran, u.Active, u.Last.Sub(u.First)})

	u = f.usage(31 * time.Hour)[workers]
	assert.Equal(t, advice.Measure{Requested: 4, P95: 3, Peak: 3}, u.CPU)
	assert.Equal(t, 3*time.Hour, u.Ran)
}

func TestALongLifeIsBoundedAndKeepsItsEndSharp(t *testing.T) {
	f := newUsageFixture(t)
	s := f.steadySummary("worker", 0, 9000, 30*day+time.Minute, 30*day)
	for ago := 30 * day; ago > 0; ago -= time.Minute {
		used := 100 + int64(ago/time.Minute)%100
		if ago > 3*time.Hour {
			used += 5000
		}
		s.record(f.now.Add(-ago), f.now.Add(time.Minute-ago), used, advice.Mi, 0)
	}
	assert.Len(t, s.Spans, maxSpans)
	f.save(f.attempt("ml", 1), 0, s)

	assert.InEpsilon(t, 5.194, f.usage(31 * day)[workers].CPU.P95, 0.01)
	assert.InEpsilon(t, 9, f.usage(31 * day)[workers].CPU.Peak, 1e-9)
	assert.Less(t, f.usage(time.Hour)[workers].CPU.Peak, 0.2)
}

func TestDamagedSummariesAreLeftOut(t *testing.T) {
	f := newUsageFixture(t)
	a := f.attempt("ml", 1)
	good := f.steadySummary("worker", 1000, 500, time.Hour, 0)
	f.save(a, 0, good)
	want := f.usage(day)
	require.Len(t, want, 1)

	data, err := json.Marshal(good)
	require.NoError(t, err)
	text := string(data)
	path := func(name string) string { return f.dir.path("usage", a.String()+"@"+name) }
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
	require.NoError(t, os.WriteFile(f.dir.path("usage", "stray"), data, fileMode))
	assert.Equal(t, want, f.usage(day))
}

func TestSummariesOutlastFoldersButNotAMonth(t *testing.T) {
	f := newUsageFixture(t)
	a := f.attempt("ml", 1)
	for rank, age := range []time.Duration{20 * day, 31 * day} {
		f.save(a, rank, f.steadySummary("worker", 0, 1, age+time.Hour, age))
		require.NoError(t, os.Chtimes(f.dir.member(a, rank).usagePath(), f.now, f.now.Add(-age)))
	}
	require.NoError(t, f.CleanUp(t.Context(), nil))
	assert.Equal(t, time.Hour, f.usage(90 * day)[workers].Ran)
}

// Summaries outlive an upgrade, so the meaning of their buckets must stay the same even if package advice changes its own.
func TestAStoredSummaryKeepsItsMeaning(t *testing.T) {
	f := newUsageFixture(t)
	stored := `{"format":1,"gang":"train","role":"worker","cpu":2000,"memory":4096,"spans":[{"from":"` +
		f.now.Add(-time.Minute).Format(time.RFC3339) + `","to":"` + f.now.Format(time.RFC3339) +
		`","cpu":{"seconds":{"621":60},"peak":900},"memory":{"seconds":{"691":60},"peak":2000}}]}`
	require.NoError(t, os.WriteFile(f.dir.path("usage", f.attempt("ml", 1).String()+"@0"), []byte(stored), fileMode))
	u := f.usage(day)[workers]
	assert.Equal(t, advice.Measure{Requested: 2, P95: 0.5, Peak: 0.9}, u.CPU)
	assert.Equal(t, advice.Measure{Requested: 4096, P95: 1000, Peak: 2000}, u.Memory)
}
