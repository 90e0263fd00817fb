package check

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

func second(n int) time.Time { return time.Date(2030, time.January, 1, 0, 0, n, 0, time.UTC) }

// twoJobs is a sound history of a Slurm pool with two nodes. The Jobs A and B each fill both, one after the
// other, in the Slurm jobs 1 and 2. Its runs are A's two and then B's two.
func twoJobs() *history.History {
	cpu := history.Resources{"cpu": 1000}
	recorded := &history.History{Began: second(0), Ended: second(60)}
	nodes := []string{"n1", "n2"}
	for _, name := range nodes {
		node := history.Node{Pool: "hpc", Cluster: "kube", Name: name, Platform: history.Slurm, Capacity: cpu}
		recorded.Setup.Nodes = append(recorded.Setup.Nodes, node)
	}
	for i, name := range []string{"A", "B"} {
		slurmJob, granted := fmt.Sprint(i+1), 1+20*i
		role := history.Role{Count: 2, Min: 2, Requests: cpu, Duration: 5 * time.Second}
		gang := &history.Gang{Name: name, Pool: "hpc", OnMemberFailure: history.Continue, Roles: []history.Role{role}}
		recorded.Jobs = append(recorded.Jobs, history.Job{Queue: "q", Gang: gang, Complete: true})
		recorded.Allocations = append(recorded.Allocations,
			history.Allocation{Job: slurmJob, Nodes: nodes, Granted: second(granted), Ended: second(granted + 10)})
		for rank, node := range nodes {
			recorded.Runs = append(recorded.Runs, history.Run{
				Gang: name, Attempt: 1, Rank: rank, Cluster: "kube", Node: node, SlurmJob: slurmJob,
				Start: second(granted + 3), End: second(granted + 8), Ending: history.Exited,
			})
		}
		recorded.Events = append(recorded.Events, eventsOfJob(name, slurmJob, granted)...)
	}
	return recorded
}

func eventsOfJob(name, slurmJob string, granted int) []history.Event {
	stored := []history.Event{{Event: events.Event{Verdict: &events.Verdict{Queue: "q", Gangs: []events.GangRef{{ID: name, Name: name}}}}}}
	secondsAfterGrant := []int{-1, 1, 2, 4, 9}
	for i, kind := range []events.Kind{events.Queued, events.Placed, events.Bound, events.Running, events.Succeeded} {
		at := second(granted + secondsAfterGrant[i])
		data := &events.Gang{
			Queue: "q", Name: name, Attempt: 1, Size: 2, Min: 2, Clusters: []string{"kube"}, SlurmJobID: slurmJob, Workload: new(events.Workload),
		}
		event := events.Event{ID: fmt.Sprint(name, i), Kind: kind, Subject: name, Sequence: i + 1, Time: at, Gang: data}
		stored = append(stored, history.Event{StoredAt: at, Event: event})
	}
	return stored
}

// failForSlurm makes B's gang fail, as if its Slurm job had ended.
func (e editor) failForSlurm() {
	rewrite(e.gangsByID["B"].final, events.Failed, events.ReasonAllocationEnded)
}

func (e editor) leaveBehind(kind string) {
	e.Objects = append(e.Objects, history.Object{Kind: kind, Name: "x", Gang: "A"})
}

var podMutations = []mutation{
	{name: "nothing changes", apply: func(editor) {}},
	{
		name: "a Job starts with one of its Pods", breaks: 1, evidence: "the needed ranks [1] never started",
		apply: func(edit editor) { edit.dropRuns(&edit.Runs[1]) },
	},
	{
		name: "a Pod is bound that no gang has", breaks: 6, evidence: "no event tells of the gang",
		apply: func(edit editor) {
			edit.Runs = append(edit.Runs, history.Run{Cluster: "kube", Node: "n1", SlurmJob: "2", Start: second(30), End: second(31)})
		},
	},
	{
		name: "two Pods overfill a node", breaks: 2, evidence: "held 2 cpu of 1", breaksOthers: true,
		apply: func(edit editor) { edit.Runs[0].End = second(25) },
	},
	{
		name: "a Pod is on a node that its Slurm job lacks", breaks: 2, evidence: "Slurm had not granted that node",
		apply: func(edit editor) { edit.Allocations[0].Nodes = []string{"n1", "n3"} },
	},
	{
		name: "a Pod starts before the grant", breaks: 2, evidence: "Slurm had not granted that node",
		apply: func(edit editor) { edit.Allocations[0].Granted = second(5) },
	},
	{
		name: "a Slurm job is released under its Pods", breaks: 2, evidence: "its Slurm job 1 ended",
		apply: func(edit editor) { edit.Allocations[0].Ended = second(6) },
	},
	{
		name: "two gangs share a Slurm job", breaks: 2, evidence: "in the same Slurm job 1", breaksOthers: true,
		apply: func(edit editor) {
			edit.Allocations[0].Ended = second(40)
			edit.Runs[0].End = second(25)
			edit.Runs[2].SlurmJob = "1"
		},
	},
	{
		name: "a Job never completes", breaks: 4, evidence: "did not complete",
		apply: func(edit editor) { edit.Jobs[0].Complete = false },
	},
	{name: "a Pod is left", breaks: 6, evidence: "its Pod x", apply: func(edit editor) { edit.leaveBehind(history.PodKind) }},
	{name: "a Service is left", breaks: 6, evidence: "its Service x", apply: func(edit editor) { edit.leaveBehind(history.ServiceKind) }},
	{name: "a Slurm job is left", breaks: 6, evidence: "its Slurm job x", apply: func(edit editor) { edit.leaveBehind(history.SlurmJobKind) }},
	{
		name: "a Pod is deleted by force", breaks: 7, evidence: "nothing explains it",
		apply: func(edit editor) { edit.Runs[0].Ending = history.Lost },
	},
	{
		name: "a Pod is stopped for nothing", breaks: 8, evidence: "neither stopping nor preempted",
		apply: func(edit editor) { edit.Runs[0].Ending = history.Stopped },
	},
	{
		name: "a Job counts a failure", breaks: 8, evidence: "counted 1 of its Pods as failed",
		apply: func(edit editor) { edit.Jobs[0].FailedPods = 1 },
	},
	{
		name: "a gang fails though Slurm has its job", breaks: 8, evidence: "had forgotten no grant",
		apply: editor.failForSlurm,
	},
	{
		name: "a gang fails because Slurm forgot its grant",
		apply: func(edit editor) {
			edit.failForSlurm()
			edit.Allocations[1].Forgotten = second(23)
		},
	},
	{
		name: "its Job is deleted for that", breaks: 8, evidence: "the Job was deleted",
		apply: func(edit editor) {
			edit.failForSlurm()
			edit.Allocations[1].Forgotten = second(23)
			edit.Jobs[1].Deleted = true
		},
	},
}

func TestCheckPods(t *testing.T) {
	require.NoError(t, Check(twoJobs()).Require("members that were Pods", "Pods in Slurm jobs", "Jobs", "bookings that filled a node"))
	for _, mutation := range podMutations {
		t.Run(mutation.name, func(t *testing.T) {
			mutated := twoJobs()
			mutation.apply(editor{t: t, index: newIndex(mutated)})
			for _, finding := range Check(mutated).Invariants {
				mutation.assertReported(t, finding)
			}
		})
	}
}
