package check

import (
	"go/build"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/cluster/local"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/load"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == local.ShimCommand {
		if err := local.Shim(os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

func TestSharesNoLogicWithTheServices(t *testing.T) {
	for dirs := []string{"loadtest/check"}; len(dirs) > 0; dirs = dirs[1:] {
		pkg, err := build.ImportDir(testkit.Path(dirs[0]), 0)
		require.NoError(t, err)
		for _, path := range pkg.Imports {
			if ours, ok := strings.CutPrefix(path, "github.com/muster-scheduler/muster/"); ok {
				require.Contains(t, []string{"events", "loadtest/history"}, ours, "imported by %s", dirs[0])
				dirs = append(dirs, ours)
			}
		}
	}
}

// cramped has so little room that preemptions come soon.
const cramped = `
assemblyTimeout: 1s
priorityClasses: [{name: low, value: 100, preemptible: true}, {name: urgent, value: 10000}]
pools: [{name: host}]
clusters:
  - {name: east, simulated: {nodes: [{name: e, count: 2, resources: {cpu: 8}}]}}
  - {name: west, simulated: {nodes: [{name: w, count: 1, resources: {cpu: 8}}]}}
  - {name: host, pool: host, local: {nodes: [{name: h, count: 2, resources: {cpu: 2}}]}}
`

// realHistory puts load on Muster until each of the awaited events has come.
func realHistory(t *testing.T, o load.Options, awaited []func(events.Event) bool) *history.History {
	dir := t.TempDir()
	settings, err := config.Parse("config", o.Config)
	require.NoError(t, err)
	muster, err := app.Embed(t.Context(), app.Options{Config: settings, Data: dir, Log: testkit.Log(t)}, -1, "token")
	require.NoError(t, err)
	defer muster.Close()

	enough := make(chan struct{})
	_, err = muster.Conn.Subscribe(events.Subject("", "", ""), func(msg *nats.Msg) {
		if e, err := events.Decode(msg.Data); err == nil && len(awaited) > 0 {
			awaited = slices.DeleteFunc(awaited, func(is func(events.Event) bool) bool { return is(e) })
			if len(awaited) == 0 {
				close(enough)
			}
		}
	})
	require.NoError(t, err)
	o.Seed, o.Longest, o.Ledger = 1, 500*time.Millisecond, filepath.Join(dir, "a $(ledger) 'file'")
	o.Stop, o.Duration, o.Drain = enough, testkit.Patience, testkit.Patience
	h, err := load.Run(t.Context(), muster.Conn, o)
	require.NoError(t, err)

	require.NoError(t, h.Save(filepath.Join(dir, "history")))
	loaded, err := history.Load(filepath.Join(dir, "history"))
	require.NoError(t, err)
	require.Equal(t, Check(h), Check(loaded))
	return loaded
}

// specimens are what the doctors need.
func specimens() []func(events.Event) bool {
	restarted, ran, stopped := map[string]bool{}, map[string]bool{}, map[string]bool{}
	placed, joined := map[string]time.Time{}, map[string]time.Time{}
	return []func(events.Event) bool{
		// A gang is first preempted for one that joined the line after it was placed.
		func(e events.Event) bool {
			switch {
			case e.Kind == events.Queued && e.Gang.Attempt == 1:
				joined[e.Subject] = e.Time
			case e.Kind == events.Placed:
				placed[e.Subject] = e.Time
			case e.Kind == events.Preempting && !placed[e.Subject].IsZero():
				at := placed[e.Subject]
				delete(placed, e.Subject)
				return joined[e.Gang.PreemptedBy].After(at)
			}
			return false
		},
		func(e events.Event) bool { return e.Kind == events.Rejected },
		func(e events.Event) bool { return e.Verdict != nil && e.Verdict.Duplicate },
		func(e events.Event) bool { return e.Kind == events.Cancelled },
		func(e events.Event) bool { return e.Kind == events.Succeeded && e.Gang.Pool == "host" },
		// A member fails in a gang's first attempt, and in its second and last.
		func(e events.Event) bool {
			if e.Gang == nil || e.Gang.Reason != events.ReasonMemberFailed || e.Gang.Attempt != 2 {
				return false
			}
			restarted[e.Subject] = restarted[e.Subject] || e.Kind == events.Requeued
			return e.Kind == events.Failed && restarted[e.Subject]
		},
		func(e events.Event) bool { return e.Gang != nil && e.Gang.Reason == events.ReasonAwaitingVictims },
		// A running gang that is preempted, with two needed members on one cluster.
		func(e events.Event) bool {
			if e.Gang == nil || e.Gang.Size != e.Gang.Min || len(e.Gang.Clusters) > 1 || e.Gang.Pool == "host" {
				return false
			}
			members := slices.DeleteFunc(slices.Clone(e.Gang.Members), func(m events.Member) bool { return m.State != events.MemberStopped })
			ran[e.Subject] = e.Kind == events.Running || ran[e.Subject] && e.Kind != events.Queued
			stopped[e.Subject] = stopped[e.Subject] && e.Kind != events.Queued || ran[e.Subject] && len(members) > 1
			return stopped[e.Subject] && e.Gang.Reason == events.ReasonPreempted && (e.Kind == events.Failed || e.Kind == events.Requeued)
		},
	}
}

func TestAnEmptyHistoryProvesNothing(t *testing.T) {
	assert.ErrorContains(t, Check(new(history.History)).Err(), "it has no stored submissions, no members")
}

func TestLongGangsMeetEveryDoom(t *testing.T) {
	var awaited []func(events.Event) bool
	outcomes := []string{"failed/Preempted", "cancelled", "succeeded", "failed/" + string(events.ReasonMemberFailed), "failed/" + string(events.ReasonTimeLimitExceeded)}
	for _, outcome := range outcomes {
		awaited = append(awaited, func(e events.Event) bool {
			return e.Kind.Final() && strings.Contains(e.Gang.Name, "-long") && len(e.Gang.Clusters) == 2 && e.Gang.Size == 5 &&
				strings.HasPrefix(string(e.Kind)+"/"+string(e.Gang.Reason), outcome)
		})
	}
	h := realHistory(t, load.Options{Config: []byte(load.Config), Rate: 0.001, Long: 50 * time.Millisecond}, slices.Clone(awaited))
	for i, is := range awaited {
		assert.True(t, slices.ContainsFunc(h.Events, func(e history.Event) bool { return is(e.Event) }), outcomes[i])
	}
	assert.NoError(t, Check(h).Err())
	assert.NoError(t, Check(h).Require("members that were real processes"))
}

func TestCheck(t *testing.T) {
	h := realHistory(t, load.Options{Config: []byte(cramped), Outstanding: 25}, specimens())
	result := Check(h)
	result.Print(t.Output())
	require.NoError(t, result.Err())
	assert.Positive(t, result.Invariants[0].Saw["members that were real processes"])

	for _, d := range doctors {
		t.Run(d.name, func(t *testing.T) {
			p := patient{t, index(clone(h))}
			d.doctor(p)
			for _, f := range Check(p.History).Invariants {
				if f.Number != d.breaks {
					assert.True(t, len(f.Violations) == 0 || slices.Contains(wider, d.name), "invariant %d: %v", f.Number, f.Violations)
					continue
				}
				said := func(v Violation) bool { return strings.Contains(v.Evidence, d.evidence) }
				assert.True(t, slices.ContainsFunc(f.Violations, said), "no violation says %q: %v", d.evidence, f.Violations)
			}
		})
	}
}

// clone copies whatever a doctor changes.
func clone(original *history.History) *history.History {
	h := *original
	h.Submissions, h.Events, h.Runs = slices.Clone(h.Submissions), slices.Clone(h.Events), slices.Clone(h.Runs)
	for i := range h.Submissions {
		if s := &h.Submissions[i]; s.Gang != nil {
			s.Gang = new(*s.Gang)
			s.Gang.Roles = slices.Clone(s.Gang.Roles)
		}
	}
	for i := range h.Events {
		if e := &h.Events[i].Event; e.Gang != nil {
			e.Gang = new(*e.Gang)
		} else {
			e.Verdict = new(*e.Verdict)
		}
	}
	return &h
}
