package web

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// registerQuestions registers the routes that pass one question to the gateway, and return its answer as it is.
func (s *Server) registerQuestions() {
	const get = http.MethodGet
	registerJSON(s, newOperation(get, "/gangs", "listGangs", "List gangs, oldest first"), s.listGangs)
	registerJSON(s, newOperation(get, "/gangs/{id}", "getGang", "Get a gang and a page of its members", http.StatusNotFound), s.getGang)
	registerJSON(s, newOperation(get, "/gangs/{id}/why", "getReason", "Say why a gang waits", http.StatusNotFound), s.explainGang)
	registerJSON(s, newOperation(get, "/nodes", "listNodes", "List nodes and what they hold"), s.listNodes)
	registerJSON(s, newOperation(get, "/pools", "listPools", "List pools and their reservations"), s.listPools)
	registerJSON(s, newOperation(get, "/queues", "listQueues", "List queues and their shares"), s.listQueues)
	registerJSON(s, newOperation(get, "/advice", "getAdvice", "Compare requests with usage"), s.getAdvice)
}

// stateParam is an [events.State] in a query string.
type stateParam events.State

// Schema lists the states, so that the OpenAPI document shows them and huma rejects other values.
func (stateParam) Schema(huma.Registry) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeString}
	for _, state := range events.States() {
		schema.Enum = append(schema.Enum, string(state))
	}
	schema.PrecomputeMessages()
	return schema
}

type listGangsInput struct {
	QueueParam
	PageParams
	JobSet string       `query:"jobSet" maxLength:"1024"`
	Pool   string       `query:"pool" maxLength:"63"`
	States []stateParam `query:"state" maxItems:"32"`
	SearchParam
	NewestFirst bool `query:"newestFirst"`
}

func (s *Server) listGangs(ctx context.Context, in *listGangsInput) (query.Page[query.Gang], error) {
	request := query.ListRequest{
		PageRequest: in.pageRequest(),
		JobSet:      in.JobSet,
		Pool:        in.Pool,
		Search:      in.Words,
		NewestFirst: in.NewestFirst,
	}
	for _, state := range in.States {
		request.States = append(request.States, events.State(state))
	}
	return ask(ctx, s, query.List, in.Queue, request)
}

type getGangInput struct {
	GangParams
	FromRank int `query:"fromRank" minimum:"0" doc:"The first member wanted."`
	Limit    int `query:"limit" minimum:"1" doc:"The most members wanted."`
}

func (s *Server) getGang(ctx context.Context, in *getGangInput) (query.Gang, error) {
	request, err := in.gangRequest()
	if err != nil {
		return query.Gang{}, err
	}
	request.FromRank = &in.FromRank
	request.Limit = in.Limit
	return ask(ctx, s, query.Get, in.Queue, request)
}

func (s *Server) explainGang(ctx context.Context, in *GangParams) (query.Explanation, error) {
	request, err := in.gangRequest()
	if err != nil {
		return query.Explanation{}, err
	}
	return ask(ctx, s, query.Why, in.Queue, request)
}

type listNodesInput struct {
	PageParams
	Brief bool `query:"brief" doc:"Leave out labels and taints."`
}

func (s *Server) listNodes(ctx context.Context, in *listNodesInput) (query.Page[query.Node], error) {
	return ask(ctx, s, query.Nodes, allQueues, query.NodesRequest{PageRequest: in.pageRequest(), Brief: in.Brief})
}

func (s *Server) listPools(ctx context.Context, in *PageParams) (query.Page[query.Pool], error) {
	return ask(ctx, s, query.Pools, allQueues, in.pageRequest())
}

type listQueuesInput struct {
	QueueParam
	PageParams
}

func (s *Server) listQueues(ctx context.Context, in *listQueuesInput) (query.Page[query.Queue], error) {
	return ask(ctx, s, query.Queues, in.Queue, in.pageRequest())
}

type getAdviceInput struct {
	QueueParam
	PageParams
	Window string `query:"window" maxLength:"64" doc:"A Prometheus duration, such as 14d. The default is the installation's."`
}

func (s *Server) getAdvice(ctx context.Context, in *getAdviceInput) (query.Advice, error) {
	return ask(ctx, s, query.Advise, in.Queue, query.AdviceRequest{PageRequest: in.pageRequest(), Window: in.Window})
}
