package web

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-scheduler/muster/internal/protocol/query"
)

type cancelOutput struct {
	Status int
	Body   query.Gang
}

func (s *Server) cancelRoute() {
	op := operation(http.MethodPost, "/gangs/{id}/cancel", "cancelGang", "End a gang, stopping its members", http.StatusNotFound)
	op.Responses["200"] = response[query.Gang](s, "application/json", "The gang had already ended.")
	op.Responses["202"] = response[query.Gang](s, "application/json", "The request is stored. The gang is as it was before.")
	huma.Register(s.api, op, s.cancel)
}

func (s *Server) cancel(ctx context.Context, in *Named) (*cancelOutput, error) {
	g, err := s.find(ctx, *in)
	if err != nil || g.State.Final() {
		return &cancelOutput{http.StatusOK, g}, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	if err := s.client.Cancel(ctx, g.Queue, g.ID); err != nil {
		return nil, unavailable("%v", err)
	}
	return &cancelOutput{http.StatusAccepted, g}, nil
}
