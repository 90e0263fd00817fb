package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// reason is why a gang that the last round did not start is waiting.
func (e *Engine) reason(g *entry) events.Reason {
	q := g.queue
	switch {
	case g.claim != nil:
		return events.ReasonAwaitingVictims
	case e.park(g.kind):
		return g.kind.lasting.Reason
	case !g.replaces() && q.over(q.held, g.form) >= 0:
		return events.ReasonQueueLimitReached
	case !e.fitsNow(g.form):
		return events.ReasonInsufficientResources
	case !g.replaces() && e.hasQuota(q) && (e.head == nil || q.quota.held != nil && q.over(q.quota.held, g.form) >= 0):
		return events.ReasonQueueLimitReached
	}
	return events.ReasonRoomReserved
}

// park reports whether a kind's gangs can never start, and if so takes them out
// of their queue's line, so that they reserve nothing and hold nobody up.
func (e *Engine) park(k *kind) bool {
	if k.lasting != nil {
		return true
	}
	f, q := k.form, k.queue
	if !f.judged {
		f.judged = true
		f.lasting.Reason, f.lasting.Message = e.judge(f)
	}
	if f.lasting.Reason != "" {
		k.lasting = &f.lasting
	} else if q.limits == nil || k.replaces {
		return false
	} else if r := q.over(make([]int64, len(q.held)), f); r >= 0 {
		k.lasting = &gang.Wait{Reason: events.ReasonExceedsQueueLimit, Message: fmt.Sprintf("can never start: needs %s, and queue %s has a limit of %s",
			e.amount(r, int64(f.asks[r])), q.name, model.Quantity(e.resources[r], q.limits[r]))}
	} else {
		return false
	}
	for _, g := range slices.Backward(k.inTurn) {
		q.leave(g)
	}
	e.version++
	return true
}

func (e *Engine) emptyPool() *plane {
	if e.empty == nil {
		e.empty = emptyPlane(e.inventory)
		e.empty.vacant = true
	}
	return e.empty
}

// judge is why a gang can never start, if so.
func (e *Engine) judge(f *form) (events.Reason, string) {
	if f.obstructed() {
		return f.obstacle.Reason, f.obstacle.Message
	}
	reason, message := e.neverFits(f)
	if avoidance := e.avoidance(f); reason != "" && avoidance != "" {
		return events.ReasonNodesAvoided, avoidance
	}
	if f.overTied && (reason == events.ReasonNeverFits || reason == events.ReasonNoMatchingNodes) {
		return events.ReasonUnsupportedConstraint, fmt.Sprintf("Muster honours Pod affinity between a gang's roles only by putting the whole gang in one %s; %s",
			f.topology.Required, message)
	}
	return reason, message
}

// neverFits is why a gang would not fit even on the empty pool, if so.
func (e *Engine) neverFits(f *form) (events.Reason, string) {
	if len(e.nodes) == 0 {
		return events.ReasonNoNodes, "the pool has no ready node"
	}
	t := e.emptyPool().try(f)
	if len(t.layout.nodes) == 0 {
		// The first words are Armada's, which people search for.
		return events.ReasonTopologyLabelMissing, fmt.Sprintf("uniformity label %s is not indexed: none of the pool's %s has that label",
			f.topology.Required, plural(len(e.nodes), "node"))
	}
	for part, s := range f.shapes {
		if f.least[part] > 0 && s.filter != nil && !slices.Contains(s.filter, allowed) {
			return events.ReasonNoMatchingNodes, fmt.Sprintf("none of the pool's %s will take it: %s", plural(len(e.nodes), "node"), e.exclusions(s))
		}
	}
	switch {
	case t.fits() || t.gaveUp && t.fit(f.least):
		t.undo(0)
		return "", ""
	case t.gaveUp && f.labels != nil:
		return events.ReasonNeverFits, "no way was found to fit it: " + e.describeShortfall(t, "when empty").text
	case t.gaveUp:
		return events.ReasonNeverFits, "no way was found to fit it, though there may be one; use fewer sizes: " + e.describeShortfall(t, "when empty").text
	}
	return events.ReasonNeverFits, "can never fit: " + e.describeShortfall(t, "when empty").text
}

// exclusions counts the nodes on which a shape may not run, by cause.
func (e *Engine) exclusions(s *shape) string {
	counts, taint := map[exclusion]int{}, ""
	for node, why := range s.filter {
		counts[why]++
		if why == tainted && taint == "" {
			taints := e.nodes[node].Taints
			for i := range taints {
				if repels(taints[i:i+1], s.needs.Tolerations) {
					taint = taints[i].ToString()
				}
			}
		}
	}
	var parts []string
	for why, text := range []string{
		elsewhere: "outside cluster " + s.needs.Cluster, unmatched: "not matching " + s.constraint(), unreached: "out of reach of its volumes or devices",
		unlabelled: "without a label that its Pod affinity or spread constraint needs",
		cordoned:   "cordoned", tainted: "with a taint such as " + taint,
	} {
		if n := counts[exclusion(why)]; n > 0 && text != "" {
			parts = append(parts, fmt.Sprint(n, " ", text))
		}
	}
	return strings.Join(parts, ", ")
}

func (e *Engine) amount(resource int, amount int64) string {
	return model.Quantity(e.resources[resource], amount) + " " + e.resources[resource]
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
