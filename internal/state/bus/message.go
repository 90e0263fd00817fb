package bus

import (
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Message is a stored message, as a handler sees it.
type Message struct {
	Subject string
	Header  map[string][]string
	Body    []byte
	// Seq is the message's stream sequence, and Stored is when the stream stored it. Both are the same on every delivery.
	Seq    uint64
	Stored time.Time
	// Redelivered is true if the message has been delivered before, and so may be out of order.
	Redelivered bool
}

func messageOf(msg jetstream.Msg, metadata *jetstream.MsgMetadata) Message {
	return Message{
		Subject:     msg.Subject(),
		Header:      msg.Headers(),
		Body:        msg.Data(),
		Seq:         metadata.Sequence.Stream,
		Stored:      metadata.Timestamp,
		Redelivered: metadata.NumDelivered > 1,
	}
}

// Token returns the subject's token with index i, from 0. A negative index counts from the end.
func (m Message) Token(i int) string {
	tokens := strings.Split(m.Subject, ".")
	return tokens[(i+len(tokens))%len(tokens)]
}

// messageOverhead is the number of bytes that NATS counts for a message besides its subject, header and body.
const messageOverhead = 34

// Bytes estimates the room that the message takes in its stream.
func (m Message) Bytes() int64 {
	msg := nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Body}
	return int64(msg.Size()) + messageOverhead
}

// Entry is a stored message with the room that it takes, which includes a body that was not read.
type Entry struct {
	Message
	Bytes int64
}
