package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// shortfall is what a gang lacks, in the domain that comes closest to holding it.
type shortfall struct {
	text     string
	closest  domain
	blockers []*entry
	// These say whether occupants and services are among those in the way.
	occupants, services bool
}

// describeShortfall says what is missing on a trial's plane, in numbers.
func (e *Engine) describeShortfall(t *trial, when string) shortfall {
	f, rule, where := t.form, "", "the pool"
	closest, part, room := e.closest(t)
	if label := f.topology.Required; t.segment > 0 {
		rule = fmt.Sprintf(" in segments of %d, each in one %s", t.segment, label)
	} else if label != "" {
		first, _ := t.layout.span(closest)
		value, _ := e.nodes[t.layout.nodes[first]].label(label)
		rule, where = " in one "+label, fmt.Sprintf("the best, %s=%s,", label, value)
	}
	if part >= 0 {
		text := fmt.Sprintf("needs %s%s; %s has room for %d %s", f.shapes[part].describe(f.least[part]), rule, where, room, when)
		return shortfall{text: text + e.leftOut(t.plane, f.shapes[part]), closest: closest}
	}
	if f.skewed && !t.vacant && f.labels == nil {
		return shortfall{closest: closest, text: fmt.Sprintf("needs %s%s; %s has room %s, but not within its topology spread constraint%s",
			plural(f.needed, "member"), rule, where, when, t.imbalance())}
	} else if f.labels != nil {
		t.fitsIn(closest)
		return shortfall{closest: closest, text: fmt.Sprintf("needs %s%s, in %s that must each keep to one %s; %s has room for %d of the groups %s",
			plural(f.needed, "member"), rule, plural(len(f.labels), "group"), strings.Join(f.distinctLabels(), " or "), where, t.grouped, when)}
	}
	var sizes []string
	ties := ""
	for part, s := range f.shapes {
		if f.least[part] > 0 {
			if f.avoided(s.marks()) != nil {
				ties = ", given their Pod anti-affinity or host ports"
			}
			sizes = append(sizes, s.describe(f.least[part]))
		}
	}
	if len(sizes) > 3 {
		sizes = append(sizes[:3], plural(len(sizes)-3, "more size"))
	}
	return shortfall{closest: closest, text: fmt.Sprintf("needs %s%s; %s has room for each size %s, but not for all together%s",
		strings.Join(sizes, " and "), rule, where, when, ties)}
}

// imbalance gives the counts of a gang's first spread constraint.
func (t *trial) imbalance() string {
	b := t.balance(t.form.shapes[slices.IndexFunc(t.form.shapes, (*shape).skewed)].ties.skews[0])
	counted := slices.DeleteFunc(b.pods, func(pods int) bool { return pods < 0 })
	if len(counted) < max(b.minDomains, 1) {
		return fmt.Sprintf(" (maxSkew is %d, and %s has %s where minDomains is %d)", b.most, b.domains.label, plural(len(counted), "value"), b.minDomains)
	}
	return fmt.Sprintf(" (maxSkew is %d, and the %s of %s have at least %s each, and at most %d)",
		b.most, plural(len(counted), "value"), b.domains.label, plural(b.least, "Pod"), slices.Max(counted))
}

// leftOut counts the nodes that a shape may not use on a plane, by cause.
func (e *Engine) leftOut(p *plane, s *shape) string {
	var causes []string
	if s.filter != nil {
		causes = append(causes, e.exclusions(s))
	}
	counts := map[string]int{}
	for node := 0; node < len(e.nodes) && s.ties != nil; node++ {
		if r := p.barring(s.ties, node); r != nil && s.filter.allows(node) {
			counts[r.cause()]++
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		causes = append(causes, fmt.Sprint(counts[cause], " ", cause))
	}
	if causes == nil {
		return ""
	}
	return ", leaving out nodes (" + strings.Join(causes, ", ") + ")"
}

func (r *rule) cause() string {
	switch r.Sense {
	case binds:
		return fmt.Sprintf("with host port %d in use", r.Port.Port)
	case seeks:
		return "with no Pod that its affinity asks for in their " + r.Key
	}
	return "for Pod anti-affinity on " + r.Key
}

// closest is the domain in which the fewest members lack room, with the part that
// lacks the most there and its room. The part is -1 if each would fit alone. It
// passes over domains that are too small even when empty, unless all are.
func (e *Engine) closest(t *trial) (best domain, part, room int) {
	empty, fewest, suits := e.emptyPool().try(t.form), 0, false
	for i := range t.layout.levels[t.layout.top].labelled {
		d, scarce, scarceRoom, missing := domain{t.layout.top, i}, -1, 0, 0
		for p, v := range t.views {
			has := v.in(d)
			if t.segment > 0 && len(t.views) == 1 {
				has = t.segmentsIn(d) * t.segment
			}
			if t.form.least[p]-has > missing {
				scarce, scarceRoom, missing = p, has, t.form.least[p]-has
			}
		}
		if large := empty.roomFor(t.form.least, d); i == 0 || large && !suits || large == suits && missing < fewest {
			best, part, room, fewest, suits = d, scarce, scarceRoom, missing, large
		}
	}
	return best, part, room
}

// lacks is the present shortfall of a gang that could fit, with who holds the room.
func (e *Engine) lacks(f *form) shortfall {
	return f.shortfall.at(e.version, func() shortfall {
		s, empty := e.describeShortfall(e.present.try(f), "now"), e.emptyPool().try(f)
		from, to := empty.layout.span(s.closest)
		suits := func(v *view, node int) bool {
			position := empty.layout.position[node]
			return from <= position && position < to && v.sync().byNode[position] > 0 && e.present.unmet(v.ties, node) == nil
		}
		// A member with ties may lack a node that has room enough, and its holders are then not to blame.
		short := func(v *view, node int) bool {
			return suits(v, node) && (v.ties == nil || v.roomIn(e.present.on(node)) < min(int(v.byNode[v.position[node]]), f.needed))
		}
		inTheWay := func(g *entry) bool {
			return slices.ContainsFunc(g.seats, func(seat seat) bool {
				return f.avoided(seat.shape.marks()) != nil ||
					seat.node.index >= 0 && slices.ContainsFunc(empty.views, func(v *view) bool { return short(v, seat.node.index) })
			})
		}
		// Holders are in order of their ends, so these are the ones that it waits for first.
		for i := 0; i < len(e.holders) && len(s.blockers) <= maxBlockers; i++ {
			if g := e.holders[i]; inTheWay(g) && !slices.Contains(s.blockers, g.whole()) {
				s.blockers = append(s.blockers, g.whole())
			}
		}
		s.services = slices.ContainsFunc(e.services(), inTheWay)
		for node := 0; node < len(e.nodes) && e.occupiedNodes > 0 && !s.occupants; node++ {
			s.occupants = f.avoided(e.nodes[node].load().marks) != nil ||
				slices.ContainsFunc(empty.views, func(v *view) bool { return short(v, node) && e.crowds(v.shape, node) })
		}
		return s
	})
}

const otherPods = "other schedulers' Pods"

// heldBy names those who are in the way, if any are.
func (s shortfall) heldBy() string {
	switch {
	case s.occupants && len(s.blockers) > 0:
		return otherPods + " and by " + names(s.blockers)
	case s.occupants:
		return otherPods
	}
	return names(s.blockers)
}

// strandedBy says why waiting will not help.
func (s shortfall) strandedBy(g *entry) string {
	switch {
	case g.replaces() && slices.ContainsFunc(g.parent.seats, func(s seat) bool { return s.going && int(s.rank) == g.Rank }):
		return "the Pod that it replaces has yet to go, and there is no other room"
	case s.occupants && s.services:
		return "the room is held by " + otherPods + " and by services"
	case s.occupants:
		return "the room is held by " + otherPods
	case s.services:
		return "the room is held by services"
	case g.replaces() && slices.Contains(s.blockers, g.parent):
		return "the room is held by the rest of its gang"
	case slices.ContainsFunc(g.form.shapes, func(s *shape) bool { return s.ties != nil && s.ties.seeks != nil }):
		return "too few nodes meet its Pod affinity"
	case g.form.skewed:
		return "the domains with the fewest Pods lack the room"
	}
	return "the room is held by " + otherPods + " or by services"
}

func (s *shape) describe(members int) string {
	text := plural(members, "member") + " with " + cmp.Or(s.needs.Requests.String(), "no requests")
	if slices.ContainsFunc(slices.Collect(maps.Keys(s.needs.Requests)), model.IsClaimCapacity) {
		text += " and devices that suit its resource claims"
	}
	if s.ties == nil || len(s.ties.apart) == 0 || members == 1 {
		return text
	}
	if label := cmp.Or(s.ties.spread, s.ties.apart[0]).label; label != "" {
		return text + " (one per " + label + ", for Pod anti-affinity)"
	}
	return text + fmt.Sprintf(" (one per node, for host port %d)", s.needs.HostPorts[0].Port)
}

func (s *shape) constraint() string {
	var parts []string
	if len(s.needs.NodeSelector) > 0 {
		parts = append(parts, labels.Set(s.needs.NodeSelector).String())
	}
	if s.needs.NodeAffinity != nil {
		parts = append(parts, "the required node affinity")
	}
	return strings.Join(parts, " and ")
}
