package app_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// line is one line of a fixture: its time, or a stream, or a message or consumer of the stream above.
type line struct {
	TakenAt  time.Time                 `json:"takenAt,omitzero"`
	Stream   *jetstream.StreamConfig   `json:"stream,omitempty"`
	Consumer *jetstream.ConsumerConfig `json:"consumer,omitempty"`

	Subject string      `json:"subject,omitempty"`
	Header  nats.Header `json:"header,omitempty"`
	// At most one of these is the body.
	JSON   json.RawMessage `json:"json,omitempty"`
	Text   string          `json:"text,omitempty"`
	Binary []byte          `json:"binary,omitempty"`
}

// dump returns all that the server holds, as a fixture.
func (p *pipeline) dump() []byte {
	var out bytes.Buffer
	write := func(l line) { require.NoError(p, json.NewEncoder(&out).Encode(l)) }
	write(line{TakenAt: time.Now().UTC()})
	for _, name := range p.streamNames() {
		stream, err := p.js.Stream(p.ctx(), name)
		require.NoError(p, err)
		lines := p.dumpMessages(stream)
		// Loading closes the gaps between sequences, and ends on the same one.
		config := stream.CachedInfo().Config
		config.FirstSeq, config.Metadata = stream.CachedInfo().State.LastSeq+1-uint64(len(lines)), nil
		consumers := stream.ListConsumers(p.ctx())
		for consumer := range consumers.Info() {
			consumer.Config.Metadata = nil
			if consumer.Config.Durable != "" {
				lines = append(lines, line{Consumer: &consumer.Config})
			}
		}
		require.NoError(p, consumers.Err())
		for _, l := range slices.Insert(lines, 0, line{Stream: &config}) {
			write(l)
		}
	}
	return out.Bytes()
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)`)

// load fills an empty server from a fixture, and returns its messages. It moves
// every time in it, so that on any day the fixture is as old as on any other.
func (p *pipeline) load(path string, age time.Duration) (messages []*nats.Msg) {
	text, err := os.ReadFile(path)
	require.NoError(p, err)
	parse := func(text []byte) time.Time {
		at, err := time.Parse(time.RFC3339Nano, string(text))
		require.NoError(p, err)
		return at
	}
	shift := time.Since(parse(timestamp.Find(text))) - age
	text = timestamp.ReplaceAllFunc(text, func(at []byte) []byte {
		if parse(at).IsZero() {
			return at
		}
		return parse(at).Add(shift).UTC().AppendFormat(nil, time.RFC3339Nano)
	})
	var stream jetstream.Stream
	for text := range bytes.Lines(text) {
		var l line
		require.NoError(p, json.Unmarshal(text, &l))
		switch {
		case l.Stream != nil:
			stream, err = p.js.CreateStream(p.ctx(), *l.Stream)
		case l.Consumer != nil:
			_, err = stream.CreateConsumer(p.ctx(), *l.Consumer)
		case l.Subject != "":
			msg := &nats.Msg{Subject: l.Subject, Header: l.Header, Data: slices.Concat(l.JSON, []byte(l.Text), l.Binary)}
			_, err = p.js.PublishMsg(p.ctx(), msg)
			messages = append(messages, msg)
		}
		require.NoError(p, err, "%.200s", text)
	}
	return messages
}

func (p *pipeline) dumpMessages(stream jetstream.Stream) []line {
	var lines []line
	for seq := uint64(1); ; {
		msg, err := stream.GetMsg(p.ctx(), seq, jetstream.WithGetMsgSubject(">"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return lines
		}
		require.NoError(p, err)
		maps.DeleteFunc(msg.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Nats-Expected-") })
		l := line{Subject: msg.Subject, Header: msg.Header}
		switch {
		case json.Valid(msg.Data):
			l.JSON = msg.Data
		case utf8.Valid(msg.Data):
			l.Text = string(msg.Data)
		default:
			l.Binary = msg.Data
		}
		lines = append(lines, l)
		seq = msg.Sequence + 1
	}
}
