package placement

import "slices"

// fit puts the gang's minimum in the tightest domain that holds it, with as many
// extras as fit, up to want members of each part.
func (t *trial) fit(want []int) bool {
	if t.form.obstructed() {
		return false
	}
	if t.segment == 0 && t.form.topology.Segment > 0 { // they are only preferred
		t.segment = t.form.topology.Segment
		found := t.fitAs(want)
		t.segment = 0
		if found {
			return true
		}
	}
	return t.fitAs(want)
}

func (t *trial) fitAs(want []int) bool {
	l, least := t.layout, t.form.least
	if slices.Equal(want, least) {
		return t.tightest(least, domain{}, l.top, t.within)
	}
	if t.tightest(want, domain{}, l.single, t.within) {
		return true
	}
	// Not every extra fits in one cluster. The minimum spans clusters only if it must.
	for level := l.single; level >= l.top; level-- {
		for _, d := range slices.Backward(slices.Collect(t.candidates(least, domain{}, level))) {
			if t.within(least, d) {
				t.addExtras(want, d)
				return true
			}
		}
	}
	return false
}

// fits reports whether the minimum fits, and books nothing.
func (t *trial) fits() bool {
	if t.form.obstructed() { // its views may count room that is not there
		return false
	}
	if t.form.plain() && t.segment == 0 {
		return t.views[0].anyHas(t.layout.top, t.form.needed)
	}
	t.budget = searchBudget
	for d := range t.candidates(t.form.least, domain{}, t.layout.top) {
		if t.fitsIn(d) {
			return true
		}
	}
	return false
}

// fitsIn is fits, for one domain.
func (t *trial) fitsIn(d domain) bool {
	if !t.roomFor(t.form.least, d) {
		return false
	}
	if t.form.plain() && (t.segment == 0 || !t.views[0].spreads()) {
		return t.segment == 0 || t.segmentsIn(d)*t.segment >= t.form.needed
	}
	defer t.undo(len(t.picks))
	return t.within(t.form.least, d)
}

// roomFor reports whether a domain has room for each part, taken alone.
func (t *trial) roomFor(counts []int, d domain) bool {
	for part, v := range t.views {
		if counts[part] > 0 && v.in(d) < counts[part] {
			return false
		}
	}
	return true
}

// tightest calls place for the domains inside scope, the smallest level first and
// up to the level top, until it succeeds.
func (t *trial) tightest(counts []int, scope domain, top int, place func([]int, domain) bool) bool {
	deepest := t.layout.deepest()
	if t.form.needed == 1 && slices.Equal(counts, t.form.least) && t.segment == 0 {
		deepest, top = scope.level, scope.level // a lone member shares any label; it wants the fullest node
	}
	for level := deepest; level >= top; level-- {
		t.budget = searchBudget
		for d := range t.candidates(counts, scope, level) {
			if place(counts, d) {
				return true
			}
		}
	}
	return false
}

// within puts members in a domain, keeping each group or segment together.
func (t *trial) within(counts []int, d domain) bool {
	if t.form.labels != nil {
		return t.inGroups(counts, d)
	} else if t.segment == 0 || t.inOneSegmentDomain(d) {
		return t.together(counts, d)
	}
	return d.level < t.layout.segment && t.inSegments(counts, d)
}

// addExtras adds members above the minimum, in whole segments if there are any. A
// gang with groups has all its extras or none.
func (t *trial) addExtras(want []int, d domain) {
	extras, step := make([]int, len(want)), max(t.segment, 1)
	for part := 0; part < len(want) && t.form.labels == nil; part++ {
		count := want[part] - t.form.least[part]
		if t.segment == 0 && !t.form.skewed {
			t.fill(part, d, min(count, t.views[part].in(d)))
			continue
		}
		clear(extras)
		extras[part] = step
		for count >= step && t.roomFor(extras, d) && t.within(extras, d) {
			count -= step
		}
	}
}
