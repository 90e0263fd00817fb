package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
)

func replaySubject(stream, consumer string) string { return "muster.replay." + stream + "." + consumer }

type replayed struct {
	Error string `json:"error,omitempty"`
}

// Replay has the letter's consumer handle its message again. The letter is gone
// if that succeeds, and otherwise stays as it was.
//
// Publishing the message again would give it a new sequence and time. Then a
// verdict would not match its publisher's acknowledgement, an old roster or
// preemption would pass for a new one, and an event would be told twice. So a
// replay is one more delivery of the old message, which every handler must bear.
func (l Letters) Replay(ctx context.Context, letter Letter) error {
	msg, err := l.nc.RequestWithContext(ctx, replaySubject(letter.Stream, letter.Consumer), strconv.AppendUint(nil, letter.Number, 10))
	if errors.Is(err, nats.ErrNoResponders) {
		return fmt.Errorf("nobody consumes as %s: %w", letter.Consumer, ErrNoConsumer)
	} else if err != nil {
		return err
	}
	var reply replayed
	if err := json.Unmarshal(msg.Data, &reply); err != nil || reply.Error == "" {
		return err
	}
	return errors.New(reply.Error)
}

// takeReplays answers [Letters.Replay] for a consumer, until stop.
func (b *Bus) takeReplays(ctx context.Context, c Consumer) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := b.Answer(ctx, replaySubject(c.Stream, c.Name), func(ctx context.Context, request Message) []byte {
			var reply replayed
			if err := b.replay(ctx, c, string(request.Body)); err != nil {
				reply.Error = fmt.Sprintf("%.4000s", err)
			}
			body, _ := json.Marshal(reply) // it has only a string
			return body
		})
		if ctx.Err() == nil {
			b.log.Warn("no longer taking replays", "consumer", c.Name, "error", err)
		}
	}()
	return func() { cancel(); <-done }
}

func (b *Bus) replay(ctx context.Context, c Consumer, request string) error {
	number, _ := strconv.ParseUint(request, 10, 64) // no letter has 0
	letters, err := OpenLetters(ctx, b.js)
	if err != nil {
		return err
	}
	letter, err := letters.Get(ctx, number)
	if err != nil {
		return err
	} else if letter.Stream != c.Stream || letter.Consumer != c.Name {
		return ErrNoLetter
	}
	m, err := letters.Message(ctx, letter)
	if err != nil {
		return err
	}
	if err := call(ctx, c, []Message{m}); err != nil {
		return err
	}
	b.log.Info("dead letter replayed", "consumer", c.Name, "number", number)
	return letters.Drop(ctx, letter)
}
