package slurm

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/services/slurm/plan"
)

// membersTimeout bounds the wait for a cluster's owner, which holds up the pass.
const membersTimeout = time.Second

// batch carries out one list of the planner's actions.
type batch struct {
	*owner
	// silent has the error of each cluster that did not list its members, so that a batch waits for it only once.
	silent map[string]error
}

// carryOut performs the actions in order. It returns an error only if the store or the fence fails.
func (o *owner) carryOut(ctx context.Context, actions []plan.Action) error {
	b := batch{owner: o, silent: map[string]error{}}
	return b.performAll(ctx, actions)
}

// performAll performs each action, and then the actions that follow from its outcome.
func (b *batch) performAll(ctx context.Context, actions []plan.Action) error {
	for _, action := range actions {
		if b.planner.Obsolete(action) {
			continue
		}
		outcome, err := b.perform(ctx, action)
		if err != nil {
			return err
		}
		following := b.planner.Report(action, outcome, time.Now())
		if err := b.performAll(ctx, following); err != nil {
			return err
		}
	}
	return nil
}

// perform puts a failure of Slurm or of a cluster into the outcome, for the planner. Any other failure is its error.
func (b *batch) perform(ctx context.Context, action plan.Action) (outcome plan.Outcome, err error) {
	switch a := action.(type) {
	case plan.Write:
		if err := b.Fence.Check(ctx); err != nil {
			return outcome, err
		}
		outcome = b.callSlurm(ctx, a)
	case plan.Call:
		outcome = b.callSlurm(ctx, a)
	case plan.ListMembers:
		outcome = b.listMembers(ctx, a)
	case plan.Apply:
		err = b.Apply(ctx, gang.Command[gang.Input]{Gang: a.Gang, Input: a.Input})
	case plan.Explain:
		b.waits.Store(a.Gang.ID, a.Wait)
	case plan.Announce:
		err = b.announce(ctx, a)
	case plan.StoreNotes:
		err = b.storeNotes(ctx, a.Notes)
	case plan.Log:
		b.Log.Log(ctx, slog.Level(a.Level), a.Message, a.Attrs...)
	default:
		panic(fmt.Sprintf("slurm: unknown action %T", action))
	}
	return outcome, err
}

func (o *owner) callSlurm(ctx context.Context, call plan.Call) (outcome plan.Outcome) {
	switch c := call.(type) {
	case plan.ReadNodes:
		outcome.Nodes, outcome.Err = o.slurm.Nodes(ctx)
	case plan.ReadStates:
		outcome.States, outcome.Err = o.slurm.States(ctx)
	case plan.ListJobs:
		outcome.Jobs, outcome.Err = o.slurm.Jobs(ctx)
	case plan.ReadJob:
		outcome.Job, outcome.Err = o.slurm.Job(ctx, c.Job)
	case plan.Submit:
		if c.As == "" {
			outcome.JobID, outcome.Err = o.slurm.Submit(ctx, c.Request)
		} else {
			outcome.JobID, outcome.Err = o.slurm.SubmitAs(ctx, c.As, c.Request)
		}
	case plan.Exclude:
		outcome.Err = o.slurm.Exclude(ctx, c.Job, c.Nodes)
	case plan.Signal:
		outcome.Err = o.slurm.Signal(ctx, c.Job, c.Signal)
	case plan.Cancel:
		outcome.Err = o.slurm.Cancel(ctx, c.Job)
	default:
		panic(fmt.Sprintf("slurm: unknown call %T", call))
	}
	return outcome
}

func (b *batch) listMembers(ctx context.Context, a plan.ListMembers) plan.Outcome {
	if err := b.silent[a.Cluster]; err != nil {
		return plan.Outcome{Err: err}
	}
	ctx, cancel := context.WithTimeout(ctx, membersTimeout)
	defer cancel()
	members, err := query.ClusterMembers.Ask(ctx, b.Bus.JetStream().Conn(), a.Cluster, query.MembersRequest{Nodes: a.Nodes}, 0)
	b.silent[a.Cluster] = err

	outcome := plan.Outcome{Err: err}
	for _, m := range members {
		outcome.Members = append(outcome.Members, plan.Member{Gang: m.Gang, Attempt: m.Attempt, Node: m.Node})
	}
	return outcome
}
