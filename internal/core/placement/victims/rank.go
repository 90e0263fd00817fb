package victims

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// nodeValue is what clearing one node of all candidates would cost, and for how many more members it would make room.
type nodeValue struct {
	loss float64
	gain int
}

// rank drops the candidates that give the request nothing, and sorts the rest: the least loss first,
// and then by node, so that one node is cleared before the next is begun. It returns nil if all together are not enough.
func (c *chooser) rank() []*Candidate {
	values, enough := c.valueNodes()
	if !enough {
		return nil
	}
	ranked := make([]*Candidate, 0, len(c.Candidates))
	for _, candidate := range c.Candidates {
		c.setPrice(candidate, values)
		if !math.IsInf(candidate.price, 1) {
			ranked = append(ranked, candidate)
		}
	}
	slices.SortStableFunc(ranked, compareLoss)
	return ranked
}

// valueNodes also reports whether the request would fit with every candidate gone.
func (c *chooser) valueNodes() (values map[*fit.Node]*nodeValue, enough bool) {
	values = map[*fit.Node]*nodeValue{}
	for _, candidate := range c.Candidates {
		for _, m := range candidate.Members {
			value := values[m.Node]
			if value == nil {
				value = &nodeValue{gain: -c.search.RoomOn(m.Node)}
				values[m.Node] = value
			}
			if m.Node.Ready() {
				value.loss += candidate.Size
			}
		}
	}
	c.Capacity.Try(func() {
		for _, candidate := range c.Candidates {
			c.Capacity.Release(candidate.Members)
		}
		for n, value := range values {
			value.gain += c.search.RoomOn(n)
		}
		enough = c.search.Fits()
	})
	return values, enough
}

// setPrice gives an infinite price to a candidate whose going cannot help.
func (c *chooser) setPrice(candidate *Candidate, values map[*fit.Node]*nodeValue) {
	candidate.price = math.Inf(1)
	for _, m := range candidate.Members {
		value := values[m.Node]
		// Parts that each fit a node alone may still need it cleared to fit together.
		mayHelpMixedParts := c.Request.IsMixed() && m.Node.Ready()
		// A Pod may keep the request off other nodes than its own.
		mayHelp := value.gain > 0 || mayHelpMixedParts || c.Request.Avoids(m)
		if price := value.loss / (float64(value.gain) + tolerance); mayHelp && price < candidate.price {
			candidate.price = price
			candidate.node = m.Node
		}
	}
}

func compareLoss(a, b *Candidate) int {
	switch {
	case a.Tier != b.Tier:
		return cmp.Compare(a.Tier, b.Tier)
	case a.price != b.price:
		return cmp.Compare(a.price, b.price)
	case a.node != b.node:
		return b.node.Compare(a.node)
	}
	return cmp.Compare(a.Size, b.Size)
}
