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

func (s *Server) registerCancel() {
	op := newOperation(http.MethodPost, "/gangs/{id}/cancel", "cancelGang", "End a gang, stopping its members", http.StatusNotFound)
	op.Responses["200"] = describeResponse[query.Gang](s, jsonType, "The gang had already ended.")
	op.Responses["202"] = describeResponse[query.Gang](s, jsonType, "The request is stored. The gang is as it was before.")
	huma.Register(s.api, op, s.cancelGang)
}

func (s *Server) cancelGang(ctx context.Context, in *GangParams) (*cancelOutput, error) {
	gang, err := s.findGang(ctx, *in)
	if err != nil {
		return nil, err
	}
	if gang.State.Final() {
		return &cancelOutput{Status: http.StatusOK, Body: gang}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := s.client.Cancel(ctx, gang.Queue, gang.ID); err != nil {
		return nil, unavailable("%v", err)
	}
	return &cancelOutput{Status: http.StatusAccepted, Body: gang}, nil
}
