package web

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"sync"

	"github.com/danielgtaylor/huma/v2"
)

// apiConfig is not huma's default, which adds a page from a CDN and links to each reply.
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
		Formats: huma.DefaultFormats, DefaultFormat: "application/json", Transformers: []huma.Transformer{spellOut},
		RejectUnknownQueryParameters: true,
	}
	config.AllowAdditionalPropertiesByDefault = true
	return config
}

// operation describes a route, with the errors that any can give and some more.
func operation(method, path, id, summary string, statuses ...int) huma.Operation {
	return huma.Operation{
		Method: method, Path: path, OperationID: id, Summary: summary, Responses: map[string]*huma.Response{},
		Errors: append(statuses, http.StatusUnauthorized, http.StatusForbidden, http.StatusUnprocessableEntity, http.StatusServiceUnavailable),
	}
}

type reply[T any] struct{ Body T }

// route registers a handler whose only answer is a body in JSON.
func route[In, Out any](s *Server, op huma.Operation, handle func(context.Context, *In) (Out, error)) {
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*reply[Out], error) {
		out, err := handle(ctx, in)
		return &reply[Out]{out}, err
	})
}

// response describes a reply that the handler's own type does not.
func response[T any](s *Server, mediaType, description string) *huma.Response {
	schema := s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
	return &huma.Response{Description: description, Content: map[string]*huma.MediaType{mediaType: {Schema: schema}}}
}

func (s *Server) documentRoute() {
	document := sync.OnceValues(func() (json.RawMessage, error) { return s.api.OpenAPI().MarshalJSON() })
	route(s, operation(http.MethodGet, "/openapi.json", "getOpenAPI", "This document"),
		func(context.Context, *struct{}) (json.RawMessage, error) { return document() })
}
