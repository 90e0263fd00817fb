package simulate_test

import (
	"cmp"
	"encoding/xml"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/cli/simulate"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// replay also checks the schedule, by adding up what is on each node at each moment.
func replay(t *testing.T, jobs []simulate.Job, pool simulate.Pool) simulate.Result {
	result, err := simulate.Replay(jobs, pool, func(int, int) {})
	require.NoError(t, err)
	type change struct {
		at   time.Duration
		sign int
		run  *simulate.Run
	}
	var changes []change
	for i := range result.Runs {
		run := &result.Runs[i]
		if run.Start < run.Submit || run.End != run.Start+run.Run || len(run.Slots) != (run.Size+pool.PerNode-1)/pool.PerNode {
			t.Fatalf("job %s was not run as it asked: %+v", run.Name, run)
		}
		changes = append(changes, change{run.Start, 1, run}, change{run.End, -1, run})
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.sign, b.sign)) })
	used := map[string]int{}
	for _, c := range changes {
		for rank, slot := range c.run.Slots {
			used[slot.Node] += c.sign * min(pool.PerNode, c.run.Size-rank*pool.PerNode)
			if used[slot.Node] > pool.PerNode {
				t.Fatalf("node %s is double booked at %s", slot.Node, c.at)
			}
		}
	}
	require.LessOrEqual(t, len(used), pool.Nodes)
	return result
}

func trace(t *testing.T, name string) (jobs []simulate.Job) {
	t.Parallel()
	f, err := os.Open(testkit.SharedData(t, "traces/"+name))
	require.NoError(t, err)
	if strings.HasSuffix(name, ".csv") {
		jobs, err = simulate.ReadCSV(f, time.Minute)
	} else {
		jobs, err = simulate.ReadSWF(f)
	}
	require.NoError(t, err)
	require.NoError(t, f.Close())
	return jobs
}

func TestKTHMatchesThePublishedFigures(t *testing.T) {
	jobs := trace(t, "swf/KTH-SP2.swf")
	figures := replay(t, jobs, simulate.Pool{Nodes: 100, PerNode: 1}).Figures()
	assert.Equal(t, 28_481, figures.Jobs)
	assert.LessOrEqual(t, figures.MeanBoundedSlowdown, 70.0)
	assert.InDelta(t, 69.39, figures.MeanBoundedSlowdown, 0.005)
	assert.InEpsilon(t, 92.58, replay(t, jobs, simulate.Pool{Nodes: 100, PerNode: 1, BackfillInOrder: true}).Figures().MeanBoundedSlowdown, 0.01)
}

func TestTheResponsiveOrderMeetsItsTargetsOnKTH(t *testing.T) {
	figures := replay(t, trace(t, "swf/KTH-SP2.swf"), simulate.Pool{Nodes: 100, PerNode: 1, Responsive: true}).Figures()
	assert.LessOrEqual(t, figures.MeanBoundedSlowdown, 48.5)
	assert.LessOrEqual(t, figures.LongestWaitSeconds, (95 * time.Hour).Seconds())
}

func TestTheResponsiveOrderLearnsFromEachUsersRuns(t *testing.T) {
	jobs, err := simulate.ReadCSV(strings.NewReader(`job,user,submit,duration,gpus,time_limit
a1,ann,0,1000,1,1000
b1,bob,0,20,1,1000
a2,ann,1,900,1,1000
b2,bob,2,20,1,1000
`), time.Second)
	require.NoError(t, err)
	var schedule strings.Builder
	require.NoError(t, replay(t, jobs, simulate.Pool{Nodes: 1, PerNode: 1, Responsive: true}).WriteSchedule(&schedule))
	assert.Equal(t, "job,submit,start,end,nodes\na1,0,0,1000,1\nb1,0,1000,1020,1\na2,1,1040,1940,1\nb2,2,1020,1040,1\n", schedule.String())
}

func TestTheUserIsFieldTwelve(t *testing.T) {
	jobs, err := simulate.ReadSWF(strings.NewReader("1 0 -1 9 1 -1 -1 1 9 -1 1 42 7\n2 0 -1 9 1 -1 -1 1 9 -1 1 -1 7\n3 0 -1 9 1 -1 -1 1 9\n"))
	require.NoError(t, err)
	assert.Equal(t, []string{"42", "", ""}, []string{jobs[0].User, jobs[1].User, jobs[2].User})
}

func TestAtlasReplaysToTheEnd(t *testing.T) {
	result := replay(t, trace(t, "swf/LLNL-Atlas-2006-2.1-cln.swf"), simulate.Pool{Nodes: 1152, PerNode: 8})
	assert.Len(t, result.Runs, 36_600)
	assert.Equal(t, 3351, result.Cut)
}

func TestPhillyReplaysToTheEnd(t *testing.T) {
	result := replay(t, trace(t, "philly/trace_job_Philly_SLO.csv"), simulate.Pool{Nodes: 120, PerNode: 8})
	assert.Len(t, result.Runs, 30_940-205)
}

func TestTheEngineSeesTheLimitAndNotTheRunTime(t *testing.T) {
	jobs, err := simulate.ReadSWF(strings.NewReader("; a comment\r\n" +
		"1 0 -1 100 1 -1 -1 -1 100\r\n" +
		"2 1 -1  50 2 -1 -1  2  40\r\n" +
		"3 2 -1   5 1 -1 -1  1 500\r\n" + // it would end in time, but does not say so
		"4 3 -1  20 1 -1 -1  1  20\r\n" +
		"5 4 -1  -1 1 -1 -1  1  20\r\n" +
		"6 5 -1  20 3 -1 -1  3  20\r\n"))
	require.NoError(t, err)
	result := replay(t, jobs, simulate.Pool{Nodes: 2, PerNode: 1})
	var schedule, chart strings.Builder
	require.NoError(t, result.WriteSchedule(&schedule))
	assert.Equal(t, "job,submit,start,end,nodes\n1,0,0,100,1\n2,1,100,140,2\n3,2,140,145,1\n4,3,3,23,1\n", schedule.String())

	figures := result.Figures()
	assert.Equal(t, 2, figures.Skipped)
	assert.InDelta(t, (99+138)/4.0, figures.MeanWaitSeconds, 1e-9)
	assert.InDelta(t, 138, figures.LongestWaitSeconds, 1e-9)
	assert.InDelta(t, (1+139/40.0+143/10.0+1)/4, figures.MeanBoundedSlowdown, 1e-9)
	assert.InDelta(t, (100+80+5+20)/290.0, figures.Utilisation, 1e-9)

	require.NoError(t, result.WriteChart(&chart, "<script>&"))
	var svg struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(chart.String()), &svg))
	assert.Equal(t, "<script>&", svg.Texts[0])
}

func TestCSV(t *testing.T) {
	jobs, err := simulate.ReadCSV(strings.NewReader("\ufeffGPUs, Duration,Submit Time,time_limit\r\n# note\r\n12,1.5,2,\r\n,,,\r\n"), time.Minute)
	require.NoError(t, err)
	assert.Equal(t, []simulate.Job{{Name: "1", Submit: 2 * time.Minute, Run: 90 * time.Second, Size: 12}}, jobs)

	for content, message := range map[string]string{
		"":                                    "the file is empty",
		"submit;duration;gpus\n":              "line 1: the header has no column named submit",
		"submit,duration,gpus\n1,2\n":         "line 2: wrong number of fields",
		"submit,duration,gpus\n1,1:30,1\n":    `line 2: duration is "1:30"`,
		"submit,duration,gpus\n\n1,1,0.5\n":   "line 3: gpus is 0.5",
		"submit,duration,gpus\n1e300,NaN,1\n": `submit is "1e300"`,
	} {
		_, err := simulate.ReadCSV(strings.NewReader(content), time.Second)
		assert.ErrorContains(t, err, message)
	}
}
