package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A letter's headers say what a list shows. Its body is the whole message in
// JSON, so none of a client's headers ever becomes one that the server obeys.
// What does not fit goes before it, in parts on subjects below its own.
const (
	letterFormat  = "Muster-Format"
	letterStream  = "Muster-Stream"
	letterSubject = "Muster-Subject"
	letterError   = "Muster-Error"
	letterSize    = "Muster-Size"
	letterParts   = "Muster-Parts"
)

var (
	// ErrNoLetter means that no dead letter has the number.
	ErrNoLetter = errors.New("there is no such dead letter")
	// ErrNoConsumer means that no service is there to take a replay.
	ErrNoConsumer = errors.New("its service is not running")
)

// Letter is a dead letter, without its message's header and body.
type Letter struct {
	Number uint64    `json:"number"`
	DiedAt time.Time `json:"diedAt"`
	// Stream, Consumer, Subject and Size, in bytes, are the message's.
	Stream   string `json:"stream"`
	Consumer string `json:"consumer"`
	Subject  string `json:"subject"`
	Size     int    `json:"size"`
	Error    string `json:"error"`

	stored *jetstream.RawStreamMsg
}

// enclosed is a [Message] as a letter stores it.
type enclosed struct {
	Subject string              `json:"subject"`
	Header  map[string][]string `json:"header,omitempty"`
	Body    []byte              `json:"body,omitempty"`
	Seq     uint64              `json:"seq"`
	Stored  time.Time           `json:"stored"`
	Again   bool                `json:"-"`
}

// deadLetter stores one letter however often the message is delivered.
func (b *Bus) deadLetter(ctx context.Context, consumer string, m Message, cause error) error {
	stream, err := b.js.StreamNameBySubject(ctx, m.Subject)
	if err != nil {
		return err
	}
	whole, err := json.Marshal(enclosed(m))
	if err != nil {
		return err
	}
	// The stream would take a letter that is larger than itself, and drop it at once.
	const headers = 64 << 10
	if dead, err := b.js.Stream(ctx, DeadLetters); err != nil {
		return err
	} else if limit := dead.CachedInfo().Config.MaxBytes; limit > 0 && int64(len(whole)+headers) > limit {
		b.log.Error("a message is too large to be a dead letter; raise the stream's max_bytes", "stream", DeadLetters, "bytes", len(whole)+headers)
		return ErrFull
	}
	parts := slices.Collect(slices.Chunk(whole, int(b.js.Conn().MaxPayload()/2)))
	subject := fmt.Sprintf("%s%s.%d-%d", deadPrefix, consumer, m.Seq, m.Stored.UnixNano())
	for i, part := range slices.Backward(parts) {
		msg := &nats.Msg{Subject: partSubject(subject, i), Data: part}
		if i == 0 {
			msg.Subject, msg.Header = subject, nats.Header{
				letterFormat: {strconv.Itoa(Format)}, letterStream: {stream}, letterSize: {strconv.Itoa(len(m.Body))}, letterParts: {strconv.Itoa(len(parts))},
				letterSubject: {fmt.Sprintf("%.1000q", m.Subject)}, letterError: {fmt.Sprintf("%.4000q", cause)},
			}
		}
		_, err := b.js.PublishMsg(ctx, msg, jetstream.WithExpectLastSequencePerSubject(0))
		if refusal, ok := errors.AsType[*jetstream.APIError](err); err != nil && (!ok || refusal.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence) {
			return err
		}
	}
	return nil
}

func partSubject(letter string, i int) string { return letter + "." + strconv.Itoa(i) }

// Letters are the dead letters.
type Letters struct {
	nc     *nats.Conn
	stream jetstream.Stream
}

// OpenLetters creates nothing.
func OpenLetters(ctx context.Context, js jetstream.JetStream) (Letters, error) {
	stream, err := js.Stream(ctx, DeadLetters)
	return Letters{js.Conn(), stream}, err
}

// Next is the first letter with that number or a higher one, or else ErrNoLetter.
func (l Letters) Next(ctx context.Context, from uint64) (Letter, error) {
	msg, err := l.stream.GetMsg(ctx, max(from, 1), jetstream.WithGetMsgSubject(deadPrefix+"*.*"))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Letter{}, ErrNoLetter
	} else if err != nil {
		return Letter{}, err
	}
	letter := Letter{Number: msg.Sequence, DiedAt: msg.Time, Stream: msg.Header.Get(letterStream), stored: msg}
	letter.Consumer, _, _ = strings.Cut(strings.TrimPrefix(msg.Subject, deadPrefix), ".")
	// A letter that lacks any of these can still be listed, and dropped.
	letter.Subject, _ = strconv.Unquote(msg.Header.Get(letterSubject))
	letter.Error, _ = strconv.Unquote(msg.Header.Get(letterError))
	letter.Size, _ = strconv.Atoi(msg.Header.Get(letterSize))
	return letter, nil
}

// Get is the letter with that number, or else ErrNoLetter.
func (l Letters) Get(ctx context.Context, number uint64) (Letter, error) {
	letter, err := l.Next(ctx, number)
	if err == nil && letter.Number != number {
		return Letter{}, ErrNoLetter
	}
	return letter, err
}

// Message is the letter's message, as its handler saw it.
func (l Letters) Message(ctx context.Context, letter Letter) (Message, error) {
	if format, _ := strconv.Atoi(letter.stored.Header.Get(letterFormat)); format > Format {
		return Message{}, ErrNewerFormat
	}
	whole := slices.Clip(letter.stored.Data)
	parts, _ := strconv.Atoi(letter.stored.Header.Get(letterParts))
	for i := 1; i < parts; i++ {
		part, err := l.stream.GetLastMsgForSubject(ctx, partSubject(letter.stored.Subject, i))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return Message{}, fmt.Errorf("part of its message has passed the age or size limit of %s; drop the letter", DeadLetters)
		} else if err != nil {
			return Message{}, err
		}
		whole = append(whole, part.Data...)
	}
	m := enclosed{Again: true}
	err := json.Unmarshal(whole, &m)
	return Message(m), err
}

// Drop removes a letter. Parts that an interruption leaves behind expire.
func (l Letters) Drop(ctx context.Context, letter Letter) error {
	if err := l.stream.Purge(ctx, jetstream.WithPurgeSubject(letter.stored.Subject)); err != nil {
		return err
	}
	return l.stream.Purge(ctx, jetstream.WithPurgeSubject(letter.stored.Subject+".*"))
}
