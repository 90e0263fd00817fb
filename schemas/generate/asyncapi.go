package main

import (
	"regexp"

	"github.com/invopop/jsonschema"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/wire"
)

// asyncAPI and the types below are the parts of an AsyncAPI 3 document that Muster uses.
type asyncAPI struct {
	Version    string               `json:"asyncapi"`
	Info       info                 `json:"info"`
	Channels   map[string]channel   `json:"channels"`
	Operations map[string]operation `json:"operations"`
}

type info struct {
	Title       string `json:"title"`
	Version     string `json:"version"`
	Description string `json:"description"`
}

type channel struct {
	Address     string               `json:"address"`
	Description string               `json:"description"`
	Parameters  map[string]parameter `json:"parameters"`
	Messages    map[string]message   `json:"messages"`
}

type parameter struct {
	Description string        `json:"description"`
	Enum        []events.Kind `json:"enum,omitempty"`
}

type message struct {
	ContentType string             `json:"contentType,omitempty"`
	Payload     *jsonschema.Schema `json:"payload,omitempty"`
}

type operation struct {
	Action  string    `json:"action"`
	Channel reference `json:"channel"`
}

type reference struct {
	Ref string `json:"$ref"`
}

// subject describes one family of NATS subjects.
type subject struct {
	name        string
	address     string
	description string
	message     message
	// kinds are the values of the address's {kind} parameter.
	kinds []events.Kind
}

func receivedSubjects(payloads payloadSchemas) []subject {
	return []subject{{
		name:    "submit",
		address: events.SubmitSubject("{queue}"),
		description: "A job file as YAML or JSON, bare or as the data of a CloudEvent of type " + events.SubmissionType + ". " +
			"The extension submitter, or the header Muster-Submitter, says whose its gangs are.",
	}, {
		name:        "upload",
		address:     wire.UploadSubject("{queue}", "{upload}", "{part}"),
		description: "A part of a large job file, which a submission then names in its upload and uploadparts extensions.",
		message:     message{ContentType: "application/octet-stream"},
	}, {
		name:        "cancel",
		address:     events.CancelSubject("{queue}", "{gang}"),
		description: "Ends a gang. The body is ignored.",
	}, {
		name:        "preempt",
		address:     events.PreemptSubject("{queue}", "{gang}"),
		description: "Takes a gang's room back. The body may be empty.",
		message:     message{ContentType: "application/json", Payload: payloads.preemption},
	}}
}

func sentSubjects(payloads payloadSchemas) []subject {
	return []subject{{
		name:        "verdict",
		address:     events.Subject("{queue}", "{submission}", "{kind}"),
		description: "One verdict for each stored submission.",
		message:     message{ContentType: events.ContentType, Payload: payloads.verdict},
		kinds:       events.VerdictKinds(),
	}, {
		name:        "gang",
		address:     events.Subject("{queue}", "{gang}", "{kind}"),
		description: "A gang's events, numbered from 1 and ending with one final event.",
		message:     message{ContentType: events.ContentType, Payload: payloads.gang},
		kinds:       events.GangKinds(),
	}, {
		name:        "node",
		address:     events.Subject(events.NodesQueue, "{node}", "{kind}"),
		description: "Pinned CPUs on a Slurm pool, and the drains that they cause.",
		message:     message{ContentType: events.ContentType, Payload: payloads.node},
		kinds:       events.NodeKinds(),
	}, {
		name:        "advice",
		address:     events.Subject("{queue}", "{owner}", "{kind}"),
		description: "Advice, when it appears, changes materially or is resolved.",
		message:     message{ContentType: events.ContentType, Payload: payloads.advice},
		kinds:       events.AdviceKinds(),
	}}
}

func newAsyncAPI(payloads payloadSchemas) asyncAPI {
	api := asyncAPI{
		Version:    "3.0.0",
		Info:       info{Title: "Muster", Version: "1", Description: "The NATS subjects of the Muster gang scheduler."},
		Channels:   map[string]channel{},
		Operations: map[string]operation{},
	}
	api.add("receive", receivedSubjects(payloads))
	api.add("send", sentSubjects(payloads))
	return api
}

// add gives each subject a channel and an operation. The action is what Muster does: "send" or "receive".
func (api asyncAPI) add(action string, subjects []subject) {
	for _, s := range subjects {
		api.Channels[s.name] = channel{
			Address:     s.address,
			Description: s.description,
			Parameters:  s.parameters(),
			Messages:    map[string]message{s.name: s.message},
		}
		api.Operations[s.name] = operation{Action: action, Channel: reference{Ref: "#/channels/" + s.name}}
	}
}

var parameterPattern = regexp.MustCompile(`\{(\w+)\}`)

var parameterDescriptions = map[string]string{
	"queue":      "The queue's name.",
	"gang":       "The gang's id.",
	"submission": "The submission's id.",
	"node":       "An id that stands for the node.",
	"owner":      "An id that stands for the workload.",
	"kind":       "The last part of the event's type.",
	"upload":     "A name that the publisher chooses.",
	"part":       "The part's number, from 0.",
}

// parameters describes each {name} in the subject's address.
func (s subject) parameters() map[string]parameter {
	parameters := map[string]parameter{}
	for _, match := range parameterPattern.FindAllStringSubmatch(s.address, -1) {
		name := match[1]
		p := parameter{Description: parameterDescriptions[name]}
		if name == "kind" {
			p.Enum = s.kinds
		}
		parameters[name] = p
	}
	return parameters
}
