package load

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// userPlan is what one simulated user does with one gang.
type userPlan struct {
	// files has more than one file if the gang is split into pieces, or if a file is sent twice.
	files []jobFile
	// job is set in place of all else if the gang is a Kubernetes Job.
	job *history.Job
	// concurrent sends the files all at once. Otherwise each is sent after the verdict on the previous file.
	concurrent bool
	// resubmitAfterEnd sends each file again after its gang has ended.
	resubmitAfterEnd bool
	// cancel cancels the gang once that has reached the stage cancelAt.
	cancel   bool
	cancelAt stage
}

// mix draws random user plans. Every gang that it draws fits on its pool when the pool is empty.
//
// The seed fixes the plans, so adding, removing or reordering a draw changes the load of every seed.
type mix struct {
	random *rand.Rand
	// prefix begins every name and id. It differs from run to run, or Muster would take a second run's files for duplicates.
	prefix    string
	gangCount int
	queues    []queue
	// longest is the longest time for which a member runs.
	longest time.Duration
	// wholeSeconds is set if members may be Pods, whose status has no finer times.
	wholeSeconds bool
	// ledgerPath is empty if no gang may go to a local cluster.
	ledgerPath string
	// cancelIncomplete is set if a gang that lacks a piece might not reach its assembly timeout during the drain.
	cancelIncomplete bool
}

func newMix(settings *config.Config, setup history.Setup, options Options) (*mix, error) {
	queues, err := usableQueues(settings.Queues, setup)
	if err != nil {
		return nil, err
	}
	return &mix{
		random:           rand.New(rand.NewPCG(options.Seed, 0)),
		prefix:           "load-" + strconv.FormatInt(time.Now().UnixMicro(), 36),
		queues:           queues,
		longest:          options.Longest,
		wholeSeconds:     options.Kubernetes != nil,
		ledgerPath:       options.Ledger,
		cancelIncomplete: setup.AssemblyTimeout > options.Drain/2,
	}, nil
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// drawChance draws true in the given percentage of calls.
func (m *mix) drawChance(percent float64) bool { return m.random.Float64()*100 < percent }

// drawCount draws a number from 1 to most.
func (m *mix) drawCount(most int) int { return 1 + m.random.IntN(most) }

// drawDuration draws a duration between two percentages of the longest.
func (m *mix) drawDuration(lowPercent, highPercent float64) time.Duration {
	percent := lowPercent + m.random.Float64()*(highPercent-lowPercent)
	return m.round(time.Duration(percent / 100 * float64(m.longest)))
}

// round returns a duration for which a member can run.
func (m *mix) round(duration time.Duration) time.Duration {
	if m.wholeSeconds {
		return duration.Truncate(time.Second) + time.Second
	}
	return duration.Truncate(time.Millisecond)
}

func (m *mix) nextName() string {
	m.gangCount++
	return fmt.Sprintf("%s-%d", m.prefix, m.gangCount)
}

// next draws the plan of the next user.
func (m *mix) next() userPlan {
	queue := pick(m.random, m.queues...)
	gang := &history.Gang{
		Name:            m.nextName(),
		Class:           pick(m.random, queue.classes...),
		OnMemberFailure: pick(m.random, history.Continue, history.FailGang, history.RestartGang),
		OnPreemption:    pick(m.random, history.Fail, history.Requeue),
		MaxRestarts:     1,
	}
	simulatedPool := pick(m.random, queue.simulatedPools...)
	invalid := m.drawChance(2)
	if invalid {
		return userPlan{files: []jobFile{m.invalidFile(queue.name, gang.Name)}}
	}

	if simulatedPool.platform.HasPods() {
		isJob := m.drawChance(jobPercent)
		if isJob {
			return m.drawJob(queue.name, gang, simulatedPool)
		}
	}

	plan := m.drawValidPlan(queue, gang, simulatedPool)
	duplicate := m.drawChance(3)
	if duplicate {
		plan.files = append(plan.files, pick(m.random, plan.files...))
		plan.concurrent = m.drawChance(50)
	}
	plan.resubmitAfterEnd = m.drawChance(1)
	cancel := m.drawChance(5)
	if cancel && !plan.cancel {
		plan.cancel = true
		plan.cancelAt = pick(m.random, stageAccepted, stageQueued, stagePlaced, stageBound, stageRunning)
	}
	return plan
}

// drawValidPlan gives the gang its pool and roles, and returns a plan that only submits it.
func (m *mix) drawValidPlan(queue queue, gang *history.Gang, simulatedPool *pool) userPlan {
	local := m.drawChance(1)
	if local && m.ledgerPath != "" && len(queue.localPools) > 0 {
		localPool := pick(m.random, queue.localPools...)
		gang.Pool = localPool.name
		gang.Roles = m.drawLocalRoles(localPool)
		return userPlan{files: []jobFile{m.shortFormFile(queue.name, gang, m.ledgerPath)}}
	}

	gang.Pool = simulatedPool.name
	split := m.drawChance(8)
	if split {
		// The members are identical, because their ranks depend on the order in which the pieces arrive.
		count := 1 + m.drawCount(4)
		gang.Roles = []history.Role{{Count: count, Min: count, Requests: simulatedPool.requestsFor(8), Duration: m.drawDuration(0, 5)}}
		return m.drawPieces(queue.name, gang)
	}

	workers := m.drawWorkers(simulatedPool)
	gang.Roles = m.drawRoles(simulatedPool, workers)
	m.drawFailureOrTimeLimit(gang, workers.Duration)
	return userPlan{files: []jobFile{m.drawFileForm(queue.name, gang)}}
}

// drawWorkers draws a gang's main role, with no extras. Most are small and brief.
func (m *mix) drawWorkers(pool *pool) history.Role {
	count := m.drawCount(min(4, pool.nodeCount))
	membersPerNode := pick[int64](m.random, 8, 8, 4, 2)
	duration := m.drawDuration(0, 5)

	// A large gang takes whole nodes, and most of a small pool. Such gangs wait, preempt, and span clusters.
	large := m.drawChance(10)
	if large {
		count = m.drawCount(min(12, max(1, pool.nodeCount*3/4)))
		return history.Role{Count: count, Min: count, Requests: pool.requestsFor(1), Duration: duration}
	}
	// A slow gang is likely to be running when a fault comes.
	slow := m.drawChance(5)
	if slow {
		membersPerNode = 8
		duration = m.drawDuration(15, 100)
	}
	return history.Role{Count: count, Min: count, Requests: pool.requestsFor(membersPerNode), Duration: duration}
}

// drawRoles sometimes adds extras to the workers, and sometimes turns one worker into a small leader, which may end first.
// A Slurm pool allows neither.
func (m *mix) drawRoles(pool *pool, workers history.Role) []history.Role {
	if pool.platform == history.Slurm {
		return []history.Role{workers}
	}
	hasExtras := m.drawChance(12)
	if hasExtras {
		workers.Count += m.drawCount(4)
	}
	if workers.Min == 1 {
		return []history.Role{workers}
	}
	hasLeader := m.drawChance(25)
	if !hasLeader {
		return []history.Role{workers}
	}
	workers.Count--
	workers.Min--
	leader := history.Role{Count: 1, Min: 1, Requests: pool.requestsFor(8), Duration: m.drawDuration(0, 3)}
	return []history.Role{leader, workers}
}

// drawFailureOrTimeLimit sometimes makes the gang's first role fail, and otherwise sometimes sets a time limit.
func (m *mix) drawFailureOrTimeLimit(gang *history.Gang, workerDuration time.Duration) {
	fails := m.drawChance(8)
	if fails {
		gang.Roles[0].ExitCode = m.drawCount(100)
		gang.Roles[0].Duration = m.drawDuration(0, 3)
		return
	}
	overruns := m.drawChance(1)
	if overruns {
		gang.TimeLimit = max(workerDuration/2, time.Millisecond)
		return
	}
	// Backfill needs some gangs with time limits. A limit that the members keep also tests an outage that lasts past it.
	hasAmpleLimit := m.drawChance(30)
	if hasAmpleLimit {
		gang.TimeLimit = workerDuration + m.longest
	}
}

// drawLocalRoles draws a few members that each take half a node. Some gangs are instead a failing member and one other.
func (m *mix) drawLocalRoles(pool *pool) []history.Role {
	count := m.drawCount(min(3, 2*pool.nodeCount))
	workers := history.Role{Count: count, Min: count, Requests: pool.requestsFor(2), Duration: m.drawDuration(5, 50)}
	fails := m.drawChance(15)
	if !fails {
		return []history.Role{workers}
	}
	workers.Count, workers.Min = 1, 1
	failing := history.Role{Count: 1, Min: 1, Requests: pool.requestsFor(2), Duration: m.drawDuration(0, 5), ExitCode: 3}
	return []history.Role{failing, workers}
}

// drawFileForm writes the whole gang in one file. Some of the gangs that Armada's form can express are written in that form.
func (m *mix) drawFileForm(queue string, gang *history.Gang) jobFile {
	if gang.Size() == 1 || gang.HasExtras() || gang.TimeLimit != 0 {
		return m.shortFormFile(queue, gang, "")
	}
	useArmada := m.drawChance(30)
	if useArmada {
		return m.armadaFile(queue, gang, 0, gang.Size())
	}
	return m.shortFormFile(queue, gang, "")
}

// drawPieces splits the gang into two or more files. Sometimes it omits the first, so that the gang is never complete.
func (m *mix) drawPieces(queue string, gang *history.Gang) userPlan {
	var plan userPlan
	size := gang.Size()
	for firstRank := 0; firstRank < size; {
		count := m.drawCount(min(size-firstRank, size-1))
		plan.files = append(plan.files, m.armadaFile(queue, gang, firstRank, count))
		firstRank += count
	}
	plan.concurrent = m.drawChance(50)
	incomplete := m.drawChance(8)
	if incomplete {
		plan.files = plan.files[1:]
		plan.cancel = m.cancelIncomplete
	}
	return plan
}
