package fit

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// catalog lets equal requests, shapes and filters be one object, so that they share their indexes and results.
type catalog struct {
	requests map[string]*Request
	shapes   map[string]*Shape
	filters  map[string]*nodeFilter
	// key is a buffer for the key of a request.
	key []byte
}

// These bound the catalog's tables. Forgetting an entry costs only some sharing.
const (
	maxRequests = 1 << 14
	maxShapes   = 1 << 14
	maxFilters  = 1 << 10
)

func newCatalog() catalog {
	return catalog{requests: map[string]*Request{}, shapes: map[string]*Shape{}, filters: map[string]*nodeFilter{}}
}

func intern[T any](table map[string]*T, key []byte, limit int, create func() *T) *T {
	if item := table[string(key)]; item != nil {
		return item
	}
	if len(table) >= limit {
		clear(table)
	}
	item := create()
	table[string(key)] = item
	return item
}

// Request returns what a gang of these roles asks for. Gangs that ask for the same mostly get the same Request.
func (p *Pool) Request(roles []model.Role, rule model.Topology) *Request {
	constraints := p.constraintsOf(roles, rule.Required)
	groups := groupsOf(roles)

	key := p.catalog.key[:0]
	key = append(key, rule.Required...)
	key = append(key, ' ')
	key = append(key, rule.Preferred...)
	key = appendNumber(key, ' ', rule.Segment)
	for i := range roles {
		key = appendNumber(key, '\n', roles[i].Min)
		key = appendNumber(key, ' ', roles[i].Count)
		key = appendShapeKey(key, &roles[i].Needs, constraints.of(i))
		for _, group := range groups.of(i) {
			key = appendNumber(key, '@', group)
			key = append(key, groups.labels[group]...)
		}
	}
	p.catalog.key = key
	return intern(p.catalog.requests, key, maxRequests, func() *Request { return newRequest(p, roles, rule, constraints, groups) })
}

func (p *Pool) shape(needs model.Needs, c *constraints) *Shape {
	return intern(p.catalog.shapes, appendShapeKey(nil, &needs, c), maxShapes, func() *Shape { return newShape(p, needs, c) })
}

func (c *catalog) filter(needs model.Needs, requiredLabels []string) *nodeFilter {
	key := append(appendNodeNeeds(nil, &needs), strings.Join(requiredLabels, ",")...)
	return intern(c.filters, key, maxFilters, func() *nodeFilter {
		return &nodeFilter{matcher: newNodeMatcher(needs, requiredLabels), seen: neverRead}
	})
}

func appendNumber(key []byte, separator byte, number int) []byte {
	return strconv.AppendInt(append(key, separator), int64(number), 10)
}

func appendShapeKey(key []byte, needs *model.Needs, c *constraints) []byte {
	names := make([]string, 0, 8)
	for name := range needs.Requests {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		key = append(key, ' ')
		key = append(key, name...)
		key = strconv.AppendInt(append(key, '='), needs.Requests[name], 10)
	}
	return c.appendKey(appendNodeNeeds(key, needs))
}

// appendNodeNeeds leaves out requests, and the Pod terms and ports that constraints stand for.
func appendNodeNeeds(key []byte, needs *model.Needs) []byte {
	lists := len(needs.NodeSelector) + len(needs.Tolerations) + len(needs.Access) + len(needs.Spread) + len(needs.Features)
	lists += len(needs.VolumeRoom) + len(needs.DeclaredFeatures)
	texts := len(needs.Cluster) + len(needs.Awaited) + len(needs.Unsupported)
	if lists+texts == 0 && needs.NodeAffinity == nil {
		return key
	}
	encoded, _ := json.Marshal(model.Needs{ // its parts were decoded from JSON
		NodeSelector:     needs.NodeSelector,
		NodeAffinity:     needs.NodeAffinity,
		Tolerations:      needs.Tolerations,
		Cluster:          needs.Cluster,
		Access:           needs.Access,
		VolumeRoom:       needs.VolumeRoom,
		DeclaredFeatures: needs.DeclaredFeatures,
		Spread:           needs.Spread,
		Features:         needs.Features,
		Awaited:          needs.Awaited,
		Unsupported:      needs.Unsupported,
	})
	return append(key, encoded...)
}
