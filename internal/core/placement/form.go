package placement

import (
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// form is what a gang asks of the pool. Gangs that ask the same share one, and
// so share the finding that they do not fit.
type form struct {
	topology model.Topology
	layout   *layout
	roles    []formRole
	groups
	// A part is the members of one shape in one cell, whatever their roles.
	shapes     []*shape // by part
	least, all []int    // members, by part
	needed     int
	asks       []float64 // the minimum's, by resource
	// obstacle keeps it from being placed, whatever the room. overTied says that its
	// topology rule, which stands for its affinity, asks more than that does.
	obstacle gang.Wait
	overTied bool
	// skewed says that some member has a spread constraint.
	skewed bool

	judged    bool
	lasting   gang.Wait // why it can never fit, once judged
	blockedAt int       // the Engine.freed at which it did not fit
	refusedIn int       // the round in which the head could not spare its room
	spared    memo[bool]
	shortfall memo[shortfall]
}

type formRole struct{ part, min, count int }

func (f *form) obstructed() bool { return f.obstacle.Reason != "" }

func (f *form) refuse(why string) {
	f.obstacle = gang.Wait{Reason: events.ReasonUnsupportedConstraint, Message: why}
}

// plain reports whether one count says if the gang fits.
func (f *form) plain() bool { return len(f.shapes) == 1 && f.labels == nil && !f.skewed }

func (c *catalogue) form(roles []model.Role, topology model.Topology) *form {
	byRole := c.tiesOf(roles, topology.Required)
	labels, in := groupsOf(roles)
	c.key = append(append(append(append(c.key[:0], topology.Required...), ' '), topology.Preferred...), ' ')
	c.key = strconv.AppendInt(c.key, int64(topology.Segment), 10)
	for i := range roles {
		c.key = strconv.AppendInt(append(c.key, '\n'), int64(roles[i].Min), 10)
		c.key = strconv.AppendInt(append(c.key, ' '), int64(roles[i].Count), 10)
		c.key = appendGroups(of(byRole, i).appendKey(appendNeeds(c.key, &roles[i].Needs)), labels, of(in, i))
	}
	return intern(c.forms, c.key, maxCatalogue, func() *form {
		f := &form{topology: topology, groups: groups{labels: labels}, asks: make([]float64, len(c.resources))}
		f.layout = c.layout(topology, f.distinctLabels()...)
		parts := map[partKey]int{}
		for i := range roles {
			f.add(&roles[i], partKey{c.shape(roles[i].Needs, of(byRole, i)), f.cellOf(of(in, i))}, parts)
		}
		// Members in no group have the most choice, so they go last.
		slices.SortStableFunc(f.cells, func(a, b cell) int { return firstIf(a.groups != nil, b.groups != nil) })
		c.tie(f)
		if labels != nil && topology.Segment > 0 {
			f.refuse("Muster cannot combine segments with a topology rule for part of the gang; use one of them")
		}
		return f
	})
}

// of is a role's entry in a list that is nil if no role has one.
func of[T any](byRole []T, role int) (entry T) {
	if byRole != nil {
		entry = byRole[role]
	}
	return entry
}

type partKey struct {
	shape *shape
	cell  int
}

func (f *form) add(role *model.Role, key partKey, parts map[partKey]int) {
	if role.Count > 0 && !f.obstructed() {
		f.obstacle = gang.Obstacle(&role.Needs)
	}
	part, known := parts[key]
	if !known {
		part, parts[key] = len(f.shapes), len(f.shapes)
		f.shapes, f.least, f.all = append(f.shapes, key.shape), append(f.least, 0), append(f.all, 0)
		f.cells[key.cell].parts = append(f.cells[key.cell].parts, part)
	}
	f.roles, f.needed = append(f.roles, formRole{part, role.Min, role.Count}), f.needed+role.Min
	f.least[part], f.all[part], f.skewed = f.least[part]+role.Min, f.all[part]+role.Count, f.skewed || key.shape.skewed()
	for r, amount := range key.shape.asks {
		f.asks[r] += float64(amount) * float64(role.Min)
	}
}
