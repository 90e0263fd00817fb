package placement

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// shape is what one member asks of its node. Members that ask the same share one.
type shape struct {
	needs  model.Needs
	filter filter
	ties   *ties
	// asks is by resource, and lacking says that it also asks for one that no node has.
	asks    []int64
	lacking bool
	refused bool    // see [inventory.refusedWidely]
	size    float64 // as a dominant share
}

// memo is something worked out at one Engine.version.
type memo[T any] struct {
	version int
	value   T
}

func (m *memo[T]) at(version int, work func() T) T {
	if m.version != version {
		m.version, m.value = version, work()
	}
	return m.value
}

// catalogue shares shapes, filters and forms out, for one inventory.
type catalogue struct {
	*inventory
	rulebook
	filters map[string]*filter
	shapes  map[string]*shape
	forms   map[string]*form
	key     []byte
}

// maxCatalogue bounds each table. Forgetting costs only some sharing.
const maxCatalogue = 1 << 14

func newCatalogue(inv *inventory) *catalogue {
	return &catalogue{inventory: inv, rulebook: newRulebook(), filters: map[string]*filter{}, shapes: map[string]*shape{}, forms: map[string]*form{}}
}

func intern[T any](table map[string]*T, key []byte, limit int, create func() *T) *T {
	item := table[string(key)]
	if item == nil {
		if len(table) >= limit {
			clear(table)
		}
		item = create()
		table[string(key)] = item
	}
	return item
}

func (c *catalogue) shape(needs model.Needs, t *ties) *shape {
	return intern(c.shapes, t.appendKey(appendNeeds(nil, &needs)), maxCatalogue, func() *shape {
		s := &shape{needs: needs, ties: t, asks: make([]int64, len(c.resources))}
		for name, amount := range needs.Requests {
			if r := slices.Index(c.resources, name); r >= 0 {
				s.asks[r] = amount
			} else {
				s.lacking = true
			}
		}
		s.asks[pods]++
		s.size = dominant(c.inventory, s.asks)
		var labels []string
		if t != nil {
			t.keepApart()
			labels = t.labels
		}
		s.filter = c.filter(needs, labels)
		s.refused = c.refusedWidely(&needs)
		return s
	})
}

func appendNeeds(key []byte, needs *model.Needs) []byte {
	names := make([]string, 0, 8)
	for name := range needs.Requests {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		key = strconv.AppendInt(append(append(append(key, ' '), name...), '='), needs.Requests[name], 10)
	}
	return appendConstraints(key, needs)
}

// appendConstraints leaves out Pod terms and ports, which count as ties.
func appendConstraints(key []byte, needs *model.Needs) []byte {
	if len(needs.NodeSelector)+len(needs.Tolerations)+len(needs.Cluster)+len(needs.Access)+len(needs.Spread)+len(needs.Features)+len(needs.Awaited)+len(needs.Unsupported) == 0 && needs.NodeAffinity == nil {
		return key
	}
	encoded, _ := json.Marshal(model.Needs{ // it was decoded from JSON
		NodeSelector: needs.NodeSelector, NodeAffinity: needs.NodeAffinity, Tolerations: needs.Tolerations,
		Cluster: needs.Cluster, Access: needs.Access, Spread: needs.Spread, Features: needs.Features, Awaited: needs.Awaited, Unsupported: needs.Unsupported,
	})
	return append(key, encoded...)
}
