package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
)

type submitInput struct {
	Queue   string `path:"queue"`
	Timeout int    `query:"timeout" minimum:"1" maximum:"120" default:"30" doc:"How many seconds to wait for the verdict."`

	// These fields only put the headers in the OpenAPI document. The handler reads the headers from request.
	SpecVersion string `header:"ce-specversion" doc:"1.0, in binary mode."`
	Type        string `header:"ce-type" doc:"dev.muster.submission, in binary mode."`
	Source      string `header:"ce-source" doc:"A queue runs the same source and id once in 7 days."`
	ID          string `header:"ce-id"`
	Traceparent string `header:"traceparent" doc:"A W3C trace context, which the events carry on."`
	Submitter   string `header:"Muster-Submitter" doc:"Whose the gangs are, unless the file or the CloudEvent says."`

	request *http.Request
}

// Resolve is called by huma before the handler. It keeps the request so that the handler can read the body itself,
// since the body's format and its size limit depend on the headers.
func (in *submitInput) Resolve(ctx huma.Context) []error {
	in.request, _ = humago.Unwrap(ctx)
	return nil
}

type submitOutput struct {
	Status int
	// Body is a Verdict or a receipt.
	Body any
}

// Verdict is what muster submit -o json prints, without the file's name.
type Verdict struct {
	Queue      string `json:"queue"`
	Submission string `json:"submission"`
	Accepted   bool   `json:"accepted"`
	Duplicate  bool   `json:"duplicate"`
	// Reason is set if the file was rejected through no fault of its own.
	Reason   events.Reason    `json:"reason,omitempty"`
	Gangs    []events.GangRef `json:"gangs" nullable:"false"`
	Errors   []events.Fault   `json:"errors" nullable:"false"`
	Warnings []events.Fault   `json:"warnings" nullable:"false"`
}

// rejection is a problem that also has the fields of a verdict.
type rejection struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Verdict
}

func (r rejection) Error() string           { return r.Detail }
func (r rejection) GetStatus() int          { return r.Status }
func (rejection) ContentType(string) string { return problemType }

// receipt is the reply for a submission that is stored and has no verdict yet.
type receipt struct {
	Queue  string `json:"queue"`
	Source string `json:"source"`
	ID     string `json:"id"`
	Detail string `json:"detail"`
}

func (s *Server) registerSubmit() {
	op := newOperation(http.MethodPost, "/queues/{queue}/submissions", "submit", "Submit a job file and wait for its verdict",
		http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType)
	op.Responses["200"] = describeResponse[Verdict](s, jsonType, "The file is accepted.")
	op.Responses["202"] = describeResponse[receipt](s, jsonType, "The file is stored, and has no verdict yet.")
	op.Responses["409"] = describeResponse[rejection](s, problemType,
		"A gang with the file's gangId is complete and has not ended. The file is not at fault, and may be sent again once that gang has ended.")
	huma.Register(s.api, op, s.submit)

	// The rest is described after registering. Otherwise huma would read the body itself, and replace the 422 response with its own.
	registered := s.api.OpenAPI().Paths[op.Path].Post
	registered.RequestBody = &huma.RequestBody{
		Required:    true,
		Description: "A job file, under any Content-Type, or a CloudEvent in binary or structured mode.",
		Content:     map[string]*huma.MediaType{"application/yaml": {}, jsonType: {}, events.ContentType: {}},
	}
	problemSchema := registered.Responses["422"].Content[problemType].Schema
	unprocessable := describeResponse[rejection](s, problemType, "The file is rejected, or a parameter is not valid.")
	body := unprocessable.Content[problemType]
	body.Schema = &huma.Schema{AnyOf: []*huma.Schema{body.Schema, problemSchema}}
	registered.Responses["422"] = unprocessable
}

func (s *Server) submit(ctx context.Context, in *submitInput) (*submitOutput, error) {
	if err := checkQueueName(in.Queue); err != nil {
		return nil, err
	}
	submission, err := readSubmission(in.request)
	if err != nil {
		return nil, err
	}
	if err := s.checkConnected(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(in.Timeout)*time.Second)
	defer cancel()
	verdict, err := s.client.Submit(ctx, in.Queue, submission)
	switch {
	case err == nil:
		return replyWithVerdict(verdict)
	case errors.Is(err, client.ErrNoVerdict):
		return &submitOutput{Status: http.StatusAccepted, Body: newReceipt(in.Queue, submission)}, nil
	case errors.Is(err, client.ErrFull):
		return nil, unavailable("%v", err)
	default:
		return nil, unavailable("%v; it may or may not be stored, so %s", err, howToResend(submission))
	}
}

func newReceipt(queue string, submission events.Submission) receipt {
	return receipt{
		Queue:  queue,
		Source: submission.Source,
		ID:     submission.ID,
		Detail: "the submission is stored, and has no verdict yet; to get that, " + howToResend(submission),
	}
}

func howToResend(submission events.Submission) string {
	return fmt.Sprintf("send it again as a CloudEvent with the source %.200q and the id %.200q, and it will run only once",
		submission.Source, submission.ID)
}

func replyWithVerdict(event events.Event) (*submitOutput, error) {
	// The lists are copied into empty ones so that none is null in JSON.
	verdict := Verdict{
		Queue:      event.Verdict.Queue,
		Submission: event.Subject,
		Accepted:   event.Kind == events.Accepted,
		Duplicate:  event.Verdict.Duplicate,
		Reason:     event.Verdict.Reason,
		Gangs:      append([]events.GangRef{}, event.Verdict.Gangs...),
		Errors:     append([]events.Fault{}, event.Verdict.Errors...),
		Warnings:   append([]events.Fault{}, event.Verdict.Warnings...),
	}
	reason := event.Verdict.Reason
	switch {
	case event.Verdict.Kind() == events.Accepted:
		return &submitOutput{Status: http.StatusOK, Body: verdict}, nil
	case reason == events.ReasonGangIDInUse:
		// There is no Retry-After, because the gang that has the id may run for any length of time.
		return nil, newRejection(http.StatusConflict, verdict)
	case reason.Retryable():
		return nil, withRetryAfter(newRejection(http.StatusServiceUnavailable, verdict))
	default:
		return nil, newRejection(http.StatusUnprocessableEntity, verdict)
	}
}

func newRejection(status int, verdict Verdict) rejection {
	return rejection{
		Title:   http.StatusText(status),
		Status:  status,
		Detail:  "the file is rejected: " + verdict.Errors[0].Message,
		Verdict: verdict,
	}
}
