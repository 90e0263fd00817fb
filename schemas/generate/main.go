// Generate writes the documents of package schemas. It must run in the folder schemas.
package main

import (
	"encoding/json"
	"log"
	"os"
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/muster-scheduler/muster/events"
)

func main() {
	documents, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	for name, content := range documents {
		if err := os.WriteFile(name, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// cloudEvent mirrors the JSON that events.Event writes. The tests in internal/app check real events against the schemas.
type cloudEvent[T any] struct {
	SpecVersion     string `json:"specversion" jsonschema:"enum=1.0"`
	ID              string `json:"id" jsonschema:"pattern=^[0-9A-HJKMNP-TV-Z]{26}$"`
	Source          string `json:"source" jsonschema:"format=uri-reference"`
	Type            string `json:"type"`
	Subject         string `json:"subject" jsonschema:"pattern=^[0-9A-HJKMNP-TV-Z]{26}$"`
	Time            string `json:"time" jsonschema:"format=date-time"`
	DataContentType string `json:"datacontenttype" jsonschema:"enum=application/json"`
	Traceparent     string `json:"traceparent,omitempty" jsonschema:"pattern=^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$"`
	Data            T      `json:"data"`
}

type gangEvent struct {
	cloudEvent[events.Gang]
	Sequence string `json:"sequence" jsonschema:"pattern=^[0-9]{10}$"`
}

// payloadSchemas has a JSON Schema for each message body.
type payloadSchemas struct {
	verdict, gang, node, advice, preemption *jsonschema.Schema
}

// generate returns the content of each document, by file name.
func generate() (map[string][]byte, error) {
	payloads, err := reflectSchemas()
	if err != nil {
		return nil, err
	}
	documents := map[string]any{
		"verdict.json":      payloads.verdict,
		"gang-event.json":   payloads.gang,
		"node-event.json":   payloads.node,
		"advice-event.json": payloads.advice,
		"preemption.json":   payloads.preemption,
		"asyncapi.json":     newAsyncAPI(payloads),
	}
	files := map[string][]byte{}
	for name, document := range documents {
		content, err := json.MarshalIndent(document, "", "  ")
		if err != nil {
			return nil, err
		}
		files[name] = append(content, '\n')
	}
	return files, nil
}

// reflectSchemas derives the schemas from the types in package events, and the descriptions from their comments.
func reflectSchemas() (payloadSchemas, error) {
	reflector := &jsonschema.Reflector{
		Anonymous:                 true,
		DoNotReference:            true,
		AllowAdditionalProperties: true, // Later versions add fields.
		Mapper:                    memberStateEnum,
	}
	if err := reflector.AddGoComments("github.com/muster-scheduler/muster/schemas", "../events", jsonschema.WithFullComment()); err != nil {
		return payloadSchemas{}, err
	}
	for key, comment := range reflector.CommentMap {
		reflector.CommentMap[key] = strings.Join(strings.Fields(comment), " ")
	}
	newSchema := func(payload any, title string, kinds []events.Kind) *jsonschema.Schema {
		schema := reflector.Reflect(payload)
		schema.Version = "http://json-schema.org/draft-07/schema#" // AsyncAPI uses this dialect.
		schema.Title = title
		for _, kind := range kinds {
			eventType := schema.Properties.Value("type")
			eventType.Enum = append(eventType.Enum, kind.Type())
		}
		return schema
	}
	return payloadSchemas{
		verdict:    newSchema(cloudEvent[events.Verdict]{}, "A submission's verdict", events.VerdictKinds()),
		gang:       newSchema(gangEvent{}, "One of a gang's events", events.GangKinds()),
		node:       newSchema(cloudEvent[events.Node]{}, "A warning about a node of a Slurm pool", events.NodeKinds()),
		advice:     newSchema(cloudEvent[events.Advice]{}, "Advice about a workload's request, or its GPU", events.AdviceKinds()),
		preemption: newSchema(events.Preemption{}, "A request to preempt a gang", nil),
	}, nil
}

// memberStateEnum lists the values of events.MemberState. It returns nil for any other type.
func memberStateEnum(t reflect.Type) *jsonschema.Schema {
	if t != reflect.TypeFor[events.MemberState]() {
		return nil
	}
	return &jsonschema.Schema{Type: "string", Enum: []any{
		events.MemberPending, events.MemberRunning, events.MemberSucceeded, events.MemberFailed, events.MemberStopped,
	}}
}
