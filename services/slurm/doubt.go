package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// membersTimeout bounds the wait for a cluster's owner, which holds up the pass.
const membersTimeout = time.Second

// doubt says why a job that no gang needs may still be in use, or is "".
//
// A store that has gone back to an older copy has forgotten gangs whose Pods still run. Ending their
// job would give their nodes away, so the clusters are asked. If one does not answer, the records
// are believed only for a job that this owner has followed.
func (p *pass) doubt(ctx context.Context, j *job) string {
	if !j.running() || !j.released.IsZero() {
		return ""
	}
	granted := j.Nodes()
	for _, cluster := range p.nodes.clusters {
		if len(p.nodes.inventory[cluster]) == 0 && !j.followed {
			return "cluster " + cluster + " has not reported its nodes"
		}
		nodes := p.nodes.inCluster(cluster, granted)
		if len(nodes) == 0 {
			continue
		}
		members, err := p.membersOn(ctx, cluster, nodes)
		if err != nil && !j.followed {
			return "cluster " + cluster + " does not say whether members run in it"
		}
		for _, m := range members {
			if !p.hasOtherJob(m, j) {
				return fmt.Sprintf("a member of gang %s/%s runs on its node %s", m.Gang.Queue, m.Gang.ID, m.Node)
			}
		}
	}
	return ""
}

// membersOn waits only once in a pass for a cluster that does not answer.
func (p *pass) membersOn(ctx context.Context, cluster string, nodes []string) ([]query.LiveMember, error) {
	if err := p.silent[cluster]; err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, membersTimeout)
	defer cancel()
	members, err := query.ClusterMembers.Ask(ctx, p.Bus.JetStream().Conn(), cluster, query.MembersRequest{Nodes: nodes}, 0)
	p.silent[cluster] = err
	return members, err
}

// hasOtherJob reports whether a member only shares a node with the job.
func (p *pass) hasOtherJob(m query.LiveMember, j *job) bool {
	if g := p.gangs[m.Gang.ID]; g != nil && g.Attempt == m.Attempt && g.HoldsRoom() {
		return g.Allocation.Job != j.ID
	}
	for _, other := range p.jobs {
		if other != j && other.running() && strings.HasPrefix(other.Name, p.attemptPrefix(m.Gang, m.Attempt)) {
			return true
		}
	}
	return false
}

// inCluster has a cluster's names for those of Slurm's nodes that it has.
func (n *nodes) inCluster(cluster string, slurmNames []string) (names []string) {
	for i := range n.inventory[cluster] {
		if node := &n.inventory[cluster][i]; slices.Contains(slurmNames, n.slurmName(node)) {
			names = append(names, node.Name)
		}
	}
	return names
}
