package web

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"github.com/danielgtaylor/huma/v2"
)

const jsonType = "application/json"

// apiConfig does not start from huma's default, which would serve a page from a CDN and add links to each reply.
func apiConfig() huma.Config {
	config := huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: "Muster", Version: "1", Description: "Submit, cancel and follow gangs. Replies may gain fields."},
			Components: &huma.Components{
				Schemas: huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer),
				SecuritySchemes: map[string]*huma.SecurityScheme{
					"bearer": {Type: "http", Scheme: "bearer"},
					"basic":  {Type: "http", Scheme: "basic", Description: "The token is the user or the password."},
				},
			},
			Security: []map[string][]string{{"bearer": {}}, {"basic": {}}},
		},
		Formats:                      huma.DefaultFormats,
		DefaultFormat:                jsonType,
		Transformers:                 []huma.Transformer{moveFaultsToDetail},
		RejectUnknownQueryParameters: true,
	}
	config.AllowAdditionalPropertiesByDefault = true
	return config
}

// commonErrors are the statuses that every route can give.
var commonErrors = []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusUnprocessableEntity, http.StatusServiceUnavailable}

// newOperation describes a route that can fail with the given statuses, besides commonErrors.
func newOperation(method, path, id, summary string, errorStatuses ...int) huma.Operation {
	return huma.Operation{
		Method:      method,
		Path:        path,
		OperationID: id,
		Summary:     summary,
		Responses:   map[string]*huma.Response{},
		Errors:      slices.Concat(errorStatuses, commonErrors),
	}
}

type jsonOutput[T any] struct{ Body T }

// registerJSON registers a handler whose result is the JSON body of a reply with status 200.
func registerJSON[In, Out any](s *Server, op huma.Operation, handle func(context.Context, *In) (Out, error)) {
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*jsonOutput[Out], error) {
		out, err := handle(ctx, in)
		return &jsonOutput[Out]{Body: out}, err
	})
}

// describeResponse describes a reply with a body of type T, for replies that huma cannot infer from the handler's type.
func describeResponse[T any](s *Server, mediaType, description string) *huma.Response {
	const allowRef = true
	schema := s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), allowRef, "")
	return &huma.Response{Description: description, Content: map[string]*huma.MediaType{mediaType: {Schema: schema}}}
}

func (s *Server) registerOpenAPI() {
	document := sync.OnceValues(func() (json.RawMessage, error) { return s.api.OpenAPI().MarshalJSON() })
	op := newOperation(http.MethodGet, "/openapi.json", "getOpenAPI", "This document")
	registerJSON(s, op, func(context.Context, *struct{}) (json.RawMessage, error) { return document() })
}
