package fit

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Shape is what one member asks of its node. Members that ask for the same share a shape.
type Shape struct {
	footprint
	pool        *Pool
	needs       model.Needs
	filter      *nodeFilter
	constraints *constraints
	// needsUnknownResource says that the member also asks for a resource that no node has.
	needsUnknownResource bool

	// The remaining fields depend on the nodes. seen is the pool's node revision that they are for.
	seen int
	// refusedOn has the nodes that only a kubelet's refusal keeps the member off.
	refusedOn sets.Set[int32]
	// refusedForSpec has the nodes whose kubelets have refused such a member for its own spec, even if that is over.
	refusedForSpec sets.Set[int32]
	// onePer is set if the members repel one another across several nodes. Its domains decide how many fit.
	onePer *labelIndex
	// unnested has the labels by which the members repel one another, if no one of them decides how many fit.
	unnested []*labelIndex
	// stranding is nil if nothing is scarce for the member. It is for the revision hardwareSeen of the pool's hardware.
	stranding    *stranding
	hardwareSeen int
}

func newShape(p *Pool, needs model.Needs, c *constraints) *Shape {
	s := &Shape{pool: p, needs: needs, constraints: c, seen: neverRead}
	s.amounts = make([]int64, len(p.resources.names))
	for name, amount := range needs.Requests {
		if r := slices.Index(p.resources.names, name); r >= 0 {
			s.amounts[r] = amount
		} else {
			s.needsUnknownResource = true
		}
	}
	s.amounts[podsResource]++

	var nodeLabels []string
	if c != nil {
		c.findApart()
		s.countedBy = c.countedBy
		s.satisfies = c.satisfies
		nodeLabels = c.nodeLabels
	}
	s.filter = p.catalog.filter(needs, nodeLabels)
	return s
}

// Amounts is what one member takes from its node. The caller must not change the result.
func (s *Shape) Amounts() []int64 { return s.amounts }

// Size is the largest fraction of any one of the pool's resources that one member takes.
func (s *Shape) Size() (size float64) {
	for r, total := range s.pool.resources.total {
		if total > 0 {
			size = max(size, float64(s.amounts[r])/total)
		}
	}
	return size
}

// refresh catches up with the changes to the pool's nodes.
func (s *Shape) refresh() {
	p := s.pool
	if s.seen == p.NodeRevision() {
		return
	}
	s.filter.refresh(p)
	s.refreshRefusals()
	if s.constraints != nil {
		s.refreshOnePer()
		for _, spread := range s.constraints.spreads {
			spread.eligible.refresh(p)
		}
	}
	s.seen = p.NodeRevision()
}

func (s *Shape) refreshRefusals() {
	p := s.pool
	if len(p.refusing) == 0 {
		s.refusedOn, s.refusedForSpec = nil, nil
		return
	}
	changed, complete := p.changes.since(s.seen)
	if complete && s.refusedOn != nil {
		for _, node := range changed {
			s.retestRefusals(node)
		}
		return
	}
	s.refusedOn, s.refusedForSpec = sets.New[int32](), sets.New[int32]()
	for n := range p.refusing {
		s.retestRefusals(n.index)
	}
}

func (s *Shape) retestRefusals(node int32) {
	s.refusedOn.Delete(node)
	s.refusedForSpec.Delete(node)
	n := s.pool.nodes[node]
	if !s.pool.refusing.Has(n) {
		return
	}
	if s.filter.allows(node) && n.spec.Refusal(&s.needs) != nil {
		s.refusedOn.Insert(node)
	}
	if slices.ContainsFunc(n.spec.Refusals, func(r model.Refusal) bool { return r.Inherent && r.Covers(&s.needs) }) {
		s.refusedForSpec.Insert(node)
	}
}

func (s *Shape) refreshOnePer() {
	s.onePer, s.unnested = nil, nil
	wide := slices.DeleteFunc(slices.Clone(s.constraints.apart), func(x *labelIndex) bool { return !x.isWide() })
	if len(wide) == 0 {
		return
	}
	s.onePer = s.pool.labels.outermost(wide)
	if s.onePer == nil {
		s.onePer = wide[0] // a lone member needs no exact count, and a larger gang is unsupported
		s.unnested = wide
	}
}

// allows reports whether the member may run on a node, apart from its room and from Pod rules.
func (s *Shape) allows(node int32) bool {
	return s.filter.allows(node) && (s.refusedOn == nil || !s.refusedOn.Has(node))
}

func (s *Shape) allowedNodes() int { return s.filter.counts[notExcluded] - len(s.refusedOn) }

// roomIn is how many members fit in the free amounts, up to the largest size of a gang.
func (s *Shape) roomIn(free []int64) int {
	const maxSizeBits = 17 // model.MaxSize is less than 1<<17
	most := int64(model.MaxSize)
	for r, available := range free {
		amount := s.amounts[r]
		if amount == 0 || available>>maxSizeBits >= amount {
			continue // this resource sets no limit, and dividing is slow
		}
		if available < amount {
			return 0
		}
		most = min(most, available/amount)
	}
	return int(most)
}

func (s *Shape) hasSpread() bool { return s.constraints != nil && s.constraints.spreads != nil }

func (s *Shape) hasAffinity() bool { return s.constraints != nil && s.constraints.requires != nil }
