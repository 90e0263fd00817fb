package app_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/cluster/simulated"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/installation"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/internal/wire"
	"github.com/muster-scheduler/muster/services/advise"
	"github.com/muster-scheduler/muster/services/gateway"
	"github.com/muster-scheduler/muster/services/place"
)

// The fixture is opened at this age: after the deadline of the gang "late", and before any other.
const (
	fixtureAge    = 30 * time.Minute
	fixtureConfig = twoRacks + "assemblyTimeout: 1h\nstartTimeout: 1h\n"
)

// makeScene leaves one of everything in the store, and calls capture. It stops the
// services in stages, so that work is left at each. The cluster k and its pool are
// in no configuration, and it plays their owners itself.
func makeScene(p *pipeline, capture func()) {
	ctx := p.ctx()
	services := p.serve(app.Services()...)
	traced, err := p.client.Submit(ctx, "q", events.Submission{
		File:        []byte(short("finished", 1, 1, quick, "clientId: once", "labels: {team: a}")),
		Traceparent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
	})
	require.NoError(p, err)
	p.await(traced.Verdict.Gangs[0].ID, events.Succeeded)
	p.await(p.submit(short("crashed", 1, 1, crash)), events.Failed)
	p.reject("roles: [{comand: x}]", "unknown field")
	running, victim := p.submit(short("running", 1, 1, "timeLimit: 2h")), p.submit(short("victim", 1, 1))
	p.await(running, events.Running)
	p.await(victim, events.Running)
	// Its roles are kept apart, in chunks, which pack to almost nothing.
	filler := strings.Repeat("x", 100<<10)
	queued := p.submit(short("queued", 4, 4, quick, fmt.Sprintf("    env: {A: %s, B: %[1]s, C: %[1]s}", filler)))
	p.await(queued, events.Unschedulable)
	half := armada(job{gang: "halves", cardinality: 2, annotations: "muster.dev/simulated-duration: 0s"})
	p.await(p.submit(half), events.Waiting)
	withdrawn := p.submit(armada(job{gang: "withdrawn", cardinality: 2}))
	p.await(withdrawn, events.Waiting)
	p.enqueue(events.PreemptSubject("q", running), "{")
	testkit.Until(p, "there is a dead letter", func() bool {
		_, waiting, err := p.bus().Oldest(ctx, bus.Requests, events.PreemptSubject("q", running))
		return err == nil && !waiting
	})
	services.Close()

	p.config.AssemblyTimeout = fixtureAge / 2
	services = p.serve("validate", "assemble")
	p.await(p.submit(armada(job{gang: "late", cardinality: 2})), events.Waiting)
	w := p.workload()
	ref := func(id string) gang.Ref { return gang.Ref{Queue: "q", ID: id} }
	apply := func(id string, inputs ...gang.Input) {
		for _, in := range inputs {
			_, err := w.store.Gangs.Apply(ctx, ref(id), in)
			require.NoError(p, err)
		}
	}
	start := func(cluster, node string, job int64) []gang.Input {
		return []gang.Input{
			gang.Place{Attempt: 1, SlurmJob: job, Slots: []gang.Slot{{Cluster: cluster, Node: node}}},
			gang.Prepared{Attempt: 1, Cluster: cluster, Leader: gang.Leader{Addr: node, Port: 29500}}, gang.Bound{Attempt: 1, Cluster: cluster},
		}
	}
	for i, name := range []string{"placed", "binding", "stopping"} {
		id := p.submit(short(name, 1, 1, quick))
		p.await(id, events.Queued)
		apply(id, start("sim", "b-1", 0)[:i+1]...)
		if name == "stopping" {
			apply(id, gang.Cancel{})
		}
	}
	w.send("", 1, "pod")
	w.bind()
	services.Close()

	report := func(pod string, state events.MemberState) gang.Report {
		return gang.Report{Attempt: 1, Changes: []gang.Change{{Pod: pod, Status: gang.Status{State: state, Started: true}}}}
	}
	adopted, slurm := w.gang(), ids.Gang(ids.Submission(time.Now(), 1), 0)
	apply(adopted.ID, report("pod", events.MemberRunning))
	join := gang.AddPiece{ID: slurm, Arrival: 1, Roles: []model.Role{{Name: "worker", Count: 1, Min: 1}}, Spec: model.Spec{
		Queue: "q", Name: "slurm", Pool: "unowned", Size: 1, OnMemberFailure: model.FailGang, OnPreemption: model.Fail, StartTimeout: time.Hour,
		Placeholder: &model.Placeholder{CPUs: 1, MemoryMiB: 64, Partition: "batch", Account: "a"},
	}}
	require.NoError(p, w.store.Intake.SettleName(ctx, "", join))
	apply(slurm, join, gang.Allocate{Attempt: 1, Job: 42})
	apply(slurm, append(start("k", "m", 42), report("", events.MemberRunning))...)

	services = p.serve("validate")
	for _, name := range []string{"parked", "checked"} {
		p.enqueue(events.SubmitSubject("q"), short(name, 1, 1, quick))
	}
	testkit.Until(p, "both are checked", func() bool {
		_, waiting, err := w.bus.Oldest(ctx, bus.Submissions, events.SubmitSubject("q"))
		return err == nil && !waiting
	})
	services.Close()
	park(p, w)

	uploaded, err := wire.Submission{Submission: events.Submission{Source: "/fixture", ID: "uploaded"}, Upload: "u", UploadParts: 1}.Encode()
	require.NoError(p, err)
	p.enqueue(wire.UploadSubject("q", "u", "0"), short("uploaded", 1, 1, quick))
	p.enqueue(events.SubmitSubject("q"), string(uploaded))
	_, err = p.js.PublishMsg(ctx, &nats.Msg{Subject: events.SubmitSubject("q"), Data: []byte(half), Header: nats.Header{
		"ce-specversion": {"1.0"}, "ce-type": {events.SubmissionType}, "ce-source": {"/fixture"}, "ce-id": {"binary"},
	}})
	require.NoError(p, err)

	victims := []gang.Victim{{Gang: ref(victim), Input: gang.Preempt{Attempt: 1, By: queued, Message: "preempted"}}}
	stale := gang.Command[gang.Expire]{Gang: ref(running), Input: gang.Expire{Deadline: time.Now().UTC()}}
	slots := []gang.Slot{{Cluster: "k", Node: "n"}}
	fence, fenceErr := w.store.Leases.Fence(ctx, "unowned", new(place.Plan))
	require.NoError(p, fenceErr)
	_, installationErr := installation.ID(ctx, w.store.Buckets.Control)
	_, homeErr := installation.ClusterHome(ctx, w.store.Buckets.Control, "local", "folder")
	_, watchErr := gateway.UpdateWatches(ctx, w.store.Buckets.Intake, "q", func(watches gateway.Watches) bool {
		watches["alerts"] = gateway.Watch{Filter: events.Subject("q", "", events.Failed), Handled: 1, Used: time.Now().UTC()}
		return true
	})
	for i, err := range []error{
		installationErr, homeErr, watchErr,
		p.client.Cancel(ctx, "q", withdrawn),
		p.client.Preempt(ctx, "q", running, events.Preemption{Attempt: 2, Ranks: []int{0}, Message: "of another attempt"}),
		work.Victims.Send(ctx, w.bus, queued, victims),
		gangs.Deadlines.Send(ctx, w.bus, running, stale),
		gangs.AssemblyDeadlines.Send(ctx, w.bus, running, stale),
		work.Reports.Send(ctx, w.bus, slurm, gang.Command[gang.Report]{Gang: ref(slurm), Input: report("", events.MemberSucceeded)}),
		work.Reports.Send(ctx, w.bus, adopted.ID, gang.Command[gang.Report]{Gang: adopted.Ref(), Input: report("pod", events.MemberSucceeded)}),
		work.Rosters.Send(ctx, w.bus, intake.WorkloadToken(w.object), work.RosterNews{Roster: gang.Roster{
			Spec: adopted.Spec, Roles: adopted.Roles, Demand: gang.Demand{Min: 1},
		}}),
		fence.Commit(ctx, &place.Plan{
			Places:      []gang.Command[gang.Place]{{Gang: ref(slurm), Input: gang.Place{Attempt: 1, Slots: slots, SlurmJob: 42}}},
			Joiners:     []gang.Command[gang.PlaceJoiners]{{Gang: adopted.Ref(), Input: gang.PlaceJoiners{Attempt: 1, Slots: map[string]gang.Slot{"pod": slots[0]}}}},
			Nominations: []placement.Nomination{{Gang: ref(queued), Attempt: 1, Slots: slots, Victims: victims}},
		}),
		w.store.Nodes.SetInventory(ctx, "unowned", "k", nodes.Inventory{
			Nodes: []model.Node{{Name: "n", Ready: true}}, Budgets: []model.Budget{{Namespace: "q", Allowed: 1}},
		}),
		w.store.Nodes.SetOccupants(ctx, "unowned", "k", map[int]nodes.Occupants{
			nodes.ShardOf("n"): {"n": {{Namespace: "other", Requests: model.Resources{"cpu": 1000}}}},
		}),
		w.store.Nodes.SetNodeNotes(ctx, "unowned", nodes.NodeNotes{nodes.NoteKey("k", "n"): {SlurmState: "DRAIN", Message: "pinned", Suspects: []string{"other/p"}}}),
		advise.WriteAdvised(ctx, w.store.Buckets.Control, advise.Advised{Round: 1, Open: []advice.Open{{
			Topic:     advice.Topic{Owner: events.Owner{Queue: "q", Namespace: "q", Kind: "RayCluster", Workload: "web"}, Container: "main", Shape: "cpu=2,memory=0", Resource: advice.CPU},
			Requested: 2, Recommended: 0.2,
		}}}),
		simulated.Lose(ctx, p.js, "elsewhere", "n"),
	} {
		require.NoError(p, err, "step %d", i)
	}
	require.NoError(p, w.store.Leases.Own(ctx, "place", "unowned", "fixture", func(context.Context) error { capture(); return nil }))
}

// park does to the oldest checked submission what validate does to one that is too large.
func park(p *pipeline, w *workload) {
	m, _, err := w.bus.Oldest(p.ctx(), bus.Checked, submissions.Topic.Subject("q"))
	require.NoError(p, err)
	s, err := submissions.Topic.Decode(m)
	require.NoError(p, err)
	require.NoError(p, w.store.Intake.Park(p.ctx(), s.ID, s.Pieces))
	s.Pieces = nil
	require.NoError(p, submissions.Topic.Send(p.ctx(), w.bus, "q", s))
	stream, err := p.js.Stream(p.ctx(), bus.Checked)
	require.NoError(p, err)
	require.NoError(p, stream.DeleteMsg(p.ctx(), m.Seq))
}
