package web

import (
	"io"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/wire"
)

// maxSourceAndIDBytes bounds a CloudEvent's source and id together, so that a NATS message has space left for the file.
const maxSourceAndIDBytes = 4096

// readSubmission reads a job file or a CloudEvent from a request. Its errors are problems.
func readSubmission(r *http.Request) (events.Submission, error) {
	body, err := readSubmissionBody(r)
	if err != nil {
		return events.Submission{}, err
	}
	submission, err := wire.DecodeSubmission(r.Header, body)
	switch {
	case err != nil:
		return events.Submission{}, badRequest("%.1000s", err)
	case len(submission.File) > events.MaxFileSize:
		return events.Submission{}, tooLarge()
	case submission.Upload != "":
		return events.Submission{}, badRequest("uploads in parts are for NATS; over HTTP, send the whole file as the event's data")
	case len(submission.Source)+len(submission.ID) > maxSourceAndIDBytes:
		return events.Submission{}, badRequest("the CloudEvent's source and id may have %d bytes together", maxSourceAndIDBytes)
	}
	if submission.ID == "" {
		// A bare file is given a source and an id, so that its sender can be told how to send it again safely.
		submission.Source = "/muster/http"
		submission.ID = ulid.Make().String()
	}
	// A source or id that cannot be encoded is the sender's fault. If Submit found it, it would look like a fault of NATS.
	identity := wire.Submission{Submission: events.Submission{Source: submission.Source, ID: submission.ID}}
	if _, err := identity.Encode(); err != nil {
		oneLine := strings.Join(strings.Fields(err.Error()), " ")
		return events.Submission{}, badRequest("not a valid CloudEvent: %.1000s", oneLine)
	}
	return submission.Submission, nil
}

func readSubmissionBody(r *http.Request) ([]byte, error) {
	contentType := strings.ToLower(r.Header.Get("Content-Type"))
	if strings.HasPrefix(contentType, "application/cloudevents-batch") {
		return nil, huma.Error415UnsupportedMediaType(
			"batch mode is not supported, since each submission has its own verdict; send one CloudEvent in each request")
	}
	if strings.HasPrefix(contentType, "multipart/") || r.Header.Get("Content-Encoding") != "" {
		return nil, huma.Error415UnsupportedMediaType(
			"send the file itself as the body, not in a form and not compressed, as curl --data-binary @FILE does")
	}
	limit := int64(events.MaxFileSize)
	if strings.HasPrefix(contentType, "application/cloudevents") {
		limit *= 2 // in structured mode, base64 or JSON's escapes make the file larger
	}
	if r.ContentLength > limit {
		return nil, tooLarge()
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err != nil {
		return nil, badRequest("the body did not arrive whole: %v", err)
	}
	if int64(len(body)) > limit {
		return nil, tooLarge()
	}
	return body, nil
}

func tooLarge() error { return huma.Error413RequestEntityTooLarge(client.ErrTooLarge.Error()) }
