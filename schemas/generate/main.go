// Generate writes the documents of package schemas. It runs in that folder.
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

// cloudEvent mirrors what events.Event writes; the pipeline's tests hold the two together.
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

func generate() (map[string][]byte, error) {
	// Later versions add fields, so none is forbidden.
	r := &jsonschema.Reflector{Anonymous: true, DoNotReference: true, AllowAdditionalProperties: true, Mapper: enums}
	if err := r.AddGoComments("github.com/muster-scheduler/muster/schemas", "../events", jsonschema.WithFullComment()); err != nil {
		return nil, err
	}
	for key, comment := range r.CommentMap {
		r.CommentMap[key] = strings.Join(strings.Fields(comment), " ")
	}
	schema := func(v any, title string, kinds []events.Kind) *jsonschema.Schema {
		s := r.Reflect(v)
		s.Version, s.Title = "http://json-schema.org/draft-07/schema#", title // AsyncAPI's dialect
		for _, kind := range kinds {
			s.Properties.Value("type").Enum = append(s.Properties.Value("type").Enum, kind.Type())
		}
		return s
	}
	verdict := schema(cloudEvent[events.Verdict]{}, "A submission's verdict", events.VerdictKinds())
	gang := schema(gangEvent{}, "An event in a gang's story", events.GangKinds())
	node := schema(cloudEvent[events.Node]{}, "A warning about a node of a Slurm pool", events.NodeKinds())
	advice := schema(cloudEvent[events.Advice]{}, "Advice about a workload's request, or its GPU", events.AdviceKinds())
	preemption := schema(events.Preemption{}, "A request to preempt a gang", nil)

	documents := map[string][]byte{}
	for name, document := range map[string]any{
		"verdict.json": verdict, "gang-event.json": gang, "node-event.json": node, "preemption.json": preemption,
		"advice-event.json": advice, "asyncapi.json": describeSubjects(verdict, gang, node, advice, preemption),
	} {
		content, err := json.MarshalIndent(document, "", "  ")
		if err != nil {
			return nil, err
		}
		documents[name] = append(content, '\n')
	}
	return documents, nil
}

func enums(t reflect.Type) *jsonschema.Schema {
	if t != reflect.TypeFor[events.MemberState]() {
		return nil
	}
	return &jsonschema.Schema{Type: "string", Enum: []any{
		events.MemberPending, events.MemberRunning, events.MemberSucceeded, events.MemberFailed, events.MemberStopped,
	}}
}
