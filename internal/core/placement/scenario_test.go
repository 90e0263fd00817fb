package placement_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
)

var update = flag.Bool("update", false, "rewrite the scenarios' expected output")

// TestScenarios plays each file in testdata. A line that starts with > is a
// command, and lines that start with . continue it. What follows is the
// decisions that it must lead to. The commands are:
//
//	config YAML   sets the configuration, and with it the nodes
//	submit YAML   submits a job file
//	cancel NAME   asks a gang's members to stop
//	gone NAME...  has the members that were asked to stop go
//	end NAME...   does both
//	crash NAME    fails rank 0, and skips the backoff
//	after TIME    lets time pass
//	why NAME      explains a wait
//	restart       replaces the engine with one that loads the records and nominations
//
// These stand for a Kubernetes cluster, and all but the first five name a workload:
//
//	occupy NODE YAML       sets a node's occupants, as a list of [pods]
//	autoscaler             lists the Pods that lack nodes, and the nominated ones
//	budgets YAML           sets the disruption budgets
//	cordon NODE...         sets which nodes are cordoned
//	refusals NODE YAML     sets what a node's kubelet has refused
//	workload YAML          creates or changes a [workload]
//	pods NAME YAML         gives it more [pods]
//	phase NAME PHASE       sets its phase
//	leaving NAME POD...    begins to delete members
//	stopped NAME POD...    ends members; so do failed and succeeded
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			got := play(t, string(want))
			if *update {
				require.NoError(t, os.WriteFile(file, []byte(got), 0o644))
				return
			}
			require.Equal(t, string(want), got)
		})
	}
}

func play(t *testing.T, script string) string {
	s := &scenario{t: t, now: epoch, refusals: map[string][]model.Refusal{}, rosters: map[string]*gang.Roster{}, occupants: map[string][]model.Occupant{}}
	command := ""
	for line := range strings.Lines(script + "\n") {
		if more, ok := strings.CutPrefix(line, ". "); ok {
			command += more
		} else if command != "" {
			s.do(command)
			command = ""
		}
		if next, ok := strings.CutPrefix(line, "> "); ok {
			command = next
		}
		if strings.ContainsAny(line[:1], ">.#\n") {
			s.out.WriteString(line)
		}
	}
	return strings.TrimSuffix(s.out.String(), "\n")
}

type scenario struct {
	t        *testing.T
	now      time.Time
	config   *config.Config
	engine   *placement.Engine
	records  []*gang.Record
	refusals map[string][]model.Refusal
	out      strings.Builder

	rosters   map[string]*gang.Roster
	occupants map[string][]model.Occupant
	cordoned  []string
}

func (s *scenario) do(command string) {
	verb := strings.Fields(command)[0]
	rest := strings.TrimSpace(strings.TrimPrefix(command, verb))
	switch verb {
	case "config":
		var err error
		s.config, err = config.Parse("config", []byte(rest))
		require.NoError(s.t, err)
		if s.engine != nil {
			s.engine.SetSettings(s.config.Placement(s.config.Pools[0]))
		}
		s.setNodes()
	case "submit":
		s.submit(rest)
	case "cancel", "gone", "end":
		for name := range strings.FieldsSeq(rest) {
			if verb != "gone" {
				s.apply(s.find(name), gang.Cancel{})
			}
			if verb != "cancel" {
				s.gone(s.find(name))
			}
		}
	case "crash":
		r := s.find(rest)
		s.apply(r, gang.Report{Attempt: r.Attempt, Changes: []gang.Change{{Status: gang.Status{State: events.MemberFailed}}}})
		s.gone(r)
		s.apply(r, gang.Expire{Deadline: r.Deadline})
	case "after":
		d, err := time.ParseDuration(rest)
		require.NoError(s.t, err)
		s.now = s.now.Add(d)
	case "why":
		why, _ := s.engine.Explain(s.find(rest).ID, s.now)
		s.printf("number %d in line: %s", why.Position, strings.ReplaceAll(why.Message, "; ", ";\n  "))
	case "autoscaler":
		s.printForAutoscaler()
	case "restart":
		nominations := s.engine.Nominations()
		s.engine = nil
		s.setNodes()
		for _, r := range s.records {
			s.engine.SetGang(r)
		}
		for _, nomination := range nominations {
			require.True(s.t, s.engine.Restore(nomination))
		}
	default:
		s.onKubernetes(verb, rest)
	}
	s.decide()
}

func (s *scenario) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *scenario) setNodes() {
	if s.engine == nil {
		s.engine = placement.New(s.config.Placement(s.config.Pools[0]))
		for node, occupants := range s.occupants {
			s.engine.SetOccupants(s.config.Clusters[0].Name, node, occupants)
		}
	}
	for _, c := range s.config.Clusters {
		nodes := cluster.VirtualNodes(c.Simulated.Nodes)
		for i := range nodes {
			nodes[i].Cordoned = nodes[i].Cordoned || slices.Contains(s.cordoned, nodes[i].Name)
			nodes[i].Refusals = s.refusals[nodes[i].Name]
		}
		s.engine.SetNodes(c.Name, nodes)
	}
}

func (s *scenario) submit(text string) {
	file := jobfile.Read([]byte(text), "", &s.config.Rules)
	for _, fault := range file.Errors {
		s.printf("rejected: %s: %s", fault.Path, fault.Message)
	}
	for _, piece := range file.Pieces {
		r, seq := new(gang.Record), uint64(len(s.records)+1)
		s.records = append(s.records, r)
		s.apply(r, gang.AddPiece{ID: ids.Gang(ids.Submission(s.now, seq), 0), Arrival: seq, Spec: piece.Spec, Roles: piece.Roles})
	}
}

func (s *scenario) find(nameOrID string) *gang.Record {
	for _, r := range s.records {
		if r.Name == nameOrID || r.ID == nameOrID {
			return r
		}
	}
	s.t.Fatalf("there is no gang %s", nameOrID)
	return nil
}

func (s *scenario) apply(r *gang.Record, in gang.Input) {
	var applied bool
	*r, applied = gang.Apply(*r, in, s.now)
	require.True(s.t, applied, "%s refused %#v", r.Name, in)
	s.engine.SetGang(r)
}

func (s *scenario) gone(r *gang.Record) {
	if changes := stopped(r); r.HoldsRoom() && len(changes.Changes) > 0 {
		s.apply(r, changes)
	}
}

// stopped reports as gone the members that have been asked to stop.
func stopped(r *gang.Record) gang.Report {
	report := gang.Report{Attempt: r.Attempt}
	for rank, m := range r.Members {
		if !m.State.Ended() && (m.Preempted || r.State == events.StateStopping) {
			report.Changes = append(report.Changes, gang.Change{Rank: rank, Pod: m.Pod.UID, Status: gang.Status{State: events.MemberStopped}})
		}
	}
	return report
}

// starting is the inputs that take a gang from its placement to running.
func starting(r *gang.Record, p placement.Placement) []gang.Input {
	var prepared, bound []gang.Input
	report, seen := gang.Report{Attempt: p.Attempt}, map[string]bool{}
	placed, _ := gang.Apply(*r, p.Place, epoch)
	for rank, slot := range placed.Members {
		if !seen[slot.Cluster] {
			prepared = append(prepared, gang.Prepared{Attempt: p.Attempt, Cluster: slot.Cluster})
			bound = append(bound, gang.Bound{Attempt: p.Attempt, Cluster: slot.Cluster})
			seen[slot.Cluster] = true
		}
		report.Changes = append(report.Changes, gang.Change{Rank: rank, Pod: slot.Pod.UID, Status: gang.Status{State: events.MemberRunning, Started: true}})
	}
	return slices.Concat([]gang.Input{p.Place}, prepared, bound, []gang.Input{report})
}

func (s *scenario) decide() {
	d := s.engine.Decide(s.now)
	for _, p := range d.Placed {
		s.start(p)
	}
	for _, joined := range d.Joined {
		s.join(joined)
	}
	for _, nomination := range d.Preemptions {
		for _, v := range nomination.Victims {
			s.preempt(v)
		}
	}
	for _, ref := range d.Waiting {
		r := s.find(ref.ID)
		wait, _ := s.engine.Explain(ref.ID, s.now)
		s.apply(r, wait)
		s.printf("%s waits: %s", r.Name, wait.Reason)
	}
	if len(s.rosters) > 0 && !d.Empty() { // a workload's Pods may join once it has started
		s.decide()
	}
}

func (s *scenario) start(p placement.Placement) {
	r := s.find(p.Gang.ID)
	for _, in := range starting(r, p) {
		s.apply(r, in)
	}
	s.bound(r)
	loan := ""
	if p.Lender != "" {
		loan = ", on loan from " + s.find(p.Lender).Name
	}
	s.printf("%s starts on %s%s", r.Name, s.nodes(p.Slots), loan)
}

func (s *scenario) preempt(v gang.Victim) {
	r := s.find(v.Gang.ID)
	if r.State == events.StateStopping {
		return
	}
	ranks := ""
	if len(v.Input.Ranks) > 0 {
		ranks = fmt.Sprint(" ranks ", v.Input.Ranks)
	}
	s.apply(r, v.Input)
	s.printf("%s%s: %s", r.Name, ranks, v.Input.Message)
}

func (s *scenario) nodes(slots []gang.Slot) string {
	var names []string
	for _, slot := range slots {
		names = append(names, slot.Node)
		if len(s.config.Clusters) > 1 {
			names[len(names)-1] = slot.Cluster + "/" + slot.Node
		}
	}
	if len(names) > 12 {
		return fmt.Sprint(len(slices.Compact(slices.Sorted(slices.Values(names)))), " nodes")
	}
	return strings.Join(names, " ")
}
