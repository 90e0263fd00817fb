package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// gangOptions are the fields of the commands "submit", "job", "group" and "pods".
type gangOptions struct {
	// Size is the number of members, or of Pods. It is 2 for a new gang, and 1 for more Pods.
	Size int
	// CPUs is each member's request. It is 1 if it is left out.
	CPUs         int64
	NodeSelector map[string]string
	// Unsupported names a constraint that Muster cannot honour.
	Unsupported string
	// Slurm has the rest of what the gang asks of Slurm.
	Slurm model.Placeholder
	// Native makes a gang that was accepted before the pool was a Slurm pool.
	Native       bool
	OnPreemption model.PreemptionPolicy
	// Workload is the name of the Job or the group. It is the gang's name if it is left out.
	Workload string
	// Copies submits that many gangs, named GANG1, GANG2...
	Copies int
}

func (o gangOptions) role() model.Role {
	needs := model.Needs{Requests: model.Resources{"cpu": o.CPUs * 1000}, NodeSelector: o.NodeSelector, Unsupported: o.Unsupported}
	return model.Role{Name: "worker", Needs: needs}
}

func (o gangOptions) spec(name string) model.Spec {
	spec := model.Spec{
		Queue:           "q",
		Name:            name,
		Pool:            "hpc",
		OnMemberFailure: model.Continue,
		OnPreemption:    o.OnPreemption,
		AssemblyTimeout: time.Hour,
		StartTimeout:    time.Hour,
	}
	if !o.Native {
		o.Slurm.CPUs = o.CPUs
		spec.Placeholder = &o.Slurm
	}
	return spec
}

// testGang is a gang's record, and its workload if it has one.
type testGang struct {
	gang.Record
	roster   gang.Roster
	podsMade int
	// backup is the record that the last backup has. If it has none, a restore makes the gang forgotten.
	backup    gang.Record
	forgotten bool
}

func (s *scenario) gang(nameOrID string) *testGang {
	i := slices.IndexFunc(s.gangs, func(g *testGang) bool { return g.Name == nameOrID || g.ID == nameOrID })
	require.NotEqual(s.t, -1, i, "there is no gang %s", nameOrID)
	return s.gangs[i]
}

func (s *scenario) withGangNames(text string) string {
	for _, g := range s.gangs {
		text = strings.ReplaceAll(text, g.ID, g.Name)
	}
	return text
}

func (s *scenario) backUp() {
	for _, g := range s.gangs {
		g.backup = g.Record
	}
}

func (s *scenario) restore() {
	for _, g := range s.gangs {
		g.forgotten = !g.backup.Exists()
		if !g.forgotten {
			g.Record = g.backup
		}
	}
}

func (s *scenario) changeGang(c command) {
	switch c.verb {
	case "submit":
		s.submit(c.subject, s.parseGang(c.rest, 2))
	case "job", "group":
		s.createWorkload(c.verb, c.subject, s.parseGang(c.rest, 2))
	case "pods":
		s.addPods(s.gang(c.subject), s.parseGang(c.rest, 1))
	case "delete":
		g := s.gang(c.subject)
		g.roster.Pods = slices.DeleteFunc(g.roster.Pods, func(pod gang.RosterPod) bool { return pod.Name == c.rest })
		s.sendRoster(g)
	case "demand":
		g := s.gang(c.subject)
		s.parse(c.rest, &g.roster.Demand)
		s.sendRoster(g)
	case "cancel":
		s.apply(s.gang(c.subject), gang.Cancel{})
	case "leaving":
		s.report(s.gang(c.subject), strings.Fields(c.rest), gang.Status{State: events.MemberRunning, Leaving: true})
	case "stopped", "succeeded", "failed":
		s.report(s.gang(c.subject), strings.Fields(c.rest), gang.Status{State: events.MemberState(c.verb), EndedAt: s.now})
	default:
		s.t.Fatalf("unknown command %q", c.verb)
	}
}

func (s *scenario) parseGang(text string, defaultSize int) gangOptions {
	options := gangOptions{Size: defaultSize, CPUs: 1, OnPreemption: model.Fail}
	s.parse(text, &options)
	return options
}

// newGang returns a gang that has no record yet, with its id and its place in line.
func (s *scenario) newGang() (g *testGang, id string, arrival uint64) {
	g = new(testGang)
	s.gangs = append(s.gangs, g)
	arrival = uint64(len(s.gangs))
	return g, ids.Gang(ids.Submission(s.now, arrival), 0), arrival
}

func (s *scenario) submit(name string, options gangOptions) {
	for i := range max(1, options.Copies) {
		spec := options.spec(name)
		spec.Size = options.Size
		if options.Copies > 0 {
			spec.Name = fmt.Sprint(name, i+1)
		}
		role := options.role()
		role.Count = options.Size
		role.Min = options.Size
		g, id, arrival := s.newGang()
		s.apply(g, gang.AddPiece{ID: id, Arrival: arrival, Spec: spec, Roles: []model.Role{role}})
	}
}

func (s *scenario) createWorkload(kind, name string, options gangOptions) {
	g, id, arrival := s.newGang()
	g.roster = gang.Roster{ID: id, Arrival: arrival, Spec: options.spec(name), Demand: gang.Demand{Min: options.Size}}
	g.roster.Spec.Workload = &events.Workload{Cluster: "c", Kind: kind, Namespace: "q", Name: cmp.Or(options.Workload, name), UID: id}
	if kind == "job" {
		g.roster.Phase = gang.PhaseOpen
	} else {
		g.roster.WillBeRecreated = true
	}
	s.addPods(g, options)
}

func (s *scenario) addPods(g *testGang, options gangOptions) {
	g.roster.Roles = append(g.roster.Roles, options.role())
	for range options.Size {
		name := fmt.Sprint(g.roster.Spec.Name, "-", g.podsMade)
		g.podsMade++
		g.roster.Pods = append(g.roster.Pods, gang.RosterPod{Pod: gang.Pod{Name: name, UID: name}, Role: len(g.roster.Roles) - 1})
	}
	s.sendRoster(g)
}

func (s *scenario) sendRoster(g *testGang) {
	g.roster.Seq++
	roster := g.roster
	roster.Pods = slices.Clone(roster.Pods)
	s.apply(g, roster)
}

// report gives the named Pods a status. With no names, it does so for every member that has not ended.
func (s *scenario) report(g *testGang, pods []string, status gang.Status) {
	report := gang.Report{Attempt: g.Attempt}
	for rank, m := range g.Members {
		if len(pods) == 0 || slices.Contains(pods, m.Pod.Name) {
			report.Changes = append(report.Changes, gang.Change{Rank: rank, Pod: m.Pod.UID, Status: status})
		}
	}
	s.apply(g, report)
}

// apply gives a gang an input, tells the planner, and prints the gang's end or next attempt.
func (s *scenario) apply(g *testGang, input gang.Input) (applied bool) {
	before := g.Record
	g.Record, applied = gang.Apply(before, input, s.now)
	switch {
	case g.State.Final() && applied:
		s.printf("  (%s)", strings.TrimSpace(fmt.Sprintf("%s has ended: %s %s", g.Name, g.State, g.Reason)))
	case before.Exists() && g.Attempt != before.Attempt:
		s.printf("  (%s begins attempt %d)", g.Name, g.Attempt)
	}
	if !s.lagging {
		s.sendGang(g)
	}
	return applied
}

// applyForPlanner prints an input, which must apply unless the planner lags, and starts any members that it places.
func (s *scenario) applyForPlanner(g *testGang, input gang.Input) {
	s.printf("%s %s", g.Name, describeInput(input))
	applied := s.apply(g, input)
	if s.lagging {
		s.sendGang(g)
	}
	if !applied {
		require.True(s.t, s.lagging, "%s refused %#v", g.Name, input)
		s.printf("  (%s has changed, and refuses that)", g.Name)
		return
	}
	switch input.(type) {
	case gang.Place:
		s.apply(g, gang.Prepared{Attempt: g.Attempt, Cluster: "c"})
		s.apply(g, gang.Bound{Attempt: g.Attempt, Cluster: "c"})
		s.startMembers(g)
	case gang.PlaceJoiners:
		s.startMembers(g)
	}
}

func (s *scenario) startMembers(g *testGang) {
	s.report(g, nil, gang.Status{State: events.MemberRunning, Started: true})
	g.roster.Pods = slices.DeleteFunc(g.roster.Pods, func(pod gang.RosterPod) bool {
		return slices.ContainsFunc(g.Members, func(m gang.Member) bool { return m.Pod.UID == pod.UID })
	})
}
