package plan_test

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/services/slurm/api"
	"github.com/muster-scheduler/muster/services/slurm/plan"
)

var (
	errUnreachable = errors.New("dial slurmrestd:6820: connection refused")
	errLostReply   = errors.New("the reply is lost")
	errCrash       = errors.New("the owner dies before the reply")
)

// errorSummaries are Slurm's words for the errors that the scenarios use.
var errorSummaries = map[int]string{
	-1:   "Unspecified error",
	11:   "Resource temporarily unavailable",
	2000: "Invalid partition name specified",
	2002: "Access/permission denied",
	2014: "Requested node configuration is not available",
	2017: "Invalid job id specified",
	2018: "Invalid node name specified",
	2113: "Invalid group id",
}

func slurmError(number int) error { return &api.Error{Number: number, Summary: errorSummaries[number]} }

// fakeSlurm schedules nothing. A job stays pending until a command grants it.
type fakeSlurm struct {
	nodes  []api.Node
	jobs   []*api.Job
	lastID int64
	// mode is "up", "down", "refuses-token", or "ignores-signals", in which a released job runs on.
	mode string
	// answers are for the next submissions. Each is "ok", an error's number, "lost" if Slurm takes
	// the job and the reply is lost, "crash" if the owner dies instead, or "hang" if Slurm never sees it.
	answers []string
}

// jobOptions are the fields of the command "state". Those that are left out stay as they are.
type jobOptions struct {
	// State has its flags after a +, as in RUNNING+COMPLETING.
	State      string
	Name       string
	Reason     string
	FailedNode string
	Restarts   int
	// StartsIn is how far off the expected start is.
	StartsIn string
	// InGrace says that a preemption's grace time has begun.
	InGrace bool
}

func (f *fakeSlurm) addNode(name string) {
	f.nodes = append(f.nodes, api.Node{Name: name, State: api.State{"IDLE"}})
}

func (f *fakeSlurm) job(id int64) *api.Job {
	if i := slices.IndexFunc(f.jobs, func(j *api.Job) bool { return j.ID == id }); i >= 0 {
		return f.jobs[i]
	}
	return nil
}

func (f *fakeSlurm) rewind(firstForgotten int64) {
	f.jobs = slices.DeleteFunc(f.jobs, func(j *api.Job) bool { return j.ID >= firstForgotten })
	f.lastID = firstForgotten - 1
}

func (f *fakeSlurm) answer(call plan.Call) plan.Outcome {
	switch f.mode {
	case "down":
		return plan.Outcome{Err: errUnreachable}
	case "refuses-token":
		return plan.Outcome{Err: &api.Error{Status: 511, Number: 1007}}
	}
	switch c := call.(type) {
	case plan.ReadNodes:
		return plan.Outcome{Nodes: slices.Clone(f.nodes)}
	case plan.ReadStates, plan.ListJobs:
		return f.list()
	case plan.ReadJob:
		if j := f.job(c.Job); j != nil {
			return plan.Outcome{Job: *j}
		}
		return plan.Outcome{Err: slurmError(2017)}
	case plan.Submit:
		return f.submit(c.Request)
	case plan.Signal:
		if f.mode != "ignores-signals" {
			f.job(c.Job).State = api.State{"COMPLETED"}
		}
	case plan.Cancel:
		f.job(c.Job).State = api.State{"CANCELLED"}
	}
	return plan.Outcome{}
}

func (f *fakeSlurm) list() plan.Outcome {
	outcome := plan.Outcome{States: map[int64]api.State{}}
	for _, j := range f.jobs {
		outcome.States[j.ID] = j.State
		outcome.Jobs = append(outcome.Jobs, *j)
	}
	return outcome
}

func (f *fakeSlurm) submit(request api.Request) plan.Outcome {
	answer := "ok"
	if len(f.answers) > 0 {
		answer = f.answers[0]
		f.answers = f.answers[1:]
	}
	if number, err := strconv.Atoi(answer); err == nil {
		return plan.Outcome{Err: slurmError(number)}
	}
	if answer == "hang" {
		return plan.Outcome{Err: errLostReply}
	}
	f.lastID++
	f.jobs = append(f.jobs, &api.Job{ID: f.lastID, Name: request.Name, State: api.State{"PENDING"}, Reason: "None"})
	switch answer {
	case "lost":
		return plan.Outcome{Err: errLostReply}
	case "crash":
		return plan.Outcome{Err: errCrash}
	}
	return plan.Outcome{JobID: f.lastID}
}

func (s *scenario) changeSlurm(c command) {
	switch c.verb {
	case "slurm":
		require.Contains(s.t, []string{"up", "down", "refuses-token", "ignores-signals"}, c.subject)
		s.slurm.mode = c.subject
	case "answers":
		s.slurm.answers = strings.Fields(c.arguments())
	case "drain":
		node := s.slurmNode(c.subject)
		node.State = api.State{"IDLE", "DRAIN"}
		node.Reason = c.rest
	case "resume":
		s.slurmNode(c.subject).State = api.State{"IDLE"}
	case "forget":
		forgotten := s.slurmJob(c.subject)
		s.slurm.jobs = slices.DeleteFunc(s.slurm.jobs, func(j *api.Job) bool { return j == forgotten })
	case "grant":
		j := s.slurmJob(c.subject)
		j.State = api.State{"RUNNING"}
		j.Reason = "None"
		j.Resources = api.Resources{}
		for name := range strings.FieldsSeq(c.rest) {
			j.Resources.Nodes.Allocation = append(j.Resources.Nodes.Allocation, api.AllocatedNode{Name: name})
		}
	case "state":
		first, last, _ := strings.Cut(c.subject, "-")
		for id := s.slurmJob(first).ID; id <= s.slurmJob(cmp.Or(last, first)).ID; id++ {
			s.changeJob(s.slurm.job(id), c.rest)
		}
	}
}

func (s *scenario) changeJob(j *api.Job, text string) {
	options := jobOptions{State: j.State.String(), Name: j.Name, Reason: j.Reason, FailedNode: j.FailedNode, Restarts: j.Restarts}
	s.parse(text, &options)
	j.State = strings.Split(options.State, "+")
	j.Name = options.Name
	j.Reason = options.Reason
	j.FailedNode = options.FailedNode
	j.Restarts = options.Restarts
	if options.InGrace {
		j.Preempted = api.Positive(s.now.Unix())
	}
	if options.StartsIn != "" {
		delay, err := time.ParseDuration(options.StartsIn)
		require.NoError(s.t, err)
		j.Start = api.Positive(s.now.Add(delay).Unix())
	}
}

func (s *scenario) slurmJob(id string) *api.Job {
	number, err := strconv.ParseInt(id, 10, 64)
	require.NoError(s.t, err)
	j := s.slurm.job(number)
	require.NotNil(s.t, j, "Slurm has no job %s, after:\n%s", id, &s.out)
	return j
}

func (s *scenario) slurmNode(name string) *api.Node {
	i := slices.IndexFunc(s.slurm.nodes, func(n api.Node) bool { return n.Name == name })
	require.NotEqual(s.t, -1, i, "Slurm has no node %s", name)
	return &s.slurm.nodes[i]
}
