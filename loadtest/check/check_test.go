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
	requireIndependent(t, "loadtest/check")
}

// requireIndependent checks the package's imports, and theirs in turn. Of Muster's packages, it allows only two.
func requireIndependent(t *testing.T, dir string) {
	pkg, err := build.ImportDir(testkit.Path(dir), 0)
	require.NoError(t, err)
	for _, path := range pkg.Imports {
		if imported, inModule := strings.CutPrefix(path, "github.com/muster-scheduler/muster/"); inModule {
			require.Contains(t, []string{"events", "loadtest/history"}, imported, "imported by %s", dir)
			requireIndependent(t, imported)
		}
	}
}

// smallConfig has so little room that preemptions come soon.
const smallConfig = `
assemblyTimeout: 1s
priorityClasses: [{name: low, value: 100, preemptible: true}, {name: urgent, value: 10000}]
pools: [{name: host}]
clusters:
  - {name: east, simulated: {nodes: [{name: e, count: 2, resources: {cpu: 8}}]}}
  - {name: west, simulated: {nodes: [{name: w, count: 1, resources: {cpu: 8}}]}}
  - {name: host, pool: host, local: {nodes: [{name: h, count: 2, resources: {cpu: 2}}]}}
`

// eventMatcher is given the events in order, and reports whether the latest is the one that it waits for.
type eventMatcher = func(events.Event) bool

// recordHistory puts load on an embedded Muster until each matcher has matched an event.
func recordHistory(t *testing.T, options load.Options, awaited []eventMatcher) *history.History {
	dir := t.TempDir()
	settings, err := config.Parse("config", options.Config)
	require.NoError(t, err)
	muster, err := app.Embed(t.Context(), app.Options{Config: settings, Data: dir, Log: testkit.Log(t)}, -1, "token")
	require.NoError(t, err)
	defer muster.Close()

	allMatched := make(chan struct{})
	_, err = muster.Conn.Subscribe(events.Subject("", "", ""), func(msg *nats.Msg) {
		event, err := events.Decode(msg.Data)
		if err != nil || len(awaited) == 0 {
			return
		}
		awaited = slices.DeleteFunc(awaited, func(matches eventMatcher) bool { return matches(event) })
		if len(awaited) == 0 {
			close(allMatched)
		}
	})
	require.NoError(t, err)
	options.Seed = 1
	options.Longest = 500 * time.Millisecond
	options.Ledger = filepath.Join(dir, "a $(ledger) 'file'")
	options.Stop = allMatched
	options.Duration = testkit.Patience
	options.Drain = testkit.Patience
	recorded, err := load.Run(t.Context(), muster.Conn, options)
	require.NoError(t, err)

	require.NoError(t, recorded.Save(filepath.Join(dir, "history")))
	loaded, err := history.Load(filepath.Join(dir, "history"))
	require.NoError(t, err)
	require.Equal(t, Check(recorded), Check(loaded))
	return loaded
}

// casesToMutate match the cases that a history must have for every mutation to find something to change.
func casesToMutate() []eventMatcher {
	return []eventMatcher{
		func(event events.Event) bool { return event.Kind == events.Rejected },
		func(event events.Event) bool { return event.Verdict != nil && event.Verdict.Duplicate },
		func(event events.Event) bool { return event.Kind == events.Cancelled },
		func(event events.Event) bool { return event.Kind == events.Succeeded && event.Gang.Pool == "host" },
		func(event events.Event) bool {
			return event.Gang != nil && event.Gang.Reason == events.ReasonAwaitingVictims
		},
		matchPreemptionByNewcomer(),
		matchSecondFailure(),
		matchRunningVictim(),
	}
}

// matchPreemptionByNewcomer matches an attempt's first preemption, if the preemptor joined the line after the victim was placed.
func matchPreemptionByNewcomer() eventMatcher {
	placedAt, queuedAt := map[string]time.Time{}, map[string]time.Time{}
	return func(event events.Event) bool {
		id := event.Subject
		switch {
		case event.Kind == events.Queued && event.Gang.Attempt == 1:
			queuedAt[id] = event.Time
		case event.Kind == events.Placed:
			placedAt[id] = event.Time
		case event.Kind == events.Preempting && !placedAt[id].IsZero():
			victimPlacedAt := placedAt[id]
			delete(placedAt, id)
			return queuedAt[event.Gang.PreemptedBy].After(victimPlacedAt)
		}
		return false
	}
}

// matchSecondFailure matches the end of a gang in which a member failed in the first attempt, and again in the second.
func matchSecondFailure() eventMatcher {
	restarted := map[string]bool{}
	return func(event events.Event) bool {
		if event.Gang == nil || event.Gang.Reason != events.ReasonMemberFailed || event.Gang.Attempt != 2 {
			return false
		}
		if event.Kind == events.Requeued {
			restarted[event.Subject] = true
		}
		return event.Kind == events.Failed && restarted[event.Subject]
	}
}

// matchRunningVictim matches the end of an attempt that ran on one simulated cluster, with no extras,
// until a preemption stopped two or more of its members.
func matchRunningVictim() eventMatcher {
	running, stopped := map[string]bool{}, map[string]bool{}
	return func(event events.Event) bool {
		gang, id := event.Gang, event.Subject
		if gang == nil || gang.Size != gang.Min || len(gang.Clusters) > 1 || gang.Pool == "host" {
			return false
		}
		switch event.Kind {
		case events.Queued:
			delete(running, id)
			delete(stopped, id)
		case events.Running:
			running[id] = true
		}
		if running[id] && countStopped(gang.Members) > 1 {
			stopped[id] = true
		}
		closesAttempt := event.Kind == events.Failed || event.Kind == events.Requeued
		return stopped[id] && closesAttempt && gang.Reason == events.ReasonPreempted
	}
}

func countStopped(members []events.Member) int {
	count := 0
	for _, member := range members {
		if member.State == events.MemberStopped {
			count++
		}
	}
	return count
}

func TestAnEmptyHistoryProvesNothing(t *testing.T) {
	assert.ErrorContains(t, Check(new(history.History)).Err(), "it has no stored submissions, no members")
}

// The long gangs of the pool with two clusters must end in each of the five ways.
func TestLongGangsMeetEveryDoom(t *testing.T) {
	outcomes := []string{
		"failed/Preempted",
		"cancelled",
		"succeeded",
		"failed/" + string(events.ReasonMemberFailed),
		"failed/" + string(events.ReasonTimeLimitExceeded),
	}
	var awaited []eventMatcher
	for _, outcome := range outcomes {
		awaited = append(awaited, func(event events.Event) bool {
			if !event.Kind.Final() {
				return false
			}
			isWideLongGang := strings.Contains(event.Gang.Name, "-long") && len(event.Gang.Clusters) == 2 && event.Gang.Size == 5
			return isWideLongGang && strings.HasPrefix(string(event.Kind)+"/"+string(event.Gang.Reason), outcome)
		})
	}
	options := load.Options{Config: []byte(load.Config), Rate: 0.001, LongGangs: 50 * time.Millisecond}
	recorded := recordHistory(t, options, slices.Clone(awaited))
	for i, matches := range awaited {
		assert.True(t, slices.ContainsFunc(recorded.Events, func(stored history.Event) bool { return matches(stored.Event) }), outcomes[i])
	}
	assert.NoError(t, Check(recorded).Err())
	assert.NoError(t, Check(recorded).Require("members that were real processes"))
}

func TestCheck(t *testing.T) {
	recorded := recordHistory(t, load.Options{Config: []byte(smallConfig), Outstanding: 25}, casesToMutate())
	result := Check(recorded)
	result.Print(t.Output())
	require.NoError(t, result.Err())
	assert.Positive(t, result.Invariants[0].Saw["members that were real processes"])

	for _, mutation := range mutations {
		t.Run(mutation.name, func(t *testing.T) {
			mutated := cloneHistory(recorded)
			mutation.apply(editor{t: t, index: newIndex(mutated)})
			for _, finding := range Check(mutated).Invariants {
				mutation.assertReported(t, finding)
			}
		})
	}
}

// assertReported asserts that a finding has the mutation's evidence if it is for the broken invariant, and is otherwise clean.
func (m mutation) assertReported(t *testing.T, finding Finding) {
	if finding.Number != m.breaks {
		assert.True(t, len(finding.Violations) == 0 || m.breaksOthers, "invariant %d: %v", finding.Number, finding.Violations)
		return
	}
	hasEvidence := func(violation Violation) bool { return strings.Contains(violation.Evidence, m.evidence) }
	assert.True(t, slices.ContainsFunc(finding.Violations, hasEvidence), "no violation says %q: %v", m.evidence, finding.Violations)
}
