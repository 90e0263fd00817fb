package placement_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/config"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/ids"
	"github.com/muster-scheduler/muster/internal/jobfile"
	"github.com/muster-scheduler/muster/internal/placement"
)

var update = flag.Bool("update", false, "rewrite the scenarios' expected output")

// TestScenarios plays each file in testdata. A line that starts with > is a
// command, and lines that start with . continue it. What follows is the
// decisions that it must lead to. The commands are:
//
//	config YAML   sets the configuration, and with it the nodes
//	submit YAML   submits a job file
//	end NAME...   ends gangs, whose members are then gone
//	why NAME      explains a wait
//	restart       replaces the engine with one that loads the records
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
			}
			require.Equal(t, string(want), got)
		})
	}
}

func play(t *testing.T, script string) string {
	s := &scenario{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), engine: placement.New()}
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
	t       *testing.T
	now     time.Time
	config  *config.Config
	engine  *placement.Engine
	records []*gang.Record
	out     strings.Builder
}

func (s *scenario) do(command string) {
	verb := strings.Fields(command)[0]
	rest := strings.TrimSpace(strings.TrimPrefix(command, verb))
	switch verb {
	case "config":
		var err error
		s.config, err = config.Parse("config", []byte(rest))
		require.NoError(s.t, err)
		s.setNodes()
	case "submit":
		s.submit(rest)
	case "end":
		for name := range strings.FieldsSeq(rest) {
			s.end(s.find(name))
		}
	case "why":
		why, _ := s.engine.Explain(s.find(rest).ID)
		s.printf("number %d in line: %s: %s", why.Position, why.Reason, why.Message)
		for _, blocker := range why.BlockedBy {
			s.printf("blocked by %s/%s", blocker.Queue, blocker.Name)
		}
	case "restart":
		s.engine = placement.New()
		s.setNodes()
		for _, r := range s.records {
			s.engine.SetGang(r)
		}
	default:
		s.t.Fatalf("unknown command %q", verb)
	}
	s.decide()
}

func (s *scenario) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *scenario) setNodes() {
	for _, c := range s.config.Clusters {
		s.engine.SetNodes(c.Name, cluster.VirtualNodes(c.Simulated.Nodes))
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
		s.apply(r, gang.Join{ID: ids.Gang(ids.Submission(s.now, seq), 0), Piece: seq, Spec: piece.Spec, Roles: piece.Roles})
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

func (s *scenario) end(r *gang.Record) {
	if s.apply(r, gang.Cancel{}); r.HoldsRoom() {
		report := gang.Report{Attempt: r.Attempt}
		for rank := range r.Members {
			report.Changes = append(report.Changes, gang.Change{Rank: rank, Status: gang.Status{State: events.MemberStopped}})
		}
		s.apply(r, report)
	}
}

func (s *scenario) decide() {
	for _, d := range s.engine.Decide(s.now) {
		r := s.find(d.Gang.ID)
		if d.Wait != nil {
			s.apply(r, *d.Wait)
			s.printf("%s waits: %s: %s", r.Name, r.Reason, r.Message)
			continue
		}
		s.apply(r, *d.Place)
		var nodes []string
		for _, m := range r.Members {
			if nodes = append(nodes, m.Node); len(s.config.Clusters) > 1 {
				nodes[len(nodes)-1] = m.Cluster + "/" + m.Node
			}
		}
		s.printf("%s placed on %s", r.Name, strings.Join(nodes, " "))
	}
}
