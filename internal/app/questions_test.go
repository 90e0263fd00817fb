package app_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (p *pipeline) names(request query.ListRequest) (names []string) {
	for {
		page := ask(p, query.List, request)
		for _, g := range page.Items {
			names = append(names, g.Name)
		}
		request.After = page.Next
		if page.Next == "" {
			require.Len(p, names, page.Total)
			return names
		}
		require.Len(p, page.Items, request.Limit)
	}
}

func TestListFiltersSearchesAndPages(t *testing.T) {
	p := start(t, twoRacks)
	assert.Empty(t, p.names(query.ListRequest{}))
	var ids []string
	for i, name := range []string{"bert", "Llama-7b", "llama-70b", "resnet"} {
		ids = append(ids, p.submit(short(name, 1, 1, fmt.Sprintf("labels: {team: t%d}\njobSet: set%d", i%2, i/2))))
		p.await(ids[i], events.Running)
		assert.Len(t, p.names(query.ListRequest{}), i+1, "an answer is never stale")
	}
	p.cancel(ids[1])
	p.await(ids[1], events.Cancelled)

	for _, c := range []struct {
		request query.ListRequest
		want    []string
	}{
		{query.ListRequest{PageRequest: query.PageRequest{Limit: 2}}, []string{"bert", "Llama-7b", "llama-70b", "resnet"}},
		{query.ListRequest{PageRequest: query.PageRequest{Limit: 3}, NewestFirst: true}, []string{"resnet", "llama-70b", "Llama-7b", "bert"}},
		{query.ListRequest{Search: "LLAMA"}, []string{"Llama-7b", "llama-70b"}},
		{query.ListRequest{Search: "q/llama team=t1"}, []string{"Llama-7b"}},
		{query.ListRequest{Search: ids[3]}, []string{"resnet"}},
		{query.ListRequest{States: []events.State{events.StateCancelled}}, []string{"Llama-7b"}},
		{query.ListRequest{JobSet: "set1", Pool: "default"}, []string{"llama-70b", "resnet"}},
		{query.ListRequest{Pool: "other"}, nil},
	} {
		assert.Equal(t, c.want, p.names(c.request), "%+v", c.request)
	}
}

func TestNodesArePagedInTheirNaturalOrder(t *testing.T) {
	p := start(t, "clusters: [{name: sim, simulated: {nodes: [{name: a, count: 11, resources: {cpu: 1}}]}}]")
	request := query.NodesRequest{PageRequest: query.PageRequest{Limit: 9}}
	first := ask(p, query.Nodes, request)
	assert.Equal(t, "a-2", first.Items[2].Name)
	request.After = first.Next
	rest := ask(p, query.Nodes, request)
	require.Len(t, rest.Items, 2)
	assert.Equal(t, []string{"a-9", "a-10", ""}, []string{rest.Items[0].Name, rest.Items[1].Name, rest.Next})
}

func TestNodesAndPoolsShowHoldersAndTheReservation(t *testing.T) {
	p := start(t, twoRacks)
	holder := p.submit(short("holder", 3, 4, "timeLimit: 2h"))
	p.await(holder, events.Running)
	head := p.submit(short("head", 2, 4, "topology: {required: rack}"))
	p.await(head, events.Unschedulable)

	var held, reserved []string
	for _, n := range ask(p, query.Nodes, query.NodesRequest{Brief: true}).Items {
		assert.Empty(t, n.Labels)
		if len(n.Gangs) > 0 {
			assert.Equal(t, []query.Holder{{ID: holder, Queue: "q", Name: "holder", Members: 1}}, n.Gangs)
			held = append(held, n.Name)
		}
		if n.ReservedFor == head {
			reserved = append(reserved, n.Rack)
		}
	}
	assert.Len(t, held, 3)
	assert.Contains(t, [][]string{{"rack=a", "rack=a"}, {"rack=b", "rack=b"}}, reserved)

	pool := ask(p, query.Pools, query.PageRequest{}).Items[0]
	assert.Equal(t, []string{"16", "12"}, []string{pool.Allocatable["cpu"], pool.Allocated["cpu"]})
	require.Len(t, pool.Reservations, 1)
	assert.Equal(t, head, pool.Reservations[0].Gang.ID)
	assert.WithinDuration(t, p.get(holder).StartedAt.Add(2*time.Hour), *pool.Reservations[0].Due, time.Minute)

	p.cancel(head)
	p.await(head, events.Cancelled)
	p.cancel(holder)
	p.await(holder, events.Cancelled)
	for _, n := range ask(p, query.Nodes, query.NodesRequest{}).Items {
		assert.Empty(t, n.Gangs)
		assert.Empty(t, n.Allocated)
	}
}
