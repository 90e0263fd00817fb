package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
)

// ErrNoConsumer means that the service which could replay a dead letter is not running.
var ErrNoConsumer = errors.New("its service is not running")

// replaySubject takes requests whose body is a letter's number. The reply is a [replayReply].
func replaySubject(stream, consumer string) string { return "muster.replay." + stream + "." + consumer }

type replayReply struct {
	Error string `json:"error,omitempty"`
}

// Replay asks the letter's consumer to handle its message again. The letter is removed
// if the handler succeeds, and otherwise stays unchanged.
//
// Publishing the message again would give it a new sequence and time. Then a verdict would not match its
// publisher's acknowledgement, an old roster or preemption would look new, and an event would be published
// twice. So a replay is one more delivery of the original message, which every handler must tolerate anyway.
func (l Letters) Replay(ctx context.Context, letter Letter) error {
	request := strconv.AppendUint(nil, letter.Number, 10)
	response, err := l.nc.RequestWithContext(ctx, replaySubject(letter.Stream, letter.Consumer), request)
	if errors.Is(err, nats.ErrNoResponders) {
		return fmt.Errorf("nobody consumes as %s: %w", letter.Consumer, ErrNoConsumer)
	}
	if err != nil {
		return err
	}
	var reply replayReply
	if err := json.Unmarshal(response.Data, &reply); err != nil {
		return err
	}
	if reply.Error != "" {
		return errors.New(reply.Error)
	}
	return nil
}

// serveReplays answers [Letters.Replay] for a consumer until ctx ends.
func (b *Bus) serveReplays(ctx context.Context, c Consumer) {
	err := b.Answer(ctx, replaySubject(c.Stream, c.Name), func(ctx context.Context, request Message) []byte {
		number, _ := strconv.ParseUint(string(request.Body), 10, 64) // A malformed number gives 0, which no letter has.
		var reply replayReply
		if err := b.replay(ctx, c, number); err != nil {
			reply.Error = fmt.Sprintf("%.4000s", err)
		}
		body, _ := json.Marshal(reply) // Encoding a string cannot fail.
		return body
	})
	if ctx.Err() == nil {
		b.log.Warn("no longer taking replays", "consumer", c.Name, "error", err)
	}
}

func (b *Bus) replay(ctx context.Context, c Consumer, number uint64) error {
	letters, err := OpenLetters(ctx, b.js)
	if err != nil {
		return err
	}
	letter, err := letters.Get(ctx, number)
	if err != nil {
		return err
	}
	if letter.Stream != c.Stream || letter.Consumer != c.Name {
		return ErrNoLetter
	}
	m, err := letters.Message(ctx, letter)
	if err != nil {
		return err
	}
	if err := c.callHandler(ctx, []Message{m}); err != nil {
		return err
	}
	b.log.Info("dead letter replayed", "consumer", c.Name, "number", number)
	return letters.Drop(ctx, letter)
}
