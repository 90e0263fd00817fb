package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
)

// SubmissionType is the CloudEvents type of a submission.
const SubmissionType = "dev.muster.submission"

// MaxFileSize is the largest job file, in bytes.
const MaxFileSize = 16 << 20

// Submission is a job file on its way to a queue.
type Submission struct {
	// Source and ID make it safe to publish again: within 7 days, a queue runs
	// the same pair once. A bare job file has neither.
	Source, ID string
	// File is the job file, unless it was uploaded.
	File []byte
	// Upload names a job file that was published beforehand, in UploadParts
	// parts numbered from 0, to [UploadSubject].
	Upload      string
	UploadParts int
	// Traceparent is a W3C trace context, which the verdict and the gangs' events carry on.
	Traceparent string
}

const traceparent = traceparentExtension

var validTraceparent = regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// traceparentOf prefers the event's attribute to the message's header. One that is
// not valid is passed over, as W3C asks.
func traceparentOf(attributes map[string]string, header map[string][]string) string {
	candidates := []string{attributes[traceparent]}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if strings.EqualFold(name, traceparent) {
			candidates = append(candidates, header[name]...)
		}
	}
	if i := slices.IndexFunc(candidates, validTraceparent.MatchString); i >= 0 {
		return candidates[i]
	}
	return ""
}

// Encode writes the submission as a structured CloudEvent.
func (s Submission) Encode() ([]byte, error) {
	ce := event.New()
	ce.SetType(SubmissionType)
	ce.SetSource(s.Source)
	ce.SetID(s.ID)
	if validTraceparent.MatchString(s.Traceparent) {
		ce.SetExtension(traceparent, s.Traceparent)
	}
	if s.Upload != "" {
		ce.SetExtension("upload", s.Upload)
		ce.SetExtension("uploadparts", s.UploadParts)
	} else if err := ce.SetData("application/yaml", s.File); err != nil {
		return nil, err
	}
	if err := ce.Validate(); err != nil {
		return nil, err
	}
	return ce.MarshalJSON()
}

// DecodeSubmission reads a message from [SubmitSubject]: a CloudEvent in
// structured or binary mode, or a bare job file.
func DecodeSubmission(header map[string][]string, body []byte) (Submission, error) {
	attributes, structured := readHeader(header)
	text := bytes.TrimPrefix(body, []byte("\ufeff"))
	switch {
	case structured || hasSpecVersion(text):
		var err error
		attributes, body, err = readStructured(text)
		if err != nil {
			return Submission{}, fmt.Errorf("not a valid CloudEvent in JSON: %s", strings.Join(strings.Fields(err.Error()), " "))
		}
	case len(attributes) == 0:
		return Submission{File: body, Traceparent: traceparentOf(nil, header)}, nil
	}

	s := Submission{Source: attributes["source"], ID: attributes["id"], File: body, Upload: attributes["upload"], Traceparent: traceparentOf(attributes, header)}
	switch {
	case attributes["specversion"] != event.CloudEventsVersionV1:
		return s, fmt.Errorf("the CloudEvent's specversion is %q; set it to \"1.0\"", attributes["specversion"])
	case attributes["type"] != SubmissionType:
		return s, fmt.Errorf("the CloudEvent's type is %q; set it to %q", attributes["type"], SubmissionType)
	case s.Source == "" || s.ID == "":
		return s, errors.New("the CloudEvent needs both a source and an id")
	case !utf8.ValidString(s.Source) || !utf8.ValidString(s.ID): // in JSON, different ones would become the same
		return s, errors.New("the CloudEvent's source and id must be UTF-8")
	case s.Upload != "":
		s.UploadParts, _ = strconv.Atoi(attributes["uploadparts"])
		if !ValidName(s.Upload) || s.UploadParts < 1 {
			return s, errors.New("an upload needs a count in uploadparts, and a name in upload: " + NameRule)
		}
	}
	return s, nil
}

// readHeader returns binary mode's attributes, and whether the header declares
// structured mode. The binding's header names ignore case; NATS's do not.
func readHeader(header map[string][]string) (attributes map[string]string, structured bool) {
	attributes = map[string]string{}
	// In order, so that of two names that differ in case, each delivery takes the same.
	for _, name := range slices.Sorted(maps.Keys(header)) {
		name, value := strings.ToLower(name), strings.Join(header[name], ",")
		if name == "content-type" {
			structured = strings.HasPrefix(strings.ToLower(value), "application/cloudevents")
		} else if attribute, ok := strings.CutPrefix(name, "ce-"); ok {
			// A value that was never percent-encoded may hold a lone %.
			if decoded, err := url.PathUnescape(value); err == nil {
				value = decoded
			}
			attributes[attribute] = value
		}
	}
	return attributes, structured
}

// brokenEvent matches an event in YAML, or the start of one in invalid JSON.
var brokenEvent = regexp.MustCompile(`(?m)^specversion *:|\A\s*\{\s*"specversion"`)

func hasSpecVersion(body []byte) bool {
	if !bytes.Contains(body, []byte("specversion")) {
		return false
	}
	var probe struct {
		SpecVersion json.RawMessage `json:"specversion"`
	}
	if json.Unmarshal(body, &probe) == nil {
		return probe.SpecVersion != nil
	}
	return brokenEvent.Match(body)
}

func readStructured(body []byte) (attributes map[string]string, file []byte, err error) {
	// Unlike the SDK's reader, this bounds the nesting and says where JSON breaks.
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, nil, err
	}
	// The SDK misreads data_base64 that follows a space, so it gets only the attributes.
	file, err = readData(fields["data"], fields["data_base64"])
	if err != nil {
		return nil, nil, err
	}
	delete(fields, "data")
	delete(fields, "data_base64")
	body, err = json.Marshal(fields)
	if err != nil {
		return nil, nil, err
	}
	var ce event.Event
	if err := ce.UnmarshalJSON(body); err != nil {
		return nil, nil, err
	}
	if err := ce.Validate(); err != nil {
		return nil, nil, err
	}
	attributes = map[string]string{"specversion": ce.SpecVersion(), "type": ce.Type(), "source": ce.Source(), "id": ce.ID()}
	for name, value := range ce.Extensions() {
		attributes[name], err = types.Format(value)
		if err != nil {
			return nil, nil, err
		}
	}
	return attributes, file, nil
}

func readData(data, encoded json.RawMessage) (file []byte, err error) {
	if encoded != nil {
		if err := json.Unmarshal(encoded, &file); err != nil {
			return nil, fmt.Errorf("data_base64: %w", err)
		}
	}
	var text string
	switch {
	case data == nil || string(data) == "null":
		return file, nil
	case file != nil:
		return nil, errors.New("it has both data and data_base64; keep one")
	case json.Unmarshal(data, &text) == nil: // a string is the text of the file
		return []byte(text), nil
	}
	return data, nil
}
