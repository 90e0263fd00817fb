package wire_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/wire"
)

// A decoded submission is either a bare file, unchanged, or has a source and an id that can be stored.
func FuzzDecodeSubmission(f *testing.F) {
	const head = `{"specversion":"1.0","type":"dev.muster.submission","source":"/s","id":"1",`
	f.Add("", []byte("name: a\nroles: []\n"))
	f.Add("", []byte(head+`"data":{"name":"a"}}`))
	f.Add("", []byte(head+`"upload":"u","uploadparts":2}`))
	f.Add("Content-Type: application/cloudevents+json", []byte(head+`"data_base64":"YTogYg=="}`))
	f.Add("ce-specversion: 1.0\nce-type: dev.muster.submission\nce-source: /s\nCE-ID: a%20b", []byte("name: a"))
	f.Add("ce-specversion: 1.0\nce-type: dev.muster.submission\nce-source: /s\nCE-ID: a\nce-id: b\nCe-Id: c", []byte("name: a"))
	f.Add("", []byte(envelope+`, "time": "2026-01-02T03:04:05Z", "datacontenttype": "application/json", "data":`+jsonJobFile+"}"))
	f.Fuzz(func(t *testing.T, headers string, body []byte) {
		header := map[string][]string{}
		for line := range strings.SplitSeq(headers, "\n") {
			if name, value, ok := strings.Cut(line, ": "); ok {
				header[name] = append(header[name], value)
			}
		}
		s, err := wire.DecodeSubmission(header, body)
		// A message that is delivered again must be read the same.
		again, errAgain := wire.DecodeSubmission(header, body)
		require.Equal(t, err == nil, errAgain == nil)
		if err != nil {
			return
		}
		require.Equal(t, s, again)
		if s.ID == "" {
			require.Equal(t, string(body), string(s.File))
			require.Empty(t, s.Source+s.Upload)
			return
		}
		require.NotEmpty(t, s.Source)
		require.True(t, utf8.ValidString(s.Source) && utf8.ValidString(s.ID), "the identity is stored as JSON")
		require.True(t, s.Upload == "" || events.ValidName(s.Upload) && s.UploadParts > 0)
		if encoded, err := s.Encode(); err == nil && s.Upload == "" {
			again, err = wire.DecodeSubmission(nil, encoded)
			require.NoError(t, err)
			require.Equal(t, string(s.File), string(again.File))
		}
	})
}
