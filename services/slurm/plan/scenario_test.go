package plan_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/services/slurm/plan"
)

var update = flag.Bool("update", false, "rewrite the scenarios' expected output")

// TestScenarios plays each file in testdata against the real state machine and a fake Slurm. A line that
// starts with > is a command, and the lines below it are the actions that it must lead to. Commands that
// are joined by " && " happen together, before the planner sees any of them.
//
// The pool has the nodes n1 to n4, each with 4 CPUs, in cluster c. Gangs are in queue q. The poll interval
// is 1s, and keepAllocation is 10s. A gang's members start as soon as it is placed.
//
// These commands are followed by passes, with no poll:
//
//	submit GANG YAML       submits a gang; see [gangOptions]
//	job GANG YAML          creates a Kubernetes Job's gang, whose Pods are GANG-0, GANG-1...
//	group GANG YAML        creates the gang of a LeaderWorkerSet's group
//	pods GANG YAML         gives a workload more Pods
//	delete GANG POD        deletes a Pod that is not bound
//	demand GANG YAML       changes a workload's [gang.Demand]
//	cancel GANG            cancels a gang
//	leaving GANG [POD...]  begins to delete members, or all of them
//	stopped GANG [POD...]  ends members, or all of them; so do succeeded and failed
//	node NODE YAML         changes fields of a cluster's [model.Node]
//	remove NODE...         takes nodes out of the cluster
//	occupy NODE YAML       sets a node's occupants
//	observe down|up        stops or resumes the cluster's answers about its members
//	why GANG               asks why a gang waits
//	lag on|off             keeps changes of the gangs from the planner, or gives it their latest records
//	trace on|off           shows or hides reads, questions to the cluster, and where another pass begins
//	backup                 copies the store
//	rewind ID              has Slurm forget that job and all later ones, and give their ids out again
//	shutdown               ends the owner's term
//
// These change Slurm's side or the owner, and are followed by one poll:
//
//	grant ID NODE...       starts a job
//	state ID[-ID] YAML     changes a job, or a range of jobs; see [jobOptions]
//	forget ID              has Slurm forget a job
//	drain NODE REASON      drains a node; resume NODE undoes that
//	slurm MODE             sets how Slurm answers; see [fakeSlurm]
//	answers ANSWER...      sets the answers to the next submissions; see [fakeSlurm]
//	restart [YAML]         replaces the owner, and changes fields of its [plan.Settings]
//	restore                takes the store back to the backup, and replaces the owner
//	after DURATION         lets time pass, with a poll each second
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

// play returns the script with the actions that each command led to, in place of those that it expects.
func play(t *testing.T, script string) string {
	s := newScenario(t)
	for line := range strings.Lines(script) {
		if strings.ContainsAny(line[:1], ">#\n") {
			s.out.WriteString(line)
		}
		if commands, ok := strings.CutPrefix(line, "> "); ok {
			s.do(strings.Split(commands, " && "))
		}
	}
	return s.withGangNames(s.out.String())
}

// scenario is everything around a planner: the store, one cluster, Slurm and the clock.
type scenario struct {
	t     *testing.T
	now   time.Time
	out   strings.Builder
	trace bool

	settings plan.Settings
	// planner is nil while the pool has no owner.
	planner *plan.Planner
	// lagging says that the planner gets a record only in answer to an input of its own.
	lagging bool
	waits   map[string]gang.Wait
	notes   map[plan.NodeID]plan.Note

	gangs       []*testGang
	nodes       []model.Node
	occupants   map[string][]model.Occupant
	observeDown bool
	slurm       fakeSlurm
}

func newScenario(t *testing.T) *scenario {
	s := &scenario{
		t:   t,
		now: time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC),
		settings: plan.Settings{
			Installation:   "test",
			Pool:           "hpc",
			Clusters:       []string{"c"},
			PollInterval:   time.Second,
			KeepAllocation: 10 * time.Second,
		},
		occupants: map[string][]model.Occupant{},
	}
	for _, name := range []string{"n1", "n2", "n3", "n4"} {
		s.nodes = append(s.nodes, model.Node{Name: name, Ready: true, Allocatable: model.Resources{"cpu": 4000}})
		s.slurm.addNode(name)
	}
	s.startOwner()
	s.poll()
	s.out.Reset()
	return s
}

func (s *scenario) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *scenario) parse(text string, into any) {
	require.NoError(s.t, yaml.UnmarshalStrict([]byte(text), into), text)
}

// command is a verb, its first argument, and the rest of its line.
type command struct{ verb, subject, rest string }

func parseCommand(text string) command {
	verb, arguments, _ := strings.Cut(strings.TrimSpace(text), " ")
	subject, rest, _ := strings.Cut(arguments, " ")
	return command{verb: verb, subject: subject, rest: rest}
}

func (c command) arguments() string { return c.subject + " " + c.rest }

func (s *scenario) do(commands []string) {
	polls := 0
	for _, text := range commands {
		polls = max(polls, s.change(parseCommand(text)))
	}
	if polls == 0 {
		s.passUntilIdle()
	}
	for range polls {
		s.now = s.now.Add(time.Second)
		s.poll()
	}
}

// change carries out one command, and returns how many polls must follow it.
func (s *scenario) change(c command) (polls int) {
	switch c.verb {
	case "after":
		duration, err := time.ParseDuration(c.subject)
		require.NoError(s.t, err)
		return int(duration / time.Second)
	case "restart":
		s.parse(c.arguments(), &s.settings)
		s.startOwner()
		return 1
	case "restore":
		s.restore()
		s.startOwner()
		return 1
	case "grant", "state", "forget", "drain", "resume", "slurm", "answers":
		s.changeSlurm(c)
		return 1
	case "node", "remove", "occupy", "observe":
		s.changeCluster(c)
	case "rewind":
		s.slurm.rewind(s.slurmJob(c.subject).ID)
	case "backup":
		s.backUp()
	case "shutdown":
		s.shutDown()
	case "lag":
		s.setLagging(c.subject == "on")
	case "trace":
		s.trace = c.subject == "on"
	case "why":
		wait := s.waits[s.gang(c.subject).ID]
		s.printf("%s: %s", cmp.Or(wait.Reason, "no reason"), cmp.Or(wait.Message, "no message"))
	default:
		s.changeGang(c)
	}
	return 0
}
