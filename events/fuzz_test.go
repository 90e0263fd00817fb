package events_test

import (
	"bytes"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
)

// What is read has one kind of data, can be written, and is then read the same.
func FuzzDecode(f *testing.F) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
	for _, e := range []events.Event{
		{ID: "g.1", Kind: events.Failed, Time: at, Subject: "g", Sequence: 1, Gang: &events.Gang{Queue: "q", Members: []events.Member{{Rank: 1}}}},
		{ID: "s", Kind: events.Rejected, Time: at, Subject: "s", Verdict: &events.Verdict{Queue: "q", Errors: []events.Fault{{Line: 1, Message: "no"}}}},
		{ID: "n", Kind: "pinned", Time: at, Subject: "n", Node: &events.Node{Name: "n"}},
	} {
		body, err := e.MarshalJSON()
		require.NoError(f, err)
		f.Add(body)
		f.Add(bytes.Replace(body, []byte("muster.gang"), []byte("muster.node"), 1))
		f.Add(bytes.Replace(body, []byte("0000000001"), []byte("-1"), 1))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		e, err := events.Decode(body)
		if err != nil {
			return
		}
		// Subscribers pick the data by the kind.
		if e.Kind.Known() {
			require.Equal(t, e.Kind == events.Accepted || e.Kind == events.Rejected, e.Verdict != nil)
			require.Equal(t, strings.HasPrefix(e.Kind.Type(), "dev.muster.gang."), e.Gang != nil)
		}
		require.Equal(t, e.Gang != nil, e.Sequence > 0)
		written, err := e.MarshalJSON()
		require.NoError(t, err)
		if !e.Kind.Known() || !utf8.Valid(body) {
			return
		}
		again, err := events.Decode(written)
		require.NoError(t, err)
		rewritten, err := again.MarshalJSON()
		require.NoError(t, err)
		require.JSONEq(t, string(written), string(rewritten))
	})
}

// A submission is a bare file, unchanged, or has an identity that survives being sent again.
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
		s, err := events.DecodeSubmission(header, body)
		// A message that is delivered again must be read the same.
		again, errAgain := events.DecodeSubmission(header, body)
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
			again, err = events.DecodeSubmission(nil, encoded)
			require.NoError(t, err)
			require.Equal(t, string(s.File), string(again.File))
		}
	})
}
