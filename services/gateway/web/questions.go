package web

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	answerWait = 30 * time.Second
	// gatewayPatience covers a gateway that is starting.
	gatewayPatience = time.Second
)

// ask puts one question to the gateway. An empty queue means all.
func ask[Request, Reply any](ctx context.Context, s *Server, q query.Question[Request, Reply], queue string, request Request) (reply Reply, err error) {
	if err := checkQueue(queue); err != nil {
		return reply, err
	}
	if err := s.checkNATS(); err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	reply, err = q.Ask(ctx, s.js.Conn(), queue, request, gatewayPatience)
	return reply, problemOf(err)
}

func checkQueue(queue string) error {
	if queue != "" && !events.ValidName(queue) {
		return invalid("%.100q is not a valid queue name; %s", queue, events.NameRule)
	}
	return nil
}

func (s *Server) checkNATS() error {
	if !s.js.Conn().IsConnected() {
		return unavailable("NATS is unreachable")
	}
	return nil
}

// Paging is exported, as are the other sets of parameters, because huma fills no unexported field.
type Paging struct {
	After string `query:"after" maxLength:"2048" doc:"The next of the page before."`
	Limit int    `query:"limit" minimum:"1" doc:"The most items wanted. A page may have fewer, and still not be the last."`
}

func (p Paging) page() query.PageRequest { return query.PageRequest(p) }

// InQueue narrows a question.
type InQueue struct {
	Queue string `query:"queue" doc:"Only this queue."`
}

// Named is a gang in a path.
type Named struct {
	ID    string `path:"id" maxLength:"1024" doc:"A gang's id, a member's job id or, with queue, a gang's name."`
	Queue string `query:"queue" doc:"The queue in which to look."`
}

// askAbout puts a question about one gang.
func askAbout[Reply any](ctx context.Context, s *Server, q query.Question[query.GangRequest, Reply], n Named, request query.GangRequest) (Reply, error) {
	if _, _, ok := ids.Parse(n.ID); ok {
		request.ID = n.ID
	} else if request.Name = n.ID; n.Queue == "" {
		return *new(Reply), huma.Error404NotFound("that is no gang's id; to give a gang's name, add ?queue=QUEUE")
	}
	return ask(ctx, s, q, n.Queue, request)
}

// find looks a gang up, without its members.
func (s *Server) find(ctx context.Context, n Named) (query.Gang, error) {
	return askAbout(ctx, s, query.Get, n, query.GangRequest{})
}

// state is events.State, with its values for the document and the check.
type state events.State

func (state) Schema(huma.Registry) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeString}
	for _, s := range events.States() {
		schema.Enum = append(schema.Enum, string(s))
	}
	schema.PrecomputeMessages()
	return schema
}

type listInput struct {
	InQueue
	Paging
	JobSet      string  `query:"jobSet" maxLength:"1024"`
	Pool        string  `query:"pool" maxLength:"63"`
	States      []state `query:"state" maxItems:"32"`
	Search      string  `query:"search" maxLength:"1024" doc:"Words, each of which must be in the id, queue, name, job set or a label, as key=value."`
	NewestFirst bool    `query:"newestFirst"`
}

type gangInput struct {
	Named
	FromRank int `query:"fromRank" minimum:"0" doc:"The first member wanted."`
	Limit    int `query:"limit" minimum:"1" doc:"The most members wanted."`
}

type nodesInput struct {
	Paging
	Brief bool `query:"brief" doc:"Leave out labels and taints."`
}

type queuesInput struct {
	InQueue
	Paging
}

type adviceInput struct {
	InQueue
	Paging
	Window string `query:"window" maxLength:"64" doc:"A Prometheus duration, such as 14d. The default is the installation's."`
}

func (s *Server) questionRoutes() {
	const get, missing = http.MethodGet, http.StatusNotFound
	route(s, operation(get, "/gangs", "listGangs", "List gangs, oldest first"), func(ctx context.Context, in *listInput) (query.Page[query.Gang], error) {
		request := query.ListRequest{PageRequest: in.page(), JobSet: in.JobSet, Pool: in.Pool, Search: in.Search, NewestFirst: in.NewestFirst}
		for _, state := range in.States {
			request.States = append(request.States, events.State(state))
		}
		return ask(ctx, s, query.List, in.Queue, request)
	})
	route(s, operation(get, "/gangs/{id}", "getGang", "Get a gang and a page of its members", missing), func(ctx context.Context, in *gangInput) (query.Gang, error) {
		return askAbout(ctx, s, query.Get, in.Named, query.GangRequest{FromRank: &in.FromRank, Limit: in.Limit})
	})
	route(s, operation(get, "/gangs/{id}/why", "getReason", "Say why a gang waits", missing), func(ctx context.Context, in *Named) (query.Explanation, error) {
		return askAbout(ctx, s, query.Why, *in, query.GangRequest{})
	})
	route(s, operation(get, "/nodes", "listNodes", "List nodes and what they hold"), func(ctx context.Context, in *nodesInput) (query.Page[query.Node], error) {
		return ask(ctx, s, query.Nodes, "", query.NodesRequest{PageRequest: in.page(), Brief: in.Brief})
	})
	route(s, operation(get, "/pools", "listPools", "List pools and their reservations"), func(ctx context.Context, in *Paging) (query.Page[query.Pool], error) {
		return ask(ctx, s, query.Pools, "", in.page())
	})
	route(s, operation(get, "/queues", "listQueues", "List queues and their shares"), func(ctx context.Context, in *queuesInput) (query.Page[query.Queue], error) {
		return ask(ctx, s, query.Queues, in.Queue, in.page())
	})
	route(s, operation(get, "/advice", "getAdvice", "Compare requests with usage"), func(ctx context.Context, in *adviceInput) (query.Advice, error) {
		return ask(ctx, s, query.Advise, in.Queue, query.AdviceRequest{PageRequest: in.page(), Window: in.Window})
	})
}
