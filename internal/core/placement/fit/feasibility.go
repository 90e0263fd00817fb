package fit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// BlockingNeeds returns the needs of a role that awaits a claim or has an unsupported constraint, if those are what
// keeps the request from being placed. Otherwise it returns nil.
func (r *Request) BlockingNeeds() *model.Needs {
	r.refresh()
	if r.unsupported != "" {
		return nil
	}
	return r.blockingNeeds
}

// Infeasibility is why the request would not fit even on the empty pool, or "" if it would.
// Ask [Request.BlockingNeeds] first, since a request with such needs fits nowhere.
func (r *Request) Infeasibility() events.Reason {
	r.refresh()
	if r.infeasibility == nil {
		r.infeasibility = new(r.findInfeasibility())
	}
	return *r.infeasibility
}

func (r *Request) findInfeasibility() events.Reason {
	if r.unsupported != "" {
		return events.ReasonUnsupportedConstraint
	}
	reason, _ := r.tryEmptyPool()
	if reason == "" {
		return ""
	}
	if slices.ContainsFunc(r.shapes, func(s *Shape) bool { return len(s.refusedOn) > 0 }) {
		return events.ReasonNodesAvoided
	}
	if r.ruleExceedsAffinity && (reason == events.ReasonNeverFits || reason == events.ReasonNoMatchingNodes) {
		return events.ReasonUnsupportedConstraint
	}
	return reason
}

// tryEmptyPool returns why the request does not fit on the empty pool, if so, and a function that puts that into words.
// The words may cost a pass over the nodes.
func (r *Request) tryEmptyPool() (events.Reason, func() string) {
	nodes := r.pool.readyNodes
	if nodes == 0 {
		return events.ReasonNoNodes, func() string { return "the pool has no ready node" }
	}
	if r.layout.isEmpty() {
		return events.ReasonTopologyLabelMissing, func() string {
			// The first words are Armada's, which people search for.
			return fmt.Sprintf("uniformity label %s is not indexed: none of the pool's %s has that label", r.rule.Required, Plural(nodes, "node"))
		}
	}
	for part, shape := range r.shapes {
		if r.min[part] > 0 && shape.allowedNodes() == 0 {
			return events.ReasonNoMatchingNodes, func() string {
				return fmt.Sprintf("none of the pool's %s will take it: %s", Plural(nodes, "node"), shape.describeExclusions())
			}
		}
	}
	fits := r.onEmptyPool.Fits(r.pool.empty, r)
	if fits {
		return "", nil
	}
	return events.ReasonNeverFits, r.describeNeverFits
}

func (r *Request) describeNeverFits() string {
	s := r.pool.empty.Search(r)
	gaveUp := r.onEmptyPool.gaveUp && !s.capacity.Lacks(r) && s.hasRoomSomewhere()
	opening := "can never fit: "
	switch {
	case gaveUp && r.groupLabels != nil:
		opening = "no way was found to fit it: "
	case gaveUp:
		opening = "no way was found to fit it, though there may be one; use fewer sizes: "
	}
	return opening + s.describeShortfall(s.closestDomain(s), "when empty")
}

// DescribeInfeasibility says in words and numbers why the request would not fit on the empty pool.
// It is empty if the request would fit. For the reason NodesAvoided, see [Request.Refusals].
func (r *Request) DescribeInfeasibility() string {
	if r.Infeasibility() == "" {
		return ""
	}
	if r.unsupported != "" {
		return r.unsupported
	}
	_, describe := r.tryEmptyPool()
	if r.Infeasibility() == events.ReasonUnsupportedConstraint {
		return fmt.Sprintf("Muster honours Pod affinity between a gang's roles only by putting the whole gang in one %s; %s",
			r.rule.Required, describe())
	}
	return describe()
}

// Refusal is a kubelet's refusal that keeps a member off a node.
type Refusal struct {
	*model.Refusal
	Node *Node
}

// Refusals lists what keeps the request's members off nodes that they could otherwise use, by part and then by node.
func (r *Request) Refusals() (refusals []Refusal) {
	r.refresh()
	for _, shape := range r.shapes {
		inOrder := func(a, b int32) int { return r.pool.nodes[a].Compare(r.pool.nodes[b]) }
		for _, node := range slices.SortedFunc(maps.Keys(shape.refusedOn), inOrder) {
			n := r.pool.nodes[node]
			refusals = append(refusals, Refusal{n.spec.Refusal(&shape.needs), n})
		}
	}
	return refusals
}
