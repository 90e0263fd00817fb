package placement

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// ties are what the pool's rules mean for one role's members. Labels count only
// through them, so members that no rule tells apart still share a shape. They are
// nil for a member that no rule touches.
type ties struct {
	// It needs a domain with no mark of any rule in avoids, and with an anchor of
	// each in seeks. It leaves marks and anchors for others.
	avoids, marks  []*rule
	seeks, anchors []*rule
	skews          []skew
	// founder says that its affinity selects itself, so that it may be the first.
	founder bool
	// labels are those that its node must have. The whole gang shares a value of each in shared.
	labels, shared []string

	// apart are the partitions in which no two of these members share a domain, and
	// spread is the one that decides how many fit, unless that is one to a node.
	// If none does, the wide ones are tangled.
	apart, tangled []*partition
	spread         *partition
	unsupported    string
}

// tiesOf returns a gang's ties by role, or nil if it has none.
func (c *catalogue) tiesOf(roles []model.Role, required string) (all []*ties) {
	add := func(role int) *ties {
		if all == nil {
			all = make([]*ties, len(roles))
		}
		if all[role] == nil {
			all[role] = &ties{}
		}
		return all[role]
	}
	for i := range roles {
		if needs := &roles[i].Needs; len(needs.HostPorts)+len(needs.Affinity)+len(needs.AntiAffinity)+len(needs.Spread) > 0 {
			c.own(add(i), needs)
		}
	}
	for i := 0; i < len(roles) && len(c.rules) > 0; i++ {
		for _, r := range c.selecting(0, roles[i].Namespace, roles[i].Labels, roles[i].Needs.HostPorts) {
			add(i).selectedBy(r)
		}
	}
	if shared := meetInside(all, roles); shared != nil {
		if required != "" {
			shared = append(shared, required)
		}
		slices.Sort(shared)
		shared = slices.Compact(shared)
		for i := range roles {
			t := add(i)
			t.shared, t.labels = shared, append(t.labels, shared...)
		}
	}
	return all
}

func (c *catalogue) own(t *ties, needs *model.Needs) {
	t.avoids, t.marks = c.antiAffinity(shuns, needs.AntiAffinity), c.antiAffinity(guards, needs.AntiAffinity)
	for _, port := range needs.HostPorts {
		t.avoids = append(t.avoids, c.rule(ruleSpec{Sense: binds, Port: port}))
	}
	for _, term := range needs.Affinity { // as in kube-scheduler, one Pod must match all the terms
		t.seeks = append(t.seeks, c.rule(ruleSpec{Sense: seeks, Key: term.TopologyKey, Terms: needs.Affinity}))
		t.labels = append(t.labels, term.TopologyKey)
	}
	rules := slices.Concat(t.avoids, t.seeks)
	for _, s := range c.skews(needs) {
		t.skews, t.labels, rules = append(t.skews, s), append(t.labels, s.domains.label), append(rules, s.rule)
	}
	for _, r := range rules {
		if r.invalid != nil {
			t.unsupported = "Muster cannot read a term of its Pod affinity, anti-affinity or spread constraints: " + r.invalid.Error()
		}
	}
}

func (t *ties) selectedBy(r *rule) {
	switch r.Sense {
	case guards:
		t.avoids = append(t.avoids, r)
	case seeks:
		t.anchors, t.founder = append(t.anchors, r), t.founder || slices.Contains(t.seeks, r)
	default:
		t.marks = append(t.marks, r)
	}
}

// meetInside finds the affinities that the gang's own members meet, and returns
// their labels. Keeping the gang in one domain of each makes them a topology rule.
func meetInside(all []*ties, roles []model.Role) (shared []string) {
	for i, t := range all {
		if t == nil || t.seeks == nil || roles[i].Count == 0 {
			continue
		}
		needed, members := 0, 0
		for j, other := range all {
			if other != nil && slices.Contains(other.anchors, t.seeks[0]) {
				needed, members = needed+roles[j].Min, members+roles[j].Count
			}
		}
		if t.founder && members > 1 {
			shared = append(shared, t.labels...)
		} else if !t.founder && needed > 0 {
			shared, t.seeks = append(shared, t.labels...), nil
		}
	}
	return shared
}

func (t *ties) appendKey(key []byte) []byte {
	if t == nil {
		return key
	}
	for _, rules := range [][]*rule{t.avoids, t.marks, t.seeks, t.anchors} {
		key = append(key, '|')
		for _, r := range rules {
			key = append(strconv.AppendInt(key, int64(r.id), 10), ',')
		}
	}
	return append(key, strings.Join(t.labels, ",")+"|"+strings.Join(t.shared, ",")...)
}

// keepApart works out how members with these ties repel one another.
func (t *ties) keepApart() {
	for _, r := range t.avoids {
		if slices.Contains(t.marks, r) && !slices.Contains(t.apart, r.partition) {
			t.apart = append(t.apart, r.partition)
		}
	}
	if wide := slices.DeleteFunc(slices.Clone(t.apart), func(p *partition) bool { return !p.wide }); len(wide) > 0 {
		t.spread = outermost(wide)
		if t.spread == nil {
			t.spread = wide[0] // a lone member needs no exact count
			t.tangled = wide
		}
	}
}

// tie narrows a form's topology to the labels that its affinity makes it share,
// and notes the combinations that it cannot be counted under.
func (c *catalogue) tie(f *form) {
	for part, s := range f.shapes {
		if t := s.ties; t == nil || f.all[part] == 0 {
			continue
		} else if t.unsupported != "" {
			f.refuse(t.unsupported)
		} else if t.tangled != nil && f.all[part] > 1 {
			f.refuse("Muster cannot keep members apart by " + labelsOf(t.tangled) + " at once, since their domains do not nest; use one of them")
		}
	}
	if len(f.shapes) == 0 || f.shapes[0].ties == nil || f.shapes[0].ties.shared == nil {
		return
	}
	var shared []*partition
	for _, label := range f.shapes[0].ties.shared {
		shared = append(shared, c.partition(label))
	}
	switch inner := innermost(shared); {
	case f.topology.Segment > 0:
		f.refuse("Muster cannot combine segments with Pod affinity between a gang's own members; use one of them")
	case inner == nil:
		f.refuse("Muster cannot keep members together by " + labelsOf(shared) + " at once, since their domains do not nest; use one of them")
	default:
		f.topology.Required = inner.label
		l := *c.layout(f.topology, f.distinctLabels()...)
		l.top, f.layout = l.single, &l
		f.overTied = slices.ContainsFunc(f.shapes, func(s *shape) bool { return !s.ties.founder })
	}
}

func labelsOf(partitions []*partition) string {
	var list []string
	for _, p := range partitions {
		list = append(list, p.label)
	}
	return strings.Join(list, " and ")
}
