package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/services/slurm/api"
)

// job is a Slurm job of this installation and pool, and what the planner remembers about it.
type job struct {
	// Job has only an id if a gang's record names the job and Slurm has not yet been asked.
	api.Job
	// readAt is when the details were last read. It is zero if they never were.
	readAt time.Time
	// gone says that Slurm has forgotten the job.
	gone bool
	// grantedAgain says that Slurm has forgotten the job's grant, and has given it other nodes.
	grantedAgain bool
	// followed says that this planner submitted the job, or has seen it serve a gang. The records may
	// be wrong about any other job, as when the store has gone back to an older copy.
	followed bool
	// unusableDigest identifies the unusable nodes that the job last excluded.
	unusableDigest string
	// givenUp says that the job was granted nodes that its gang cannot use.
	givenUp bool
	// kept is set while the job is kept for a workload's next Pods.
	kept *handover

	// releasedAt is when the job was first told to end.
	releasedAt time.Time
	// releaseTriedAt is when the job was last told to end, or was left running.
	releaseTriedAt time.Time
	// leftRunningBecause is why the job was last left running although no gang needs it.
	leftRunningBecause string
}

// known reports whether anything is known of the job's state.
func (j *job) known() bool { return j.gone || len(j.State) > 0 }

// pending reports whether the job waits for its first grant.
func (j *job) pending() bool { return !j.gone && j.State.Has("PENDING") && j.Restarts == 0 }

// running is true from the grant until Slurm begins to take the nodes back. A job that
// is suspended or requeued has lost its nodes too.
func (j *job) running() bool {
	losingNodes := j.State.Has("COMPLETING") || j.Restarts > 0 || j.preempted() || j.grantedAgain
	return !j.gone && j.State.Has("RUNNING") && !losingNodes
}

// mayBeRunning is also true of a job that a new owner has yet to read.
func (j *job) mayBeRunning() bool { return j.running() || !j.known() }

// preempted is true from the start of a preemption's grace time, during which the state is still RUNNING.
func (j *job) preempted() bool { return !j.Preempted.Time().IsZero() }

// over reports whether the job holds no node, and never will.
func (j *job) over() bool {
	if j.gone {
		return true
	}
	return j.known() && !j.State.Has("PENDING", "RUNNING", "SUSPENDED", "COMPLETING")
}

func (j *job) released() bool { return !j.releasedAt.IsZero() }

// available reports whether a gang whose job would have this name may take this job.
func (j *job) available() bool {
	if j.released() || j.givenUp {
		return false
	}
	return j.pending() || j.running()
}

func (p *Planner) jobsByID() []*job {
	return slices.SortedFunc(maps.Values(p.jobs), func(a, b *job) int { return cmp.Compare(a.ID, b.ID) })
}
