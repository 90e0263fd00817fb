package slurm

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/services/slurm/rest"
)

// A poll asks for every job's state, which is cheap, and then for details.
const (
	// maxChanged is the most jobs that are read one by one. For more, all are listed at once.
	maxChanged = 16
	// browsed is how many unchanged pending jobs are read in turn, and how many running
	// ones. Their states show neither a new reason nor the start of a preemption's grace.
	browsed = 2
	// nodesEvery is in polls.
	nodesEvery = 5
	// listEvery finds the jobs of an owner that was deposed in the middle of a call.
	listEvery = 5 * time.Minute
)

// job is one of ours.
type job struct {
	rest.Job
	// read is when its details were. It is zero for one that is known only from a record.
	read time.Time
	// gone says that Slurm has forgotten it.
	gone bool
	// followed says that this owner submitted it, or has seen it serve a gang. Of any other,
	// the records may not tell the whole story, as when the store has gone back to an older copy.
	followed bool
	// doubt is why it was last left running though no gang needs it.
	doubt string
	// excluded is the digest of the nodes that it was last told to keep off.
	excluded string
	kept     keep
	// released and reminded are when it was first and last told to end.
	released, reminded time.Time
}

func (j *job) pending() bool { return !j.gone && j.State.Has("PENDING") && j.Restarts == 0 }

// running is true from the grant until Slurm begins to take the nodes back. A job that
// is suspended or requeued has lost them too.
func (j *job) running() bool {
	return !j.gone && j.State.Has("RUNNING") && !j.State.Has("COMPLETING") && j.Restarts == 0 && j.Preempted.Time().IsZero()
}

// over reports whether the job holds no node, and never will.
func (j *job) over() bool {
	return j.gone || len(j.State) > 0 && !j.State.Has("PENDING", "RUNNING", "SUSPENDED", "COMPLETING")
}

// ask makes a call, unless one has failed since the last poll. It returns false if
// Slurm did not answer, and otherwise any error that was its answer.
func (o *owner) ask(call func() error) (answered bool, refusal error) {
	if o.trouble == nil {
		refusal = call()
		if !rest.Answered(refusal) {
			o.trouble, refusal = refusal, nil
		}
	}
	return o.trouble == nil, refusal
}

func (o *owner) troubled() bool { return o.trouble != nil }

// troubleForTenants leaves out Slurm's address and the token's path.
func (o *owner) troubleForTenants() string {
	if e, ok := errors.AsType[*rest.Error](o.trouble); ok {
		return e.Error()
	}
	return "Slurm cannot be reached; the log of Muster's slurm service says why"
}

// read makes a call that Slurm has no cause to refuse, and reports whether it worked.
func (o *owner) read(call func() error) bool {
	answered, err := o.ask(call)
	o.trouble = cmp.Or(o.trouble, err)
	return answered && err == nil
}

// poll brings up to date the jobs whose state has changed.
func (o *owner) poll(ctx context.Context) {
	before := o.trouble
	if before != nil && !o.warned {
		o.Log.Warn("Slurm does not answer; gangs wait or run on", "pool", o.pool, "error", before)
	} else if before == nil && o.warned {
		o.Log.Info("Slurm answers again", "pool", o.pool)
	}
	o.trouble, o.warned, o.updates = nil, before != nil, 0
	for _, g := range o.gangs {
		if id := g.Allocation.Job; id != 0 && o.jobs[id] == nil {
			o.jobs[id] = &job{Job: rest.Job{ID: id}}
		}
	}
	if o.nodes.slurm == nil {
		o.readSlurmNodes(ctx)
	}
	if time.Since(o.listed) > listEvery {
		o.list(ctx)
	}
	var states map[int64]rest.State
	if len(o.jobs) == 0 && before == nil || !o.read(func() (err error) { states, err = o.slurm.States(ctx); return err }) {
		return
	}
	jobs := slices.DeleteFunc(o.byAge(), func(j *job) bool { return j.over() || len(j.State) > 0 && slices.Equal(states[j.ID], j.State) })
	listed := time.Now()
	if len(jobs) > maxChanged {
		o.list(ctx)
		jobs = slices.DeleteFunc(jobs, func(j *job) bool { return j.read.After(listed) })
	}
	for _, j := range jobs[:min(len(jobs), maxChanged)] {
		o.readJob(ctx, j)
	}
}

// browse is the part of a poll that no start waits for.
func (o *owner) browse(ctx context.Context) error {
	jobs := slices.DeleteFunc(o.byAge(), func(j *job) bool { return j.over() || time.Since(j.read) < o.settings.PollInterval/2 })
	if len(jobs) > maxChanged && jobs[maxChanged].read.IsZero() { // a burst, none of which has been told why it waits
		o.list(ctx)
		jobs = nil
	}
	// The two sorts take turns apart, so that a long queue does not hide a preemption.
	turns := map[bool]int{}
	for _, j := range jobs {
		turns[j.pending()]++
		if turns[j.pending()] <= browsed {
			o.readJob(ctx, j)
		}
	}
	o.inbox.nudge()
	o.polls++
	if o.polls%nodesEvery != 1 {
		return nil
	}
	o.readSlurmNodes(ctx)
	return o.noteNodes(ctx)
}

func (o *owner) byAge() []*job {
	return slices.SortedFunc(maps.Values(o.jobs), func(a, b *job) int { return cmp.Or(a.read.Compare(b.read), cmp.Compare(a.ID, b.ID)) })
}

func (o *owner) readJob(ctx context.Context, j *job) bool {
	var details rest.Job
	answered, err := o.ask(func() (err error) { details, err = o.slurm.Job(ctx, j.ID); return err })
	switch {
	case !answered:
		return false
	// A Slurm that has lost its state gives the same ids out again.
	case rest.Gone(err) || err == nil && !strings.HasPrefix(details.Name, o.prefix):
		j.gone = true
	case err != nil:
		o.trouble = err
		return false
	default:
		j.Job = details
	}
	j.read = time.Now()
	return true
}

func (o *owner) list(ctx context.Context) {
	var all []rest.Job
	if !o.read(func() (err error) { all, err = o.slurm.Jobs(ctx); return err }) {
		return
	}
	o.listed = time.Now()
	for _, details := range all {
		if strings.HasPrefix(details.Name, o.prefix) {
			j := cmp.Or(o.jobs[details.ID], new(job))
			j.Job, j.read, o.jobs[details.ID] = details, o.listed, j
		}
	}
}
