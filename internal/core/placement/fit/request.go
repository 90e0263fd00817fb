package fit

import (
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Request is what one gang asks of the pool. It follows changes to the nodes by itself.
type Request struct {
	pool  *Pool
	roles []requestRole
	// shapes, min and max are by part.
	shapes   []*Shape
	min, max Counts
	// minMembers is the sum of min, and minAmounts is what those members take, by resource.
	minMembers int
	minAmounts []float64
	// groupLabels has the label of each group: a set of parts that must lie in one domain of that label.
	groupLabels []string
	cells       []cell
	hasSpread   bool
	// blockingNeeds are those of the first role that awaits a claim or has an unsupported constraint, or nil.
	blockingNeeds *model.Needs
	declared      model.Topology

	// The remaining fields depend on the nodes. seen is the pool's node revision that they are for.
	seen int
	// rule is the declared topology rule, narrowed by any affinity between the gang's own members.
	rule   model.Topology
	layout layout
	// ruleExceedsAffinity says that the narrowed rule asks for more than the affinity does.
	ruleExceedsAffinity bool
	// unsupported says why the constraints cannot be honoured together, if so.
	unsupported string
	// infeasibility is nil until it has been worked out.
	infeasibility *events.Reason
	usable        usableNodes
	onEmptyPool   Memo
}

type requestRole struct{ part, min, count int }

// Counts is a number of members for each part of one request. The caller must not change the Counts that a request returns.
type Counts []int

type partKey struct {
	shape *Shape
	cell  int
}

func newRequest(p *Pool, roles []model.Role, rule model.Topology, constraints constraintsByRole, groups groups) *Request {
	r := &Request{
		pool:        p,
		minAmounts:  make([]float64, len(p.resources.names)),
		groupLabels: groups.labels,
		declared:    rule,
		seen:        neverRead,
	}
	parts := map[partKey]int{}
	for i := range roles {
		key := partKey{p.shape(roles[i].Needs, constraints.of(i)), r.cellOf(groups.of(i))}
		if _, known := parts[key]; !known {
			parts[key] = r.addPart(key)
		}
		r.addRole(&roles[i], parts[key])
	}
	r.putUngroupedCellLast()
	return r
}

func (r *Request) addPart(key partKey) int {
	part := len(r.shapes)
	r.shapes = append(r.shapes, key.shape)
	r.min = append(r.min, 0)
	r.max = append(r.max, 0)
	r.cells[key.cell].parts = append(r.cells[key.cell].parts, part)
	r.hasSpread = r.hasSpread || key.shape.hasSpread()
	return part
}

func (r *Request) addRole(role *model.Role, part int) {
	shape := r.shapes[part]
	blocks := role.Needs.Unsupported != "" || role.Needs.Awaited != ""
	if blocks && role.Count > 0 && r.blockingNeeds == nil {
		r.blockingNeeds = &shape.needs
	}
	r.roles = append(r.roles, requestRole{part: part, min: role.Min, count: role.Count})
	r.min[part] += role.Min
	r.max[part] += role.Count
	r.minMembers += role.Min
	for i, amount := range shape.amounts {
		r.minAmounts[i] += float64(amount) * float64(role.Min)
	}
}

// Min counts the needed members.
func (r *Request) Min() Counts { return r.min }

// Max counts all members, extras included.
func (r *Request) Max() Counts { return r.max }

// MinMembers is the number of needed members.
func (r *Request) MinMembers() int { return r.minMembers }

// MinAmounts is what the needed members take in all. The caller must not change the result.
func (r *Request) MinAmounts() []float64 { return r.minAmounts }

// MaxWithin counts the needed members, and as many extras as keep the whole gang within the amounts.
// Extras come in whole segments.
func (r *Request) MaxWithin(amounts []int64) Counts {
	counts, left := slices.Clone(r.min), slices.Clone(amounts)
	for i := range left {
		left[i] -= int64(r.minAmounts[i])
	}
	for part, shape := range r.shapes {
		extras := int64(r.max[part] - r.min[part])
		for i, amount := range shape.amounts {
			if amount > 0 {
				extras = max(0, min(extras, left[i]/amount))
			}
		}
		extras -= extras % int64(max(r.declared.Segment, 1))
		for i, amount := range shape.amounts {
			left[i] -= extras * amount
		}
		counts[part] += int(extras)
	}
	return counts
}

// ShapeOf returns the shape of a role's members.
func (r *Request) ShapeOf(role int) *Shape { return r.shapes[r.roles[role].part] }

// IsMixed reports whether the request has more than one part.
func (r *Request) IsMixed() bool { return len(r.shapes) > 1 }

// HasSpread reports whether some member has a spread constraint.
func (r *Request) HasSpread() bool { return r.hasSpread }

// HasAffinity reports whether some member needs to be near a Pod that exists already.
func (r *Request) HasAffinity() bool { return slices.ContainsFunc(r.shapes, (*Shape).hasAffinity) }

// IsWidelyRefused reports whether at least two kubelets have refused one of the request's members for its own spec.
func (r *Request) IsWidelyRefused() bool {
	if len(r.pool.refusing) == 0 {
		return false
	}
	r.refresh()
	return slices.ContainsFunc(r.shapes, func(s *Shape) bool { return len(s.refusedForSpec) >= 2 })
}

// Avoids reports whether a member's Pod keeps one of the request's members away, by anti-affinity or a host port.
func (r *Request) Avoids(m Member) bool { return r.avoidsAny(m.Shape.countedBy) }

func (r *Request) avoidsAny(rules []*podRule) bool { return slices.ContainsFunc(rules, r.avoidsRule) }

func (r *Request) avoidsRule(rule *podRule) bool {
	return slices.ContainsFunc(r.shapes, func(s *Shape) bool { return s.avoids(rule) })
}

// DependsOn reports whether the request's affinity selects a member's Pod, and so may need it to stay.
func (r *Request) DependsOn(m Member) bool {
	selects := func(s *Shape) bool {
		return s.hasAffinity() && slices.Contains(m.Shape.satisfies, s.constraints.requires[0])
	}
	return m.SatisfiesAffinity() && slices.ContainsFunc(r.shapes, selects)
}

// isUniform reports whether one count of room says if the request fits.
func (r *Request) isUniform() bool { return len(r.shapes) == 1 && r.groupLabels == nil && !r.hasSpread }

// isBlocked reports whether the request cannot be placed, whatever the room.
func (r *Request) isBlocked() bool { return r.unsupported != "" || r.blockingNeeds != nil }

// refresh catches up with the changes to the pool's nodes. It visits only the nodes that changed.
func (r *Request) refresh() {
	if r.seen == r.pool.NodeRevision() {
		return
	}
	r.seen = r.pool.NodeRevision()
	r.rule = r.declared
	r.ruleExceedsAffinity = false
	r.unsupported = ""
	r.infeasibility = nil
	for part, shape := range r.shapes {
		shape.refresh()
		r.checkSupported(shape, r.max[part])
	}
	narrowed := r.narrowRuleToAffinity()
	r.layout = r.pool.topology.layout(r.rule, r.distinctGroupLabels())
	if narrowed {
		r.layout.gangLevel = r.layout.clusterLevel // affinity holds only within a cluster
	}
	if r.groupLabels != nil && r.declared.Segment > 0 {
		r.unsupported = "Muster cannot combine segments with a topology rule for part of the gang; use one of them"
	}
}

func (r *Request) checkSupported(shape *Shape, members int) {
	if shape.constraints == nil || members == 0 {
		return
	}
	switch {
	case shape.constraints.unsupported != "":
		r.unsupported = shape.constraints.unsupported
	case shape.unnested != nil && members > 1:
		r.unsupported = "Muster cannot keep members apart by " + joinLabels(shape.unnested) + notNestedAdvice
	}
}

const notNestedAdvice = " at once, since their domains do not nest; use one of them"

// narrowRuleToAffinity turns affinity between the gang's own members into a required label, and reports whether it did.
func (r *Request) narrowRuleToAffinity() bool {
	if len(r.shapes) == 0 || r.shapes[0].constraints == nil || r.shapes[0].constraints.gangLabels == nil {
		return false
	}
	if r.declared.Segment > 0 {
		r.unsupported = "Muster cannot combine segments with Pod affinity between a gang's own members; use one of them"
		return false
	}
	var shared []*labelIndex
	for _, label := range r.shapes[0].constraints.gangLabels {
		shared = append(shared, r.pool.labels.index(label))
	}
	innermost := r.pool.labels.innermost(shared)
	if innermost == nil {
		r.unsupported = "Muster cannot keep members together by " + joinLabels(shared) + notNestedAdvice
		return false
	}
	r.rule.Required = innermost.label
	r.ruleExceedsAffinity = slices.ContainsFunc(r.shapes, func(s *Shape) bool { return !s.constraints.selectsItself })
	return true
}

func joinLabels(indexes []*labelIndex) string {
	var labels []string
	for _, x := range indexes {
		labels = append(labels, x.label)
	}
	return strings.Join(labels, " and ")
}
