package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

// batch is the most events that are held for one client.
const batch = 64

var errLost = errors.New("an event was lost on its way from NATS")

// feed is one client's events. It mends nothing: on any fault it ends, and the
// client resumes from its last id, as it must be able to in any case.
type feed struct {
	queue, gang string
	kinds       []events.Kind
	keepAlive   time.Duration
	stream      jetstream.Stream
	consumer    jetstream.Consumer
	// position is the sequence up to which the client has all that it asked for.
	position uint64
	// received counts the consumer's deliveries, and checked those known to follow no gap.
	received, checked uint64
	// newest was the stream's end when the feed was last idle.
	newest uint64
	// behind says that more events were waiting after the last.
	behind, ended bool
}

func (f *feed) open(ctx context.Context) (err error) {
	subjects := []string{events.Subject(f.queue, f.gang, "")}
	if f.gang == "" && len(f.kinds) > 0 { // a gang's final event ends the feed even if it is not wanted
		subjects = nil
		for _, kind := range slices.Compact(slices.Sorted(slices.Values(f.kinds))) {
			subjects = append(subjects, events.Subject(f.queue, "", kind))
		}
	}
	// A client that leaves now must not leave behind a consumer whose name is unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), natsWait)
	defer cancel()
	f.consumer, err = f.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		Description: "an HTTP event stream", FilterSubjects: subjects, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: f.position + 1,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	})
	return err
}

func (f *feed) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = f.stream.DeleteConsumer(ctx, f.consumer.CachedInfo().Name) // or it expires
}

func (f *feed) run(ctx context.Context, to sender) error {
	// An id with no data moves a client's position and is no event, so even one
	// that is cut off before its first event resumes from here.
	err := to.send(": open\nretry: 1000\nid: %d\n\n", f.position)
	for opened := time.Now(); err == nil && !f.ended; {
		err = f.relay(ctx, to)
		// In a cluster, the route to a new consumer takes a moment to spread.
		if errors.Is(err, nats.ErrNoResponders) && time.Since(opened) < time.Second {
			err = nil
			time.Sleep(5 * time.Millisecond)
		}
	}
	return err
}

// relay sends up to a batch of events as they come, or a comment if none does.
func (f *feed) relay(ctx context.Context, to sender) error {
	fetched, err := f.consumer.Fetch(batch, jetstream.FetchMaxWait(f.keepAlive))
	if err != nil {
		return err
	}
	for before := f.received; !f.ended; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case msg, more := <-fetched.Messages():
			if more {
				err = f.pass(ctx, msg, len(fetched.Messages()), to)
			} else if err = fetched.Error(); err == nil && f.received == before {
				err = f.idle(ctx, to)
			}
			if err != nil || !more {
				return err
			}
		}
	}
	return nil
}

// pass sends an event, after which some more have already come from NATS.
func (f *feed) pass(ctx context.Context, msg jetstream.Msg, more int, to sender) error {
	meta, err := msg.Metadata()
	f.received++
	if err != nil || meta.Sequence.Consumer != f.received {
		return errLost
	} else if meta.Sequence.Stream <= f.position { // the consumer is on a NATS replica that was behind
		return nil
	}
	// A consumer passes over what the stream has dropped just as over what the filter
	// leaves out. One look at the stream tells which, for all that has come so far.
	if f.behind && meta.Sequence.Stream > f.position+1 && f.received > f.checked {
		if kept, err := f.kept(ctx); err != nil || kept.FirstSeq > f.position+1 {
			return cmp.Or(err, errLost)
		}
		f.checked = f.received + uint64(more)
	}
	kind := events.Kind(msg.Subject()[strings.LastIndex(msg.Subject(), ".")+1:])
	f.position, f.behind, f.ended = meta.Sequence.Stream, meta.NumPending > 0, f.gang != "" && kind.Final()
	var line bytes.Buffer // a line break in the data would begin another field
	if (len(f.kinds) == 0 || slices.Contains(f.kinds, kind)) && json.Compact(&line, msg.Data()) == nil {
		return to.send("id: %d\ndata: %s\n\n", f.position, line.Bytes())
	}
	return to.send("id: %d\n\n", f.position)
}

// idle moves the position past the events that the filter left out. Otherwise a
// quiet feed's id would in time be older than what is kept.
func (f *feed) idle(ctx context.Context, to sender) error {
	ctx, cancel := context.WithTimeout(ctx, natsWait)
	defer cancel()
	consumer, err := f.consumer.Info(ctx)
	switch {
	case err != nil:
		return err
	case consumer.Delivered.Consumer != f.received:
		return errLost
	case consumer.NumPending == 0:
		f.position = max(f.position, f.newest)
	}
	kept, err := f.kept(ctx)
	if err != nil {
		return err
	}
	f.newest = kept.LastSeq
	return to.send(": keep-alive\nid: %d\n\n", f.position)
}

func (f *feed) kept(ctx context.Context) (jetstream.StreamState, error) {
	ctx, cancel := context.WithTimeout(ctx, natsWait)
	defer cancel()
	info, err := f.stream.Info(ctx)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return info.State, nil
}

// sender gives up on a client that does not read.
type sender struct {
	w    http.ResponseWriter
	wait time.Duration
}

func (s sender) send(format string, args ...any) error {
	control := http.NewResponseController(s.w)
	if err := control.SetWriteDeadline(time.Now().Add(s.wait)); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(s.w, format, args...); err != nil {
		return err
	}
	return control.Flush()
}
