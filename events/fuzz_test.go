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

// A decoded event has one kind of data, can be encoded, and then decodes to the same event.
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
