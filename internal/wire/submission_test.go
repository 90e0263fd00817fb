package wire_test

import (
	"encoding/base64"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/wire"
)

const (
	yamlJobFile = "name: a\nroles: [{command: [echo, 'specversion: 1']}]\n"
	jsonJobFile = "{\n\t\"name\": \"specversion\", \"roles\": [{\"env\": {\"specversion\": 1.10}}]\n}"
	envelope    = `{"specversion": "1.0", "type": "dev.muster.submission", "source": "ci", "id": "7"`
)

// headerOf takes alternating names and values. A later value replaces an earlier one.
func headerOf(pairs ...string) map[string][]string {
	header := map[string][]string{}
	for i := 0; i < len(pairs); i += 2 {
		header[pairs[i]] = []string{pairs[i+1]}
	}
	return header
}

func binaryHeader(pairs ...string) map[string][]string {
	return headerOf(append([]string{"ce-specversion", "1.0", "ce-type", events.SubmissionType, "ce-source", "ci", "ce-id", "7"}, pairs...)...)
}

func TestDecodeSubmission(t *testing.T) {
	text, encoded := strconv.Quote(yamlJobFile), strconv.Quote(base64.StdEncoding.EncodeToString([]byte(yamlJobFile)))
	for name, test := range map[string]struct {
		header         map[string][]string
		body, id, file string
	}{
		"bare YAML":            {nil, yamlJobFile, "", yamlJobFile},
		"bare JSON":            {headerOf("Content-Type", "application/json", "Nats-Msg-Id", "x"), jsonJobFile, "", jsonJobFile},
		"JSON data":            {nil, envelope + `, "data":` + jsonJobFile + "}", "7", jsonJobFile},
		"JSON data, declared":  {headerOf("content-type", "Application/CloudEvents+JSON; charset=utf-8"), envelope + `, "datacontenttype": "application/json", "data":` + jsonJobFile + "}", "7", jsonJobFile},
		"JSON data, as YAML":   {nil, envelope + `, "datacontenttype": "application/yaml", "data":` + jsonJobFile + "}", "7", jsonJobFile},
		"data first":           {nil, `{"data":` + jsonJobFile + "," + envelope[1:] + "}", "7", jsonJobFile},
		"string data":          {nil, envelope + `, "data": ` + text + "}", "7", yamlJobFile},
		"string data, as YAML": {nil, envelope + `, "datacontenttype": "application/yaml", "data": ` + text + "}", "7", yamlJobFile},
		"data_base64":          {nil, envelope + `, "data_base64": ` + encoded + "}", "7", yamlJobFile},
		"a BOM":                {nil, "\ufeff" + envelope + `, "data": ` + text + "}\r\n", "7", yamlJobFile},
		"binary":               {binaryHeader(), yamlJobFile, "7", yamlJobFile},
		"binary, any case":     {headerOf("Ce-Specversion", "1.0", "CE-TYPE", events.SubmissionType, "Ce-Source", "ci", "ce-ID", "7"), jsonJobFile, "7", jsonJobFile},
		"binary, encoded":      {binaryHeader("ce-id", "a%20b+c"), yamlJobFile, "a b+c", yamlJobFile},
		"binary, a lone %":     {binaryHeader("ce-id", "100%"), yamlJobFile, "100%", yamlJobFile},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := wire.DecodeSubmission(test.header, []byte(test.body))
			require.NoError(t, err)
			assert.Equal(t, test.file, string(s.File))
			assert.Equal(t, test.id, s.ID)
			assert.Equal(t, test.id != "", s.Source == "ci")
		})
	}
}

func TestDecodeSubmissionRefuses(t *testing.T) {
	with := func(old, replacement string) string { return strings.Replace(envelope, old, replacement, 1) + "}" }
	for name, test := range map[string]struct {
		header     map[string][]string
		body, want string
	}{
		"wrong type":         {nil, with("dev.muster.submission", "x.y"), `type is "x.y"; set it to "dev.muster.submission"`},
		"wrong type, binary": {binaryHeader("ce-type", "x.y"), yamlJobFile, `type is "x.y"`},
		"old version":        {nil, with("1.0", "0.3"), `specversion is "0.3"`},
		"unknown version":    {nil, with("1.0", "9"), "specversion"},
		"no version, binary": {headerOf("ce-id", "7"), yamlJobFile, `specversion is ""`},
		"no id":              {nil, with(`, "id": "7"`, ""), "id: MUST be a non-empty string"},
		"no id, binary":      {binaryHeader("ce-id", ""), yamlJobFile, "needs both a source and an id"},
		"no source":          {nil, with(`"source": "ci", `, ""), "source: REQUIRED"},
		"bad base64":         {nil, envelope + `, "data_base64": "!"}`, "not a valid CloudEvent"},
		"two files":          {nil, envelope + `, "data": "a", "data_base64": "YQ=="}`, "both data and data_base64"},
		"cut short":          {headerOf("Content-Type", "application/cloudevents+json"), envelope, "unexpected end of JSON"},
		"cut short, bare":    {nil, envelope, "unexpected end of JSON"},
		"in YAML":            {nil, "id: 7\nspecversion: '1.0'\n", "not a valid CloudEvent in JSON"},
		"too deep":           {nil, envelope + `, "data": ` + strings.Repeat("[", 100_000), "exceeded max depth"},
		"upload, no count":   {binaryHeader("ce-upload", "u"), "", "an upload needs a count"},
		"upload, a wildcard": {binaryHeader("ce-upload", "u.>", "ce-uploadparts", "2"), "", "an upload needs a count"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := wire.DecodeSubmission(test.header, []byte(test.body))
			assert.ErrorContains(t, err, test.want)
		})
	}
}

func TestSubmissionRoundTrip(t *testing.T) {
	for _, want := range []wire.Submission{
		{Submission: events.Submission{Source: "ci", ID: "7", File: []byte("\xff\xfen\x00")}},
		{Submission: events.Submission{Source: "ci", ID: "7"}, Upload: "u", UploadParts: 3},
	} {
		body, err := want.Encode()
		require.NoError(t, err)
		got, err := wire.DecodeSubmission(nil, body)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := wire.Submission{Submission: events.Submission{Source: "ci"}}.Encode()
	assert.ErrorContains(t, err, "id")
}
