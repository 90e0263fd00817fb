package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/gang"
)

// Explanation says why a gang in line is waiting now.
type Explanation struct {
	Reason  events.Reason
	Message string
	// Position counts from 1.
	Position int
	// BlockedBy are some of the gangs that hold room which it could use.
	BlockedBy []Blocker
}

// Blocker is a gang that holds room.
type Blocker struct {
	gang.Ref
	Name string
}

const maxBlockers = 10

// Explain returns false for a gang that is not in line.
func (e *Engine) Explain(id string) (Explanation, bool) {
	g := e.gangs[id]
	if g == nil || g.held != nil {
		return Explanation{}, false
	}
	i, _ := slices.BinarySearchFunc(e.line, g, inOrder)
	wait := e.wait(g)
	why := Explanation{Reason: wait.Reason, Message: wait.Message, Position: i + 1}
	if !wait.Reason.Lasting() {
		why.BlockedBy = e.blockers(g)
	}
	return why, true
}

func (e *Engine) blockers(g *entry) (blockers []Blocker) {
	shapes := shapesOf(g.roles)
	for _, id := range slices.Sorted(maps.Keys(e.gangs)) {
		other := e.gangs[id]
		if len(blockers) < maxBlockers && slices.ContainsFunc(other.held, func(slot gang.Slot) bool {
			n := e.byName[nodeName{slot.Cluster, slot.Node}]
			return slices.ContainsFunc(shapes, func(s *shape) bool { return s.allows(n) && n.holds(s.needs.Requests, nil) > 0 })
		}) {
			blockers = append(blockers, Blocker{Ref: other.Ref, Name: other.name})
		}
	}
	return blockers
}

// reason is why a gang that does not fit now is waiting.
func (e *Engine) reason(g *entry) events.Reason {
	if g.judgedAt != e.shape {
		g.judgedAt = e.shape
		g.lasting.Reason, g.lasting.Message = e.lastingReason(g)
	}
	return cmp.Or(g.lasting.Reason, events.ReasonInsufficientResources)
}

func (e *Engine) wait(g *entry) gang.Wait {
	wait := gang.Wait{Attempt: g.attempt, Reason: e.reason(g), Message: g.lasting.Message}
	if !wait.Reason.Lasting() {
		wait.Message = e.shortfall(g, false)
	}
	return wait
}

// lastingReason is why the gang would not fit even on the empty pool, if so.
func (e *Engine) lastingReason(g *entry) (events.Reason, string) {
	if len(e.nodes) == 0 {
		return events.ReasonNoNodes, "the pool has no ready node"
	}
	domains := e.split(g.topology.Required, false)
	if len(domains) == 0 {
		// The first words are Armada's, which people search for.
		return events.ReasonLabelMissing, fmt.Sprintf("uniformity label %s is not indexed: none of the pool's %s has that label",
			g.topology.Required, plural(len(e.nodes), "node"))
	}
	shapes := shapesOf(g.roles)
	for _, s := range shapes {
		if s.min > 0 && !slices.ContainsFunc(e.nodes, s.allows) {
			return events.ReasonNoMatchingNodes, fmt.Sprintf("none of the pool's %s matches %s", plural(len(e.nodes), "node"), s.constraint())
		}
	}
	for _, d := range domains {
		if f := newFit(shapes, d.nodes, true); f.minimum() || f.gaveUp() {
			return "", ""
		}
	}
	return events.ReasonNeverFits, "can never fit: " + e.shortfall(g, true)
}

// shortfall says what is missing in the domain that comes closest.
func (e *Engine) shortfall(g *entry, empty bool) string {
	shapes := slices.DeleteFunc(shapesOf(g.roles), func(s *shape) bool { return s.min == 0 })
	var best struct {
		domain
		scarce        *shape
		room, missing int
	}
	for i, d := range e.split(g.topology.Required, false) {
		f, candidate := newFit(shapes, d.nodes, empty), best
		candidate.domain, candidate.scarce, candidate.missing = d, nil, 0
		for _, s := range shapes {
			if room := f.capacity(s); s.min-room > candidate.missing {
				candidate.scarce, candidate.room, candidate.missing = s, room, s.min-room
			}
		}
		if i == 0 || candidate.missing < best.missing {
			best = candidate
		}
	}

	rule, where, when := "", "the pool", "now"
	if label := g.topology.Required; label != "" {
		rule, where = " in one "+label, fmt.Sprintf("the best, %s=%s,", label, best.value)
	}
	if empty {
		when = "when empty"
	}
	if best.scarce != nil {
		return fmt.Sprintf("needs %s%s; %s has room for %d %s", best.scarce, rule, where, best.room, when)
	}
	var all []string
	for _, s := range shapes[:min(len(shapes), 3)] {
		all = append(all, s.String())
	}
	if len(shapes) > len(all) {
		all = append(all, plural(len(shapes)-len(all), "more size"))
	}
	return fmt.Sprintf("needs %s%s; %s has room for each size %s, but not for all together", strings.Join(all, " and "), rule, where, when)
}

func (s *shape) String() string {
	text := plural(s.min, "member")
	if len(s.needs.Requests) > 0 {
		text += " with " + s.needs.Requests.String()
	}
	if constraint := s.constraint(); constraint != "" {
		text += " on nodes that match " + constraint
	}
	return text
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

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
