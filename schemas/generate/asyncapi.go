package main

import (
	"regexp"

	"github.com/invopop/jsonschema"

	"github.com/muster-scheduler/muster/events"
)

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
	Description string   `json:"description"`
	Enum        []string `json:"enum,omitempty"`
}

type message struct {
	ContentType string             `json:"contentType,omitempty"`
	Payload     *jsonschema.Schema `json:"payload,omitempty"`
}

type operation struct {
	Action  string `json:"action"`
	Channel struct {
		Ref string `json:"$ref"`
	} `json:"channel"`
}

var (
	placeholder = regexp.MustCompile(`\{(\w+)\}`)
	meanings    = map[string]string{
		"queue": "The queue's name.", "gang": "The gang's id.", "submission": "The submission's id.", "node": "An id that stands for the node.",
		"owner": "An id that stands for the workload.",
		"kind":  "The last part of the event's type.", "upload": "A name that the publisher chooses.", "part": "The part's number, from 0.",
	}
)

func describeSubjects(verdict, gang, node, advice, preemption *jsonschema.Schema) asyncAPI {
	api := asyncAPI{
		Version: "3.0.0", Info: info{Title: "Muster", Version: "1", Description: "The NATS subjects of the Muster gang scheduler."},
		Channels: map[string]channel{}, Operations: map[string]operation{},
	}
	add := func(name, action, address, description string, m message, kinds ...events.Kind) {
		c := channel{Address: address, Description: description, Parameters: map[string]parameter{}, Messages: map[string]message{name: m}}
		for _, match := range placeholder.FindAllStringSubmatch(address, -1) {
			p := parameter{Description: meanings[match[1]]}
			for i := 0; match[1] == "kind" && i < len(kinds); i++ {
				p.Enum = append(p.Enum, string(kinds[i]))
			}
			c.Parameters[match[1]] = p
		}
		op := operation{Action: action}
		op.Channel.Ref = "#/channels/" + name
		api.Channels[name], api.Operations[name] = c, op
	}
	add("submit", "receive", events.SubmitSubject("{queue}"),
		"A job file as YAML or JSON, bare or as the data of a CloudEvent of type "+events.SubmissionType+".", message{})
	add("upload", "receive", events.UploadSubject("{queue}", "{upload}", "{part}"),
		"A part of a large job file, which a submission then names in its upload and uploadparts extensions.",
		message{ContentType: "application/octet-stream"})
	add("cancel", "receive", events.CancelSubject("{queue}", "{gang}"), "Ends a gang. The body is ignored.", message{})
	add("preempt", "receive", events.PreemptSubject("{queue}", "{gang}"), "Takes a gang's room back. The body may be empty.",
		message{ContentType: "application/json", Payload: preemption})
	add("verdict", "send", events.Subject("{queue}", "{submission}", "{kind}"), "One verdict for each stored submission.",
		message{ContentType: events.ContentType, Payload: verdict}, events.VerdictKinds()...)
	add("gang", "send", events.Subject("{queue}", "{gang}", "{kind}"), "A gang's events, numbered from 1 and ending with one final event.",
		message{ContentType: events.ContentType, Payload: gang}, events.GangKinds()...)
	add("node", "send", events.Subject(events.NodesQueue, "{node}", "{kind}"), "Pinned CPUs on a Slurm pool, and the drains that they cause.",
		message{ContentType: events.ContentType, Payload: node}, events.NodeKinds()...)
	add("advice", "send", events.Subject("{queue}", "{owner}", "{kind}"), "Advice, when it appears, changes materially or is resolved.",
		message{ContentType: events.ContentType, Payload: advice}, events.AdviceKinds()...)
	return api
}
