package wire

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

	"github.com/muster-scheduler/muster/events"
)

// The CloudEvents extensions of a submission.
const (
	uploadExtension      = "upload"
	uploadPartsExtension = "uploadparts"
	traceparentExtension = "traceparent"
)

// Submission is a message on [events.SubmitSubject]. It either holds its job file
// or names an upload.
type Submission struct {
	events.Submission
	// Upload names a job file that was published beforehand to [UploadSubject].
	Upload string
	// UploadParts is the number of the upload's parts, which are numbered from 0.
	UploadParts int
}

// UploadSubject is the subject for one part of a job file that is too large for a message.
func UploadSubject(queue, upload, part string) string {
	return "muster.upload." + queue + "." + upload + "." + part
}

// Encode writes the submission as a structured CloudEvent.
func (s Submission) Encode() ([]byte, error) {
	ce := event.New()
	ce.SetType(events.SubmissionType)
	ce.SetSource(s.Source)
	ce.SetID(s.ID)
	if validTraceparent.MatchString(s.Traceparent) {
		ce.SetExtension(traceparentExtension, s.Traceparent)
	}
	if s.Submitter != "" {
		ce.SetExtension(submitterExtension, s.Submitter)
	}
	if s.Upload != "" {
		ce.SetExtension(uploadExtension, s.Upload)
		ce.SetExtension(uploadPartsExtension, s.UploadParts)
	} else if err := ce.SetData("application/yaml", s.File); err != nil {
		return nil, err
	}
	if err := ce.Validate(); err != nil {
		return nil, err
	}
	return ce.MarshalJSON()
}

// DecodeSubmission reads a message from [events.SubmitSubject]: a CloudEvent in
// structured or binary mode, or a bare job file. With an error, it still returns
// the fields that it could read, so that a rejection can carry the trace context.
func DecodeSubmission(header map[string][]string, body []byte) (Submission, error) {
	attributes, declaredStructured := readHeader(header)
	text := bytes.TrimPrefix(body, []byte("\ufeff"))
	if declaredStructured || hasSpecVersion(text) {
		attributes, file, err := readStructured(text)
		if err != nil {
			oneLine := strings.Join(strings.Fields(err.Error()), " ")
			return Submission{}, fmt.Errorf("not a valid CloudEvent in JSON: %s", oneLine)
		}
		return fromCloudEvent(attributes, header, file)
	}
	if len(attributes) > 0 {
		return fromCloudEvent(attributes, header, body)
	}
	bare := events.Submission{File: body, Traceparent: findTraceparent(nil, header), Submitter: findSubmitter(nil, header)}
	return Submission{Submission: bare}, events.CheckSubmitter(bare.Submitter)
}

// fromCloudEvent makes a submission of a CloudEvent's attributes and data, and checks the attributes.
func fromCloudEvent(attributes map[string]string, header map[string][]string, file []byte) (Submission, error) {
	s := Submission{
		Submission: events.Submission{
			Source:      attributes["source"],
			ID:          attributes["id"],
			File:        file,
			Traceparent: findTraceparent(attributes, header),
			Submitter:   findSubmitter(attributes, header),
		},
		Upload: attributes[uploadExtension],
	}
	switch {
	case attributes["specversion"] != event.CloudEventsVersionV1:
		return s, fmt.Errorf("the CloudEvent's specversion is %q; set it to \"1.0\"", attributes["specversion"])
	case attributes["type"] != events.SubmissionType:
		return s, fmt.Errorf("the CloudEvent's type is %q; set it to %q", attributes["type"], events.SubmissionType)
	case s.Source == "" || s.ID == "":
		return s, errors.New("the CloudEvent needs both a source and an id")
	case !utf8.ValidString(s.Source) || !utf8.ValidString(s.ID):
		// The source and id are stored as JSON, in which different invalid strings would become equal.
		return s, errors.New("the CloudEvent's source and id must be UTF-8")
	}
	if err := events.CheckSubmitter(s.Submitter); err != nil {
		return s, err
	}
	if s.Upload == "" {
		return s, nil
	}
	s.UploadParts, _ = strconv.Atoi(attributes[uploadPartsExtension]) // Text that is not a number gives 0.
	if !events.ValidName(s.Upload) || s.UploadParts < 1 {
		return s, errors.New("an upload needs a count in uploadparts, and a name in upload: " + events.NameRule)
	}
	return s, nil
}

var validTraceparent = regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// findTraceparent prefers the CloudEvent's attribute to the message's header.
// It ignores a value that is not valid, as the W3C recommendation asks.
func findTraceparent(attributes map[string]string, header map[string][]string) string {
	candidates := []string{attributes[traceparentExtension]}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if strings.EqualFold(name, traceparentExtension) {
			candidates = append(candidates, header[name]...)
		}
	}
	if i := slices.IndexFunc(candidates, validTraceparent.MatchString); i >= 0 {
		return candidates[i]
	}
	return ""
}

// readHeader returns the attributes of a CloudEvent in binary mode, and whether
// the header declares structured mode.
func readHeader(header map[string][]string) (attributes map[string]string, structured bool) {
	attributes = map[string]string{}
	// Header names ignore case in CloudEvents but not in NATS. If two names differ
	// only in case, sorting makes every delivery of the message choose the same value.
	for _, name := range slices.Sorted(maps.Keys(header)) {
		lowerName := strings.ToLower(name)
		value := strings.Join(header[name], ",")
		if lowerName == "content-type" {
			structured = strings.HasPrefix(strings.ToLower(value), "application/cloudevents")
		}
		if attribute, ok := strings.CutPrefix(lowerName, "ce-"); ok {
			attributes[attribute] = percentDecode(value)
		}
	}
	return attributes, structured
}

// percentDecode returns the value unchanged if it cannot be decoded, since a value
// that was never percent-encoded may hold a lone %.
func percentDecode(value string) string {
	decoded, err := url.PathUnescape(value)
	if err != nil {
		return value
	}
	return decoded
}

// malformedEvent matches a CloudEvent that is written in YAML, or the start of a CloudEvent in invalid JSON.
var malformedEvent = regexp.MustCompile(`(?m)^specversion *:|\A\s*\{\s*"specversion"`)

// hasSpecVersion reports whether the body is meant as a structured CloudEvent.
func hasSpecVersion(body []byte) bool {
	if !bytes.Contains(body, []byte("specversion")) {
		return false
	}
	var envelope struct {
		SpecVersion json.RawMessage `json:"specversion"`
	}
	if err := json.Unmarshal(body, &envelope); err != nil {
		return malformedEvent.Match(body)
	}
	return envelope.SpecVersion != nil
}

// readStructured reads a CloudEvent in structured mode.
func readStructured(body []byte) (attributes map[string]string, file []byte, err error) {
	// Unlike the SDK's reader, encoding/json limits nesting and says where the JSON is broken.
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, nil, err
	}
	file, err = readData(fields["data"], fields["data_base64"])
	if err != nil {
		return nil, nil, err
	}
	// The SDK misreads a data_base64 that follows a space, so the SDK gets only the attributes.
	delete(fields, "data")
	delete(fields, "data_base64")
	attributes, err = readAttributes(fields)
	if err != nil {
		return nil, nil, err
	}
	return attributes, file, nil
}

// readAttributes has the SDK validate a CloudEvent's attributes, and returns them as text.
func readAttributes(fields map[string]json.RawMessage) (map[string]string, error) {
	envelope, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	var ce event.Event
	if err := ce.UnmarshalJSON(envelope); err != nil {
		return nil, err
	}
	if err := ce.Validate(); err != nil {
		return nil, err
	}
	attributes := map[string]string{"specversion": ce.SpecVersion(), "type": ce.Type(), "source": ce.Source(), "id": ce.ID()}
	for name, value := range ce.Extensions() {
		attributes[name], err = types.Format(value)
		if err != nil {
			return nil, err
		}
	}
	return attributes, nil
}

// readData returns the job file of a structured CloudEvent.
func readData(data, dataBase64 json.RawMessage) ([]byte, error) {
	var decoded []byte
	if dataBase64 != nil {
		if err := json.Unmarshal(dataBase64, &decoded); err != nil {
			return nil, fmt.Errorf("data_base64: %w", err)
		}
	}
	if data == nil || string(data) == "null" {
		return decoded, nil
	}
	if decoded != nil {
		return nil, errors.New("it has both data and data_base64; keep one")
	}
	// A JSON string holds the text of the file. Any other JSON value is itself the file.
	var text string
	if err := json.Unmarshal(data, &text); err == nil {
		return []byte(text), nil
	}
	return data, nil
}
