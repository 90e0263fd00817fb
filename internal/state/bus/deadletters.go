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

// A dead letter's headers hold what a listing shows. Its body is the whole original message as JSON, so that
// the server never obeys a header that a client wrote. A body that is too large for one message is split
// into parts. The letter itself holds part 0, and the other parts are stored before it, on subjects below its own.
const (
	letterFormatHeader  = "Muster-Format"
	letterStreamHeader  = "Muster-Stream"
	letterSubjectHeader = "Muster-Subject"
	letterErrorHeader   = "Muster-Error"
	letterSizeHeader    = "Muster-Size"
	letterPartsHeader   = "Muster-Parts"

	// letterHeaderBytes is more than a letter's headers take.
	letterHeaderBytes = 64 << 10
)

// ErrNoLetter means that no dead letter has the given number.
var ErrNoLetter = errors.New("there is no such dead letter")

// Letter is a dead letter, without the header and body of its message.
type Letter struct {
	Number uint64    `json:"number"`
	DiedAt time.Time `json:"diedAt"`
	// Stream, Consumer, Subject and Size describe the original message. Size is that of its body, in bytes.
	Stream   string `json:"stream"`
	Consumer string `json:"consumer"`
	Subject  string `json:"subject"`
	Size     int    `json:"size"`
	Error    string `json:"error"`

	stored *jetstream.RawStreamMsg
}

// letterBody is a [Message] as a dead letter stores it.
type letterBody struct {
	Subject     string              `json:"subject"`
	Header      map[string][]string `json:"header,omitempty"`
	Body        []byte              `json:"body,omitempty"`
	Seq         uint64              `json:"seq"`
	Stored      time.Time           `json:"stored"`
	Redelivered bool                `json:"-"`
}

// storeDeadLetter stores a message as a dead letter. Repeating it for the same message stores nothing more.
func (b *Bus) storeDeadLetter(ctx context.Context, consumer string, m Message, cause error) error {
	format, err := b.Formats.ForWriting(deadLetterKind)
	if err != nil {
		return err
	}
	stream, err := b.js.StreamNameBySubject(ctx, m.Subject)
	if err != nil {
		return err
	}
	body, err := json.Marshal(letterBody(m))
	if err != nil {
		return err
	}
	if err := b.checkLetterFits(ctx, len(body)+letterHeaderBytes); err != nil {
		return err
	}

	subject := fmt.Sprintf("%s%s.%d-%d", deadPrefix, consumer, m.Seq, m.Stored.UnixNano())
	parts := slices.Collect(slices.Chunk(body, int(b.js.Conn().MaxPayload()/2)))
	for i := len(parts) - 1; i > 0; i-- {
		if err := b.publishOnce(ctx, &nats.Msg{Subject: partSubject(subject, i), Data: parts[i]}); err != nil {
			return err
		}
	}
	return b.publishOnce(ctx, &nats.Msg{Subject: subject, Data: parts[0], Header: nats.Header{
		letterFormatHeader:  {strconv.Itoa(format)},
		letterStreamHeader:  {stream},
		letterSizeHeader:    {strconv.Itoa(len(m.Body))},
		letterPartsHeader:   {strconv.Itoa(len(parts))},
		letterSubjectHeader: {fmt.Sprintf("%.1000q", m.Subject)},
		letterErrorHeader:   {fmt.Sprintf("%.4000q", cause)},
	}})
}

// checkLetterFits returns [ErrFull] for a letter that is larger than the whole stream.
// The stream would accept such a letter, and drop it at once.
func (b *Bus) checkLetterFits(ctx context.Context, bytes int) error {
	stream, err := b.js.Stream(ctx, DeadLetters)
	if err != nil {
		return err
	}
	limit := stream.CachedInfo().Config.MaxBytes
	if limit > 0 && int64(bytes) > limit {
		b.log.Error("a message is too large to be a dead letter; raise the stream's max_bytes", "stream", DeadLetters, "bytes", bytes)
		return ErrFull
	}
	return nil
}

// publishOnce stores a message unless its subject already has one.
func (b *Bus) publishOnce(ctx context.Context, msg *nats.Msg) error {
	_, err := b.js.PublishMsg(ctx, msg, jetstream.WithExpectLastSequencePerSubject(0))
	if HasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
		return nil
	}
	return err
}

func partSubject(letterSubject string, part int) string {
	return letterSubject + "." + strconv.Itoa(part)
}

// Letters gives access to the stored dead letters.
type Letters struct {
	nc     *nats.Conn
	stream jetstream.Stream
}

// OpenLetters opens the stream of dead letters, which must exist.
func OpenLetters(ctx context.Context, js jetstream.JetStream) (Letters, error) {
	stream, err := js.Stream(ctx, DeadLetters)
	return Letters{nc: js.Conn(), stream: stream}, err
}

// Next returns the first letter with that number or a higher one, or [ErrNoLetter].
func (l Letters) Next(ctx context.Context, from uint64) (Letter, error) {
	msg, err := l.stream.GetMsg(ctx, max(from, 1), jetstream.WithGetMsgSubject(deadPrefix+"*.*"))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Letter{}, ErrNoLetter
	}
	if err != nil {
		return Letter{}, err
	}
	letter := Letter{Number: msg.Sequence, DiedAt: msg.Time, Stream: msg.Header.Get(letterStreamHeader), stored: msg}
	letter.Consumer, _, _ = strings.Cut(strings.TrimPrefix(msg.Subject, deadPrefix), ".")
	// Errors are ignored, so that a letter with malformed headers can still be listed and dropped.
	letter.Subject, _ = strconv.Unquote(msg.Header.Get(letterSubjectHeader))
	letter.Error, _ = strconv.Unquote(msg.Header.Get(letterErrorHeader))
	letter.Size, _ = strconv.Atoi(msg.Header.Get(letterSizeHeader))
	return letter, nil
}

// Get returns the letter with that number, or [ErrNoLetter].
func (l Letters) Get(ctx context.Context, number uint64) (Letter, error) {
	letter, err := l.Next(ctx, number)
	if err == nil && letter.Number != number {
		return Letter{}, ErrNoLetter
	}
	return letter, err
}

// ErrLetterIncomplete means that a dead letter's message can never be read again.
var ErrLetterIncomplete = errors.New("part of its message has passed the age or size limit of " + DeadLetters + "; drop the letter")

// Message returns the letter's original message, as its handler saw it.
func (l Letters) Message(ctx context.Context, letter Letter) (Message, error) {
	format, _ := strconv.Atoi(letter.stored.Header.Get(letterFormatHeader))
	if err := releaseFormats.CheckReadable(deadLetterKind, format); err != nil {
		return Message{}, err
	}
	encoded := slices.Clip(letter.stored.Data)
	parts, _ := strconv.Atoi(letter.stored.Header.Get(letterPartsHeader))
	for i := 1; i < parts; i++ {
		part, err := l.stream.GetLastMsgForSubject(ctx, partSubject(letter.stored.Subject, i))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return Message{}, ErrLetterIncomplete
		}
		if err != nil {
			return Message{}, err
		}
		encoded = append(encoded, part.Data...)
	}
	body := letterBody{Redelivered: true}
	err := json.Unmarshal(encoded, &body)
	return Message(body), err
}

// Drop removes a letter. If it is interrupted, the parts that it leaves behind expire.
func (l Letters) Drop(ctx context.Context, letter Letter) error {
	if err := l.stream.Purge(ctx, jetstream.WithPurgeSubject(letter.stored.Subject)); err != nil {
		return err
	}
	return l.stream.Purge(ctx, jetstream.WithPurgeSubject(letter.stored.Subject+".*"))
}
