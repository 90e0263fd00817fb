package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
)

type submitInput struct {
	Queue   string `path:"queue"`
	Timeout int    `query:"timeout" minimum:"1" maximum:"120" default:"30" doc:"How many seconds to wait for the verdict."`
	// These are here for the document. The request's own header is what is read.
	SpecVersion string `header:"ce-specversion" doc:"1.0, in binary mode."`
	Type        string `header:"ce-type" doc:"dev.muster.submission, in binary mode."`
	Source      string `header:"ce-source" doc:"A queue runs the same source and id once in 7 days."`
	ID          string `header:"ce-id"`
	Traceparent string `header:"traceparent" doc:"A W3C trace context, which the events carry on."`

	request *http.Request
}

// Resolve keeps the request, since what its body is and how large it may be depend on its header.
func (in *submitInput) Resolve(ctx huma.Context) []error {
	in.request, _ = humago.Unwrap(ctx)
	return nil
}

// Verdict is what muster submit -o json prints, less the file's name.
type Verdict struct {
	Queue      string           `json:"queue"`
	Submission string           `json:"submission"`
	Accepted   bool             `json:"accepted"`
	Duplicate  bool             `json:"duplicate"`
	Gangs      []events.GangRef `json:"gangs" nullable:"false"`
	Errors     []events.Fault   `json:"errors" nullable:"false"`
	Warnings   []events.Fault   `json:"warnings" nullable:"false"`
}

// rejection is a verdict that is also a problem.
type rejection struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Verdict
}

func (r rejection) Error() string           { return r.Detail }
func (r rejection) GetStatus() int          { return r.Status }
func (rejection) ContentType(string) string { return problemType }

// receipt is for a submission that is stored and has no verdict yet.
type receipt struct {
	Queue  string `json:"queue"`
	Source string `json:"source"`
	ID     string `json:"id"`
	Detail string `json:"detail"`
}

type submitOutput struct {
	Status int
	Body   any
}

func (s *Server) submitRoute() {
	op := operation(http.MethodPost, "/queues/{queue}/submissions", "submit", "Submit a job file and wait for its verdict",
		http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType)
	op.Responses["200"] = response[Verdict](s, "application/json", "The file is accepted.")
	op.Responses["202"] = response[receipt](s, "application/json", "The file is stored, and has no verdict yet.")
	huma.Register(s.api, op, s.submit)

	// Said any sooner, these would have huma read the body, and be replaced by its own.
	described := s.api.OpenAPI().Paths[op.Path].Post
	described.RequestBody = &huma.RequestBody{
		Required: true, Description: "A job file, under any Content-Type, or a CloudEvent in binary or structured mode.",
		Content: map[string]*huma.MediaType{"application/yaml": {}, "application/json": {}, events.ContentType: {}},
	}
	rejected, problem := response[rejection](s, problemType, "The file is rejected, or a parameter is not valid."), described.Responses["422"]
	either := rejected.Content[problemType]
	either.Schema = &huma.Schema{AnyOf: []*huma.Schema{either.Schema, problem.Content[problemType].Schema}}
	described.Responses["422"] = rejected
}

func (s *Server) submit(ctx context.Context, in *submitInput) (*submitOutput, error) {
	if err := checkQueue(in.Queue); err != nil {
		return nil, err
	}
	submission, err := readSubmission(in.request)
	if err != nil {
		return nil, err
	}
	if err := s.checkNATS(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(in.Timeout)*time.Second)
	defer cancel()
	e, err := s.client.Submit(ctx, in.Queue, submission)
	again := fmt.Sprintf("send it again as a CloudEvent with the source %.200q and the id %.200q, and it will run only once", submission.Source, submission.ID)
	switch {
	case err == nil:
		return answerWith(e)
	case errors.Is(err, client.ErrNoVerdict):
		return &submitOutput{http.StatusAccepted, receipt{
			Queue: in.Queue, Source: submission.Source, ID: submission.ID, Detail: "the submission is stored, and has no verdict yet; to get that, " + again,
		}}, nil
	case errors.Is(err, client.ErrFull):
		return nil, unavailable("%v", err)
	}
	return nil, unavailable("%v; it may or may not be stored, so %s", err, again)
}

func answerWith(e events.Event) (*submitOutput, error) {
	v := e.Verdict
	verdict := Verdict{
		Queue: v.Queue, Submission: e.Subject, Accepted: e.Kind == events.Accepted, Duplicate: v.Duplicate,
		Gangs: append([]events.GangRef{}, v.Gangs...), Errors: append([]events.Fault{}, v.Errors...), Warnings: append([]events.Fault{}, v.Warnings...),
	}
	reject := func(status int) error {
		return rejection{http.StatusText(status), status, "the file is rejected: " + v.Errors[0].Message, verdict}
	}
	switch {
	case v.Kind() == events.Accepted:
		return &submitOutput{http.StatusOK, verdict}, nil
	case v.Reason == events.ReasonStoreFull:
		return nil, later(reject(http.StatusServiceUnavailable))
	}
	return nil, reject(http.StatusUnprocessableEntity)
}

// readSubmission gives a bare file a source and an id, so that its sender can be told how to try again.
func readSubmission(r *http.Request) (s events.Submission, err error) {
	tooLarge, limit := huma.Error413RequestEntityTooLarge(client.ErrTooLarge.Error()), int64(events.MaxFileSize)
	switch media := strings.ToLower(r.Header.Get("Content-Type")); {
	case strings.HasPrefix(media, "application/cloudevents-batch"):
		return s, huma.Error415UnsupportedMediaType("batch mode is not supported, since each submission has its own verdict; send one CloudEvent in each request")
	case strings.HasPrefix(media, "multipart/"), r.Header.Get("Content-Encoding") != "":
		return s, huma.Error415UnsupportedMediaType("send the file itself as the body, not in a form and not compressed, as curl --data-binary @FILE does")
	case strings.HasPrefix(media, "application/cloudevents"):
		limit *= 2 // for base64, or JSON's escapes
	}
	if r.ContentLength > limit {
		return s, tooLarge
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err != nil {
		return s, huma.Error400BadRequest("the body did not arrive whole: " + err.Error())
	} else if int64(len(body)) > limit {
		return s, tooLarge
	}
	s, err = events.DecodeSubmission(r.Header, body)
	switch {
	case err != nil:
		return s, huma.Error400BadRequest(fmt.Sprintf("%.1000s", err))
	case len(s.File) > events.MaxFileSize:
		return s, tooLarge
	case s.Upload != "":
		return s, huma.Error400BadRequest("uploads in parts are for NATS; over HTTP, send the whole file as the event's data")
	case len(s.Source)+len(s.ID) > maxIdentity:
		return s, huma.Error400BadRequest(fmt.Sprintf("the CloudEvent's source and id may have %d bytes together", maxIdentity))
	case s.ID == "":
		s.Source, s.ID = "/muster/http", ulid.Make().String()
	}
	// What cannot be passed on is the sender's fault, and must not look like one of NATS.
	if _, err := (events.Submission{Source: s.Source, ID: s.ID}).Encode(); err != nil {
		return s, huma.Error400BadRequest(fmt.Sprintf("not a valid CloudEvent: %.1000s", strings.Join(strings.Fields(err.Error()), " ")))
	}
	return s, nil
}

// maxIdentity leaves a NATS message room for the file.
const maxIdentity = 4096
