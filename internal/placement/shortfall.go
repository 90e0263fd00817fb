package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// shortfall is what a gang lacks, in the domain that comes closest to holding it.
type shortfall struct {
	text     string
	closest  domain
	blockers []*entry
}

// describeShortfall says what is missing on a trial's plane, in numbers.
func (e *Engine) describeShortfall(t *trial, when string) shortfall {
	f, rule, where := t.form, "", "the pool"
	closest, part, room := e.closest(t)
	if label := f.topology.Required; t.segment > 0 {
		rule = fmt.Sprintf(" in segments of %d, each in one %s", t.segment, label)
	} else if label != "" {
		rule, where = " in one "+label, fmt.Sprintf("the best, %s=%s,", label, e.value(t.layout, closest))
	}
	if part >= 0 {
		text := fmt.Sprintf("needs %s%s; %s has room for %d %s", f.shapes[part].describe(f.least[part]), rule, where, room, when)
		if s := f.shapes[part]; s.filter != nil {
			text += ", leaving out nodes (" + e.exclusions(s) + ")"
		}
		return shortfall{text: text, closest: closest}
	}
	var sizes []string
	for part, s := range f.shapes {
		if f.least[part] > 0 {
			sizes = append(sizes, s.describe(f.least[part]))
		}
	}
	if len(sizes) > 3 {
		sizes = append(sizes[:3], plural(len(sizes)-3, "more size"))
	}
	return shortfall{closest: closest, text: fmt.Sprintf("needs %s%s; %s has room for each size %s, but not for all together",
		strings.Join(sizes, " and "), rule, where, when)}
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
		usable := func(seat seat) bool {
			if seat.node.index < 0 {
				return false
			}
			position := empty.layout.position[seat.node.index]
			return from <= position && position < to && slices.ContainsFunc(empty.views, func(v *view) bool { return v.sync().byNode[position] > 0 })
		}
		// Holders are in order of their ends, so these are the ones that it waits for first.
		for i := 0; i < len(e.holders) && len(s.blockers) <= maxBlockers; i++ {
			if slices.ContainsFunc(e.holders[i].seats, usable) {
				s.blockers = append(s.blockers, e.holders[i])
			}
		}
		return s
	})
}

func (s *shape) describe(members int) string {
	return plural(members, "member") + " with " + cmp.Or(s.needs.Requests.String(), "no requests")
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
