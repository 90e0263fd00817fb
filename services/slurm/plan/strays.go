package plan

import (
	"fmt"
	"strings"
	"time"
)

// releaseIfEmpty releases a job that no gang needs, unless a stray may run in it.
//
// A store that has gone back to an older copy has forgotten gangs whose Pods still run. Ending their
// job would give their nodes away, so each cluster is asked first. If a cluster cannot say, the records
// are believed only about a job that this planner has followed.
func (p *Planner) releaseIfEmpty(j *job, now time.Time) []Action {
	if !j.running() || j.released() {
		return p.release(j)
	}
	return p.askNextCluster(j, p.settings.Clusters, now)
}

// askNextCluster asks the first of the clusters that has some of the job's nodes. If none has, it releases the job.
func (p *Planner) askNextCluster(j *job, clusters []string, now time.Time) []Action {
	for i, cluster := range clusters {
		if len(p.nodes.inventories[cluster]) == 0 && !j.followed {
			return j.leaveRunning("cluster "+cluster+" has not reported its nodes", now)
		}
		if nodes := p.nodes.namesInCluster(cluster, j.Nodes()); len(nodes) > 0 {
			return []Action{ListMembers{Cluster: cluster, Nodes: nodes, job: j, laterClusters: clusters[i+1:]}}
		}
	}
	return p.release(j)
}

func (p *Planner) afterListMembers(a ListMembers, outcome Outcome, now time.Time) []Action {
	j := a.job
	if outcome.Err != nil && !j.followed {
		return j.leaveRunning("cluster "+a.Cluster+" does not say whether members run in it", now)
	}
	for _, m := range outcome.Members {
		if !p.runsInAnotherJob(m, j) {
			return j.leaveRunning(fmt.Sprintf("a member of gang %s/%s runs on its node %s", m.Gang.Queue, m.Gang.ID, m.Node), now)
		}
	}
	return p.askNextCluster(j, a.laterClusters, now)
}

// runsInAnotherJob reports whether a member only shares a node with the job.
func (p *Planner) runsInAnotherJob(m Member, j *job) bool {
	if g := p.gangs[m.Gang.ID]; g != nil && g.Attempt == m.Attempt && g.HoldsRoom() {
		return g.Allocation.Job != j.ID
	}
	prefix := p.attemptPrefix(m.Gang, m.Attempt)
	for _, other := range p.jobs {
		if other != j && other.running() && strings.HasPrefix(other.Name, prefix) {
			return true
		}
	}
	return false
}

// leaveRunning puts off the release of a job until it is next due. It logs the reason if that is new.
func (j *job) leaveRunning(why string, now time.Time) []Action {
	j.releaseTriedAt = now
	if why == j.leftRunningBecause {
		return nil
	}
	j.leftRunningBecause = why
	return []Action{Log{
		Level:   LevelWarn,
		Message: "leaving a Slurm job running that no gang needs",
		Attrs:   []any{"job", j.ID, "name", j.Name, "why", why},
	}}
}
