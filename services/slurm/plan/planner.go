package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Settings are what the planner needs of the configuration.
type Settings struct {
	// Installation and Pool go into the name of each job.
	Installation string
	Pool         string
	// Clusters are the pool's. If two have a node with the same name in Slurm, the first cluster's is used.
	Clusters []string
	// NodeLabel, if set, is the label whose value is a node's name in Slurm.
	NodeLabel    string
	PollInterval time.Duration
	// KeepAllocation is how long a running job is kept for a workload's next Pods.
	KeepAllocation time.Duration
	// Rights are by queue.
	Rights map[string]Rights
}

// Planner decides for one pool, during one owner's term. It is not safe for concurrent use.
type Planner struct {
	settings Settings
	// prefix begins the name of each job of this installation and pool.
	prefix string

	gangs map[string]*liveGang
	jobs  map[int64]*job
	// ended has, by id, when each job that is lately over was dropped from jobs.
	ended map[int64]time.Time
	nodes poolNodes
	notes map[NodeID]Note

	// listedAt is when every job was last listed. It is zero if a job may exist that is not in jobs.
	listedAt time.Time
	// outage is why the last call to Slurm failed. While it is set, no call is made. Each poll clears it.
	outage       error
	outageLogged bool
	polls        int

	// writesLeft is how many more jobs this pass may submit, update or release.
	writesLeft int
	// excludesLeft is how many more jobs may have their excluded nodes replaced before the next poll.
	excludesLeft int
	notesDue     bool
	wantsPass    bool
}

// liveGang is a gang's record, and what the planner remembers about the gang.
type liveGang struct {
	gang.Record
	retry retry
	// explained is the last wait that an [Explain] gave.
	explained gang.Wait
}

// New returns a planner that knows no gang, job or node. The notes are those that the last owner stored.
func New(settings Settings, notes map[NodeID]Note) *Planner {
	return &Planner{
		settings: settings,
		prefix:   namePrefix(settings.Installation, settings.Pool),
		gangs:    map[string]*liveGang{},
		jobs:     map[int64]*job{},
		ended:    map[int64]time.Time{},
		nodes:    newPoolNodes(settings.Clusters, settings.NodeLabel),
		notes:    notes,
	}
}

// HasGang reports whether the gang was live when the planner last heard of it.
func (p *Planner) HasGang(id string) bool { return p.gangs[id] != nil }

// SetGang takes a gang's record. For a gang that has ended that is the final record, which says
// whether a successor may inherit the job. It is the zero record only if the store has none.
func (p *Planner) SetGang(id string, r *gang.Record, now time.Time) {
	g := p.gangs[id]
	switch {
	case !r.Exists() || r.State.Final():
		if g != nil {
			delete(p.gangs, id)
			p.keepForSuccessor(r, now)
		}
	case g == nil:
		p.gangs[id] = &liveGang{Record: *r}
	default:
		p.keepForNextPods(&g.Record, r, now)
		p.endHandover(r)
		g.Record = *r
		if !Waits(r) {
			g.explained = gang.Wait{}
		}
	}
}

// Waits reports whether a gang is in line, or has a Pod that waits to join it.
func Waits(r *gang.Record) bool { return r.InLine() || len(r.Joiners()) > 0 }

// needsJob reports whether a gang is in line, or has a member that is not yet gone.
func needsJob(r *gang.Record) bool {
	return r.InLine() || slices.ContainsFunc(r.Members, func(m gang.Member) bool { return !m.State.Ended() })
}

func (p *Planner) gangsByArrival() []*liveGang {
	return slices.SortedFunc(maps.Values(p.gangs), func(a, b *liveGang) int {
		return cmp.Or(cmp.Compare(a.Arrival(), b.Arrival()), cmp.Compare(a.ID, b.ID))
	})
}
