package placement

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// refusedWidely reports whether two kubelets have refused such a member for its own spec.
func (inv *inventory) refusedWidely(needs *model.Needs) bool {
	inherent := func(r model.Refusal) bool { return r.Inherent && r.Covers(needs) }
	count := 0
	for i := 0; inv.refusing && i < len(inv.nodes); i++ {
		if slices.ContainsFunc(inv.nodes[i].Refusals, inherent) {
			count++
		}
	}
	return count >= 2
}

// reachNow is none for a gang that kubelets keep refusing. It would preempt on one node
// after another, and run on none.
func (g *entry) reachNow() model.PreemptionScope {
	if slices.ContainsFunc(g.form.shapes, func(s *shape) bool { return s.refused }) {
		return model.PreemptNone
	}
	return g.reach
}

// avoidance says which nodes refusals keep a gang off, or is empty.
func (e *Engine) avoidance(f *form) string {
	avoided := map[int]bool{}
	var soonest *model.Refusal
	var where string
	for _, s := range f.shapes {
		for node, why := range s.filter {
			if why != refused {
				continue
			}
			avoided[node] = true
			if r := e.nodes[node].Refusal(&s.needs); soonest == nil || r.Until.Before(&soonest.Until) {
				soonest, where = r, e.nodes[node].Name
			}
		}
	}
	if soonest == nil {
		return ""
	}
	return fmt.Sprintf("it does not fit without %s where the kubelet has refused such a member; %s (%s) is tried again at %s",
		plural(len(avoided), "node"), where, soonest.Reason, soonest.Until.UTC().Format(time.RFC3339))
}
