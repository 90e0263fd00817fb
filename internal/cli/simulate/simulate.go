// Package simulate replays a trace of jobs through the placement engine, on a
// clock of its own. The engine sees each job's time limit, never its run time.
package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

// resource stands for processors or GPUs.
const resource = "units"

// Pool is the nodes that a trace is replayed on.
type Pool struct {
	Nodes int
	// PerNode is how many processors or GPUs each has.
	PerNode         int
	BackfillInOrder bool
}

// Run is what became of a job.
type Run struct {
	Job
	Start, End time.Duration
	// Slots has one for each member. All but the last take a whole node.
	Slots []gang.Slot
}

// Result is a finished replay.
type Result struct {
	Pool Pool
	// Runs are in the order of submission.
	Runs []Run
	// Empty counts the jobs left out for having no size or run time, and TooLarge
	// those larger than the pool. Cut counts those stopped at their time limit.
	Empty, TooLarge, Cut int
}

// Replay runs every job that can run. It calls progress as they start.
func Replay(jobs []Job, pool Pool, progress func(started, of int)) (Result, error) {
	result := Result{Pool: pool}
	if len(jobs) == 0 {
		return result, errors.New("the trace has no jobs; each needs a line of its own, which ends in LF or CRLF")
	}
	for _, job := range jobs {
		switch {
		case job.Size <= 0 || job.Run <= 0 || job.Submit < 0:
			result.Empty++
		case job.Size > min(pool.Nodes, model.MaxSize)*pool.PerNode:
			result.TooLarge++
		default:
			if job.Limit > 0 && job.Run > job.Limit {
				job.Run = job.Limit
				result.Cut++
			}
			result.Runs = append(result.Runs, Run{Job: job})
		}
	}
	if len(result.Runs) == 0 {
		return result, fmt.Errorf("no job can run: %d have no size or run time, and %d are larger than the pool", result.Empty, result.TooLarge)
	}
	slices.SortStableFunc(result.Runs, func(a, b Run) int { return cmp.Compare(a.Submit, b.Submit) })
	return result, replay(result.Runs, pool, progress)
}

func replay(runs []Run, pool Pool, progress func(started, of int)) error {
	engine := placement.New(model.PoolSettings{BackfillInOrder: pool.BackfillInOrder})
	nodes, each := make([]model.Node, pool.Nodes), model.Resources{resource: int64(pool.PerNode)}
	for i := range nodes {
		nodes[i] = model.Node{Name: strconv.Itoa(i), Ready: true, Allocatable: each}
	}
	engine.SetNodes("trace", nodes)

	var running []int // by end
	for next, started := 0, 0; started < len(runs); {
		var now time.Duration
		switch {
		case len(running) > 0 && (next == len(runs) || runs[running[0]].End < runs[next].Submit):
			now = runs[running[0]].End
		case next < len(runs):
			now = runs[next].Submit
		default:
			return fmt.Errorf("%d jobs were never placed on the empty pool", len(runs)-started)
		}
		for ; len(running) > 0 && runs[running[0]].End <= now; running = running[1:] {
			engine.RemoveGang(strconv.Itoa(running[0]))
		}
		for ; next < len(runs) && runs[next].Submit <= now; next++ {
			engine.SetGang(record(next, runs[next].Job, pool.PerNode))
		}
		for _, p := range engine.Decide(time.Unix(0, int64(now))).Placed {
			i, _ := strconv.Atoi(p.Gang.ID) // it is one of ours
			runs[i].Start, runs[i].End, runs[i].Slots = now, now+runs[i].Run, p.Slots
			if runs[i].End > 2*maxTime {
				return errors.New("the schedule runs for more than 200 years; check the unit of the times, or add nodes")
			}
			at, _ := slices.BinarySearchFunc(running, i, func(a, b int) int { return cmp.Compare(runs[a].End, runs[b].End) })
			running, started = slices.Insert(running, at, i), started+1
			progress(started, len(runs))
		}
	}
	return nil
}

// record makes a job a gang of whole nodes, and one member for what is left over.
func record(i int, job Job, perNode int) *gang.Record {
	r := &gang.Record{ID: strconv.Itoa(i), Arrivals: []uint64{uint64(i)}, State: events.StateQueued, Attempt: 1}
	add := func(count, size int) {
		if count > 0 && size > 0 {
			r.Roles = append(r.Roles, model.Role{Count: count, Min: count, TimeLimit: job.Limit, Needs: model.Needs{Requests: model.Resources{resource: int64(size)}}})
		}
	}
	add(job.Size/perNode, perNode)
	add(1, job.Size%perNode)
	return r
}
