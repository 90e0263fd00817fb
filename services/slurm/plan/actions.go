package plan

import (
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/services/slurm/api"
)

// Action is something that the planner's caller must do. It is one of the types in this file.
type Action interface{ isAction() }

// Call is an action that calls Slurm.
type Call interface {
	Action
	isCall()
}

// Write is a call that changes something in Slurm. Only the pool's present owner may make it.
type Write interface {
	Call
	isWrite()
}

// An action's type embeds one of these to say which interfaces it has.
type (
	action struct{}
	call   struct{ action }
	write  struct{ call }
)

func (action) isAction() {}
func (call) isCall()     {}
func (write) isWrite()   {}

// ReadNodes asks Slurm for its nodes.
type ReadNodes struct{ call }

// ReadStates asks Slurm for the state of every job, which is cheap.
type ReadStates struct{ call }

// ListJobs asks Slurm for the details of every job, which is costly.
type ListJobs struct {
	call
	// changed are the jobs to read singly if the list lacks them.
	changed []*job
}

// ReadJob asks Slurm for one job's details.
type ReadJob struct {
	call
	Job int64
	// toRelease is set if the job is read in order to release it.
	toRelease *job
}

// Submit submits a job.
type Submit struct {
	write
	Request api.Request
	// As is the user whose rights the call has. If it is empty, the call has the token's rights.
	As string

	submission *submission
	// probesRights says that the job only tests the user's rights.
	probesRights bool
}

// Exclude replaces the excluded nodes of a pending job.
type Exclude struct {
	write
	Job   int64
	Nodes []string

	unusableDigest string
}

// Signal sends a signal to a job's script and all its steps.
type Signal struct {
	write
	Job    int64
	Signal string
}

// Cancel cancels a job.
type Cancel struct {
	write
	Job int64
}

// ListMembers asks a cluster which of the installation's members are alive on some nodes.
type ListMembers struct {
	action
	Cluster string
	Nodes   []string

	// job is the job on those nodes, and laterClusters are the clusters still to ask about it.
	job           *job
	laterClusters []string
}

// Apply gives a gang an input. The caller passes the resulting record to [Planner.SetGang].
type Apply struct {
	action
	Gang  gang.Ref
	Input gang.Input
}

// Explain sets the answer to the question why a gang waits. The answer holds while the gang [Waits].
type Explain struct {
	action
	Gang gang.Ref
	Wait gang.Wait
}

// Announce publishes an event about a node.
type Announce struct {
	action
	Kind events.Kind
	Node events.Node
}

// StoreNotes replaces the stored notes on all of the pool's nodes.
type StoreNotes struct {
	action
	Notes map[NodeID]Note
}

// Log writes a line to the service's log.
type Log struct {
	action
	Level   Level
	Message string
	// Attrs are alternating keys and values.
	Attrs []any
}

// Level is the severity of a [Log]. The values are those of log/slog.
type Level int

// The levels.
const (
	LevelInfo  Level = 0
	LevelWarn  Level = 4
	LevelError Level = 8
)

// Outcome is what came of an action. Only a [Call] and [ListMembers] have anything to fill in.
type Outcome struct {
	// Err is why the action failed. Slurm's own errors are of type [api.Error].
	Err error

	Nodes   []api.Node          // of ReadNodes
	States  map[int64]api.State // of ReadStates
	Jobs    []api.Job           // of ListJobs
	Job     api.Job             // of ReadJob
	JobID   int64               // of Submit
	Members []Member            // of ListMembers
}

// Member says that an attempt of a gang has a live member on a node.
type Member struct {
	Gang    gang.Ref
	Attempt int
	Node    string
}

// answered reports whether Slurm did what it was asked, or itself refused to.
func (o *Outcome) answered() bool { return o.Err == nil || api.Answered(o.Err) }

// Obsolete reports whether an action must be dropped, because of the outcome of an earlier action.
func (p *Planner) Obsolete(a Action) bool {
	switch a.(type) {
	case Submit:
		return p.unavailable() || !p.KnowsAllJobs()
	case Call:
		return p.unavailable()
	}
	return false
}

// Report takes the outcome of an action, and returns the actions that follow from it.
func (p *Planner) Report(a Action, outcome Outcome, now time.Time) []Action {
	if _, isCall := a.(Call); isCall && !outcome.answered() {
		p.setOutage(outcome.Err)
	}
	switch a := a.(type) {
	case ReadNodes:
		p.afterReadNodes(outcome)
	case ReadStates:
		return p.afterReadStates(outcome, now)
	case ListJobs:
		return p.afterListJobs(a, outcome, now)
	case ReadJob:
		return p.afterReadJob(a, outcome, now)
	case Submit:
		return p.afterSubmit(a, outcome, now)
	case Exclude:
		p.afterExclude(a, outcome)
	case Signal:
		p.afterRelease(a.Job, outcome, now)
	case Cancel:
		p.afterRelease(a.Job, outcome, now)
	case ListMembers:
		return p.afterListMembers(a, outcome, now)
	}
	return nil
}
