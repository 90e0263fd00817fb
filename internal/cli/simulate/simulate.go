// Package simulate replays a trace of jobs through the placement engine, on a
// clock of its own. The engine sees each job's time limit, and learns its run time only once it has ended.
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
	"github.com/muster-scheduler/muster/internal/core/placement/predict"
)

// resource stands for processors or GPUs.
const resource = "units"

// Pool is the nodes that a trace is replayed on.
type Pool struct {
	Nodes int
	// PerNode is how many processors or GPUs each has.
	PerNode         int
	BackfillInOrder bool
	Responsive      bool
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

// Replay runs every job that can run. It calls progress each time that one starts.
func Replay(jobs []Job, pool Pool, progress func(started, of int)) (Result, error) {
	result := Result{Pool: pool}
	if len(jobs) == 0 {
		return result, errors.New("the trace has no jobs; each needs a line of its own, which ends in LF or CRLF")
	}
	for _, job := range jobs {
		result.add(job)
	}
	if len(result.Runs) == 0 {
		return result, fmt.Errorf("no job can run: %d have no size or run time, and %d are larger than the pool", result.Empty, result.TooLarge)
	}
	slices.SortStableFunc(result.Runs, func(a, b Run) int { return cmp.Compare(a.Submit, b.Submit) })
	s := simulation{engine: newEngine(pool), perNode: pool.PerNode, runs: result.Runs, progress: progress}
	if pool.Responsive {
		s.history = predict.NewHistory()
		s.engine.SetHistory(s.history)
	}
	return result, s.run()
}

// add adds a job to the runs, or counts it as left out.
func (r *Result) add(job Job) {
	if job.Size <= 0 || job.Run <= 0 || job.Submit < 0 {
		r.Empty++
		return
	}
	if job.Size > min(r.Pool.Nodes, model.MaxSize)*r.Pool.PerNode {
		r.TooLarge++
		return
	}
	if job.Limit > 0 && job.Run > job.Limit {
		job.Run = job.Limit
		r.Cut++
	}
	r.Runs = append(r.Runs, Run{Job: job})
}

func newEngine(pool Pool) *placement.Engine {
	allocatable := model.Resources{resource: int64(pool.PerNode)}
	nodes := make([]model.Node, pool.Nodes)
	for i := range nodes {
		nodes[i] = model.Node{Name: strconv.Itoa(i), Ready: true, Allocatable: allocatable}
	}
	engine := placement.New(model.PoolSettings{BackfillInOrder: pool.BackfillInOrder, Responsive: pool.Responsive})
	engine.SetNodes("trace", nodes)
	return engine
}

// simulation fills in the runs. A gang's id is the index of its run.
type simulation struct {
	engine   *placement.Engine
	perNode  int
	runs     []Run
	progress func(started, of int)
	// history is nil unless the order is responsive.
	history *predict.History

	submitted, started int
	// running has the indexes of the runs that have started and not ended, sorted by end and then by submission.
	running []int
	// wakeAt is when the engine has asked for its next round, or zero.
	wakeAt time.Time
}

// traceStart is the time that the engine sees at the trace's zero.
var traceStart = time.Unix(0, 0)

func (s *simulation) run() error {
	for s.started < len(s.runs) {
		now, found := s.nextEvent()
		if !found {
			return fmt.Errorf("%d jobs were never placed on the empty pool", len(s.runs)-s.started)
		}
		s.endRuns(now)
		s.submitJobs(now)
		if err := s.decide(now); err != nil {
			return err
		}
	}
	return nil
}

// nextEvent is the time of the next end, submission or round that the engine has asked for.
func (s *simulation) nextEvent() (at time.Duration, found bool) {
	var times []time.Duration
	if len(s.running) > 0 {
		times = append(times, s.runs[s.running[0]].End)
	}
	if s.submitted < len(s.runs) {
		times = append(times, s.runs[s.submitted].Submit)
	}
	if !s.wakeAt.IsZero() {
		times = append(times, s.wakeAt.Sub(traceStart))
	}
	if len(times) == 0 {
		return 0, false
	}
	return slices.Min(times), true
}

func (s *simulation) endRuns(now time.Duration) {
	for len(s.running) > 0 && s.runs[s.running[0]].End <= now {
		s.engine.RemoveGang(strconv.Itoa(s.running[0]))
		s.learn(s.runs[s.running[0]])
		s.running = s.running[1:]
	}
}

func (s *simulation) learn(run Run) {
	if s.history != nil {
		s.history.Add(predict.Key{Submitter: run.User, TimeLimit: run.Limit}, run.Run)
	}
}

func (s *simulation) submitJobs(now time.Duration) {
	for s.submitted < len(s.runs) && s.runs[s.submitted].Submit <= now {
		s.engine.SetGang(s.record(s.submitted))
		s.submitted++
	}
}

func (s *simulation) decide(now time.Duration) error {
	decisions := s.engine.Decide(traceStart.Add(now))
	s.wakeAt = decisions.WakeAt
	for _, placed := range decisions.Placed {
		index, _ := strconv.Atoi(placed.Gang.ID) // record made the id from a number
		run := &s.runs[index]
		run.Start = now
		run.End = now + run.Run
		run.Slots = placed.Slots
		if run.End > 2*maxTime {
			return errors.New("the schedule runs for more than 200 years; check the unit of the times, or add nodes")
		}
		position, _ := slices.BinarySearchFunc(s.running, index, func(a, b int) int {
			return cmp.Or(cmp.Compare(s.runs[a].End, s.runs[b].End), cmp.Compare(a, b))
		})
		s.running = slices.Insert(s.running, position, index)
		s.started++
		s.progress(s.started, len(s.runs))
	}
	return nil
}

// record makes a job a gang of whole nodes, with one more member for what is left over.
func (s *simulation) record(index int) *gang.Record {
	job := s.runs[index].Job
	r := &gang.Record{ID: strconv.Itoa(index), Arrivals: []uint64{uint64(index)}, State: events.StateQueued, Attempt: 1}
	r.Submitter = job.User
	r.SubmittedAt = traceStart.Add(job.Submit)
	r.Since = r.SubmittedAt
	addRole := func(members, size int) {
		if members > 0 && size > 0 {
			needs := model.Needs{Requests: model.Resources{resource: int64(size)}}
			r.Roles = append(r.Roles, model.Role{Count: members, Min: members, TimeLimit: job.Limit, Needs: needs})
		}
	}
	addRole(job.Size/s.perNode, s.perNode)
	addRole(1, job.Size%s.perNode)
	return r
}
