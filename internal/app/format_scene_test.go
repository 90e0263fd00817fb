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
	s := &scene{workload: p.workload()}
	s.runWithEveryService()
	s.stageStarts()
	s.stageAdoptedAndSlurmGangs()
	s.stageSubmissions()
	s.stageWork()
	s.stageControlValues()
	require.NoError(p, s.store.Leases.Own(p.ctx(), "place", "unowned", "fixture", func(context.Context) error {
		capture()
		return nil
	}))
}

// scene has the ids of the gangs that later stages refer to.
type scene struct {
	*workload
	running, victim, queued, withdrawn, slurm string
}

var halfGang = armada(job{gang: "halves", cardinality: 2, annotations: "muster.dev/simulated-duration: 0s"})

func refOf(id string) gang.Ref { return gang.Ref{Queue: "q", ID: id} }

func (s *scene) apply(id string, inputs ...gang.Input) {
	for _, in := range inputs {
		_, err := s.store.Gangs.Apply(s.ctx(), refOf(id), in)
		require.NoError(s, err)
	}
}

func startInputs(cluster, node string, job int64) []gang.Input {
	return []gang.Input{
		gang.Place{Attempt: 1, SlurmJob: job, Slots: []gang.Slot{{Cluster: cluster, Node: node}}},
		gang.Prepared{Attempt: 1, Cluster: cluster, Leader: gang.Leader{Addr: node, Port: 29500}},
		gang.Bound{Attempt: 1, Cluster: cluster},
	}
}

func reportOf(pod string, state events.MemberState) gang.Report {
	return gang.Report{Attempt: 1, Changes: []gang.Change{{Pod: pod, Status: gang.Status{State: state, Started: true}}}}
}

func (s *scene) runWithEveryService() {
	services := s.serve(app.Services()...)
	traced, err := s.client.Submit(s.ctx(), "q", events.Submission{
		File:        []byte(short("finished", 1, 1, quick, "clientId: once", "labels: {team: a}")),
		Traceparent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
	})
	require.NoError(s, err)
	s.await(traced.Verdict.Gangs[0].ID, events.Succeeded)
	s.await(s.submit(short("crashed", 1, 1, crash)), events.Failed)
	s.reject("roles: [{comand: x}]", "unknown field")
	s.running, s.victim = s.submit(short("running", 1, 1, "timeLimit: 2h")), s.submit(short("victim", 1, 1))
	s.await(s.running, events.Running)
	s.await(s.victim, events.Running)
	// This gang's roles are stored apart, in chunks, which compress to almost nothing.
	filler := strings.Repeat("x", 100<<10)
	s.queued = s.submit(short("queued", 4, 4, quick, fmt.Sprintf("    env: {A: %s, B: %[1]s, C: %[1]s}", filler)))
	s.await(s.queued, events.Unschedulable)
	s.await(s.submit(halfGang), events.Waiting)
	s.withdrawn = s.submit(armada(job{gang: "withdrawn", cardinality: 2}))
	s.await(s.withdrawn, events.Waiting)
	s.enqueue(events.PreemptSubject("q", s.running), "{")
	testkit.Until(s, "there is a dead letter", func() bool {
		_, waiting, err := s.bus.Oldest(s.ctx(), bus.Requests, events.PreemptSubject("q", s.running))
		return err == nil && !waiting
	})
	services.Close()
}

func (s *scene) stageStarts() {
	s.config.AssemblyTimeout = fixtureAge / 2
	services := s.serve("validate", "assemble")
	s.await(s.submit(armada(job{gang: "late", cardinality: 2})), events.Waiting)
	for i, name := range []string{"placed", "binding", "stopping"} {
		id := s.submit(short(name, 1, 1, quick))
		s.await(id, events.Queued)
		s.apply(id, startInputs("sim", "b-1", 0)[:i+1]...)
		if name == "stopping" {
			s.apply(id, gang.Cancel{})
		}
	}
	s.send("", 1, "pod")
	s.bind()
	services.Close()
}

func (s *scene) stageAdoptedAndSlurmGangs() {
	s.slurm = ids.Gang(ids.Submission(time.Now(), 1), 0)
	s.apply(s.gang().ID, reportOf("pod", events.MemberRunning))
	piece := gang.AddPiece{ID: s.slurm, Arrival: 1, Roles: []model.Role{{Name: "worker", Count: 1, Min: 1}}, Spec: model.Spec{
		Queue: "q", Name: "slurm", Pool: "unowned", Size: 1, OnMemberFailure: model.FailGang, OnPreemption: model.Fail, StartTimeout: time.Hour,
		Placeholder: &model.Placeholder{CPUs: 1, MemoryMiB: 64, Partition: "batch", Account: "a"},
	}}
	require.NoError(s, s.store.Intake.SettleName(s.ctx(), "", piece))
	s.apply(s.slurm, piece, gang.Allocate{Attempt: 1, Job: 42})
	s.apply(s.slurm, append(startInputs("k", "m", 42), reportOf("", events.MemberRunning))...)
}

func (s *scene) stageSubmissions() {
	services := s.serve("validate")
	for _, name := range []string{"parked", "checked"} {
		s.enqueue(events.SubmitSubject("q"), short(name, 1, 1, quick))
	}
	testkit.Until(s, "both are checked", func() bool {
		_, waiting, err := s.bus.Oldest(s.ctx(), bus.Submissions, events.SubmitSubject("q"))
		return err == nil && !waiting
	})
	services.Close()
	park(s.pipeline, s.workload)

	uploaded, err := wire.Submission{Submission: events.Submission{Source: "/fixture", ID: "uploaded"}, Upload: "u", UploadParts: 1}.Encode()
	require.NoError(s, err)
	s.enqueue(wire.UploadSubject("q", "u", "0"), short("uploaded", 1, 1, quick))
	s.enqueue(events.SubmitSubject("q"), string(uploaded))
	_, err = s.js.PublishMsg(s.ctx(), &nats.Msg{Subject: events.SubmitSubject("q"), Data: []byte(halfGang), Header: nats.Header{
		"ce-specversion": {"1.0"}, "ce-type": {events.SubmissionType}, "ce-source": {"/fixture"}, "ce-id": {"binary"},
	}})
	require.NoError(s, err)
}

func (s *scene) victims() []gang.Victim {
	return []gang.Victim{{Gang: refOf(s.victim), Input: gang.Preempt{Attempt: 1, By: s.queued, Message: "preempted"}}}
}

func (s *scene) stageWork() {
	ctx, adopted := s.ctx(), s.gang()
	require.NoError(s, s.client.Cancel(ctx, "q", s.withdrawn))
	require.NoError(s, s.client.Preempt(ctx, "q", s.running, events.Preemption{Attempt: 2, Ranks: []int{0}, Message: "of another attempt"}))
	require.NoError(s, work.Victims.Send(ctx, s.bus, s.queued, s.victims()))

	stale := gang.Command[gang.Expire]{Gang: refOf(s.running), Input: gang.Expire{Deadline: time.Now().UTC()}}
	require.NoError(s, gangs.Deadlines.Send(ctx, s.bus, s.running, stale))
	require.NoError(s, gangs.AssemblyDeadlines.Send(ctx, s.bus, s.running, stale))

	for id, pod := range map[string]string{s.slurm: "", adopted.ID: "pod"} {
		report := gang.Command[gang.Report]{Gang: refOf(id), Input: reportOf(pod, events.MemberSucceeded)}
		require.NoError(s, work.Reports.Send(ctx, s.bus, id, report))
	}
	roster := gang.Roster{Spec: adopted.Spec, Roles: adopted.Roles, Demand: gang.Demand{Min: 1}}
	require.NoError(s, work.Rosters.Send(ctx, s.bus, intake.WorkloadToken(s.object), work.RosterMessage{Roster: roster}))
}

func (s *scene) stageControlValues() {
	ctx, control := s.ctx(), s.store.Buckets.Control
	_, err := installation.ID(ctx, control)
	require.NoError(s, err)
	_, err = installation.ClusterHome(ctx, control, "local", "folder")
	require.NoError(s, err)
	_, err = gateway.UpdateWatches(ctx, s.store.Buckets.Intake, "q", func(watches gateway.Watches) bool {
		watches["alerts"] = gateway.Watch{Filter: events.Subject("q", "", events.Failed), Handled: 1, Used: time.Now().UTC()}
		return true
	})
	require.NoError(s, err)

	slots := []gang.Slot{{Cluster: "k", Node: "n"}}
	joiners := gang.PlaceJoiners{Attempt: 1, Slots: map[string]gang.Slot{"pod": slots[0]}}
	fence, err := s.store.Leases.Fence(ctx, "unowned", new(place.Plan))
	require.NoError(s, err)
	require.NoError(s, fence.Commit(ctx, &place.Plan{
		Places:      []gang.Command[gang.Place]{{Gang: refOf(s.slurm), Input: gang.Place{Attempt: 1, Slots: slots, SlurmJob: 42}}},
		Joiners:     []gang.Command[gang.PlaceJoiners]{{Gang: s.gang().Ref(), Input: joiners}},
		Nominations: []placement.Nomination{{Gang: refOf(s.queued), Attempt: 1, Slots: slots, Victims: s.victims()}},
	}))

	inventory := nodes.Inventory{Nodes: []model.Node{{Name: "n", Ready: true}}, Budgets: []model.Budget{{Namespace: "q", Allowed: 1}}}
	require.NoError(s, s.store.Nodes.SetInventory(ctx, "unowned", "k", inventory))
	occupants := nodes.Occupants{"n": {{Namespace: "other", Requests: model.Resources{"cpu": 1000}}}}
	require.NoError(s, s.store.Nodes.SetOccupants(ctx, "unowned", "k", map[int]nodes.Occupants{nodes.ShardOf("n"): occupants}))
	notes := nodes.NodeNotes{nodes.NoteKey("k", "n"): {SlurmState: "DRAIN", Message: "pinned", Suspects: []string{"other/p"}}}
	require.NoError(s, s.store.Nodes.SetNodeNotes(ctx, "unowned", notes))

	owner := events.Owner{Queue: "q", Namespace: "q", Kind: "RayCluster", Workload: "web"}
	topic := advice.Topic{Owner: owner, Container: "main", Shape: "cpu=2,memory=0", Resource: advice.CPU}
	open := []advice.OpenItem{{Topic: topic, Requested: 2, Recommended: 0.2}}
	require.NoError(s, advise.WritePublished(ctx, control, advise.PublishedAdvice{Round: 1, Open: open}))
	require.NoError(s, simulated.Lose(ctx, s.js, "elsewhere", "n"))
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
