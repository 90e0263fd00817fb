package placement

import (
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/predict"
)

// Engine is one pool's nodes, the gangs that hold them, and the line. It is not safe for concurrent use.
// It keeps the maps and slices of the nodes, records and settings that it is given, so the caller must not change those.
type Engine struct {
	state     *state
	gangs     *registry
	explainer *explainer
}

// New returns an engine with no nodes and no gangs.
func New(settings model.PoolSettings) *Engine {
	s := newState(settings)
	e := &Engine{state: s, gangs: newRegistry(s), explainer: &explainer{state: s}}
	s.pool.SetLimitedResources(s.queues.LimitedResources())
	e.gangs.reindex()
	return e
}

// SetSettings changes the queues' weights and limits, the orders of the line and of backfill, and the hierarchy.
// It stops no running gang, though a later round may preempt for a new fair share.
func (e *Engine) SetSettings(settings model.PoolSettings) {
	e.state.backfillInOrder = settings.BackfillInOrder
	e.state.queues.SetSettings(settings.Queues)
	e.state.pool.SetHierarchy(settings.Hierarchy)
	e.state.pool.SetLimitedResources(e.state.queues.LimitedResources())
	if settings.Responsive != e.state.isResponsive || e.state.pool.NeedsReindex() {
		e.state.isResponsive = settings.Responsive
		e.gangs.reindex()
	}
}

// SetHistory gives the responsive order the run times that it predicts from. The caller may add to them between rounds.
func (e *Engine) SetHistory(history *predict.History) {
	e.state.history = history
	for _, set := range e.state.line.sets {
		set.predicted = memo[int, time.Duration]{}
	}
}

// SetNode adds or changes one node. A new node goes last in its cluster's order, which breaks ties between nodes.
func (e *Engine) SetNode(cluster string, node model.Node) {
	e.state.pool.SetNode(cluster, node)
	e.followNodes()
}

// RemoveNode takes a node out of the pool. What is booked on it stays booked, in case it returns.
func (e *Engine) RemoveNode(cluster, name string) {
	e.state.pool.RemoveNode(cluster, name)
	e.followNodes()
}

// SetNodes replaces a cluster's nodes. It compares each with what it was, and applies only the differences.
func (e *Engine) SetNodes(cluster string, nodes []model.Node) {
	e.state.pool.SetNodes(cluster, nodes)
	e.followNodes()
}

func (e *Engine) followNodes() {
	e.gangs.followSegmentNodes()
	if e.state.pool.NeedsReindex() {
		e.gangs.reindex()
	}
}

// SetOccupants replaces the occupants of one node, which need not be known yet.
func (e *Engine) SetOccupants(cluster, node string, occupants []model.Occupant) {
	e.state.setOccupants(cluster, node, occupants)
}

// SetBudgets replaces a cluster's disruption budgets.
func (e *Engine) SetBudgets(cluster string, budgets []model.Budget) {
	e.state.budgets.Set(cluster, budgets)
}

// SetGang brings the engine up to date with a gang's record, which may be in any state.
// A record that refused a decision thereby frees its room.
func (e *Engine) SetGang(r *gang.Record) { e.gangs.set(r) }

// RemoveGang forgets a gang and frees its room.
func (e *Engine) RemoveGang(id string) { e.gangs.forget(id) }

// Nominations are the preemptions that have not yet ended in a placement.
func (e *Engine) Nominations() []Nomination { return e.state.nominations.list() }

// Restore takes up an earlier engine's nomination, once the gangs are set.
// It reports whether the preemptor is still waiting for it.
func (e *Engine) Restore(n Nomination) bool { return e.state.nominations.restore(n) }

// Decide works out what follows from the changes since it was last called.
func (e *Engine) Decide(now time.Time) Decisions {
	e.gangs.applyNewRules()
	decisions := newRound(e.state, instantOf(now)).run()
	e.state.forgetUnused()
	return decisions
}

// Explain says why a gang was left waiting by the last round. It returns false for a gang that is not waiting.
// For a gang that has started, it explains the first joiner.
func (e *Engine) Explain(id string, now time.Time) (gang.Wait, bool) {
	return e.explainer.explain(id, now, fullEffort)
}

// ExplainQuickly is [Engine.Explain] for the gangs that a round lists as waiting. It gives up sooner on an estimate.
func (e *Engine) ExplainQuickly(id string, now time.Time) (gang.Wait, bool) {
	return e.explainer.explain(id, now, quickEffort)
}

// Status says how the pool is shared out, and for whom room is kept.
func (e *Engine) Status(now time.Time) model.PoolStatus { return status(e.state, now) }

// FeasibleNodes reports, for each of a cluster's nodes, whether it is ready and all of the needs allow it, whatever its room.
// It is for a pool that another allocator fills.
func FeasibleNodes(needs []model.Needs, cluster string, nodes []model.Node) []bool {
	return fit.FeasibleNodes(needs, cluster, nodes)
}
