// Package client submits gangs to Muster and follows them, over NATS. It uses
// only subjects that carry the queue, and never reads a bucket.
package client

import (
	"cmp"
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
	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/wire"
)

var (
	// ErrNoMuster means that the NATS server has none of Muster's streams.
	ErrNoMuster = errors.New("no Muster service has run against this NATS server")
	// ErrFull means that a message was not stored, because too many wait before it.
	ErrFull = errors.New("too much is already waiting for Muster; nothing was stored, so try again later")
	// ErrNoVerdict means that a submission is stored, and that the wait for its verdict ended first.
	ErrNoVerdict = errors.New("the submission is stored")
	// ErrTooLarge means that a job file is larger than [events.MaxFileSize].
	ErrTooLarge = fmt.Errorf("the file is larger than the limit of %d MiB; split it", events.MaxFileSize>>20)
)

// Client is safe for concurrent use.
type Client struct{ js jetstream.JetStream }

// New uses a connection, which stays the caller's to close.
func New(nc *nats.Conn) (*Client, error) {
	js, err := jetstream.New(nc)
	return &Client{js: js}, err
}

// Submit publishes a job file, uploading it in parts if it is large, and waits
// for the verdict. A rejection is a verdict, not an error.
//
// If ctx ends first, the submission may still run. Set its Source and ID to make
// trying again safe; otherwise they are generated.
func (c *Client) Submit(ctx context.Context, queue string, s events.Submission) (events.Event, error) {
	if err := checkTokens(queue); err != nil {
		return events.Event{}, err
	}
	if len(s.File) > events.MaxFileSize {
		return events.Event{}, ErrTooLarge
	}
	s.Source, s.ID = cmp.Or(s.Source, "/muster/client"), cmp.Or(s.ID, ulid.Make().String())
	// The verdict is an event, not a reply, so listen before publishing.
	verdicts := make(chan *nats.Msg, 4096)
	for _, kind := range []events.Kind{events.Accepted, events.Rejected} {
		sub, err := c.js.Conn().ChanSubscribe(events.Subject(queue, "", kind), verdicts)
		if err != nil {
			return events.Event{}, err
		}
		defer func() { _ = sub.Unsubscribe() }() // fails only if the connection is closed
	}
	// Half a message leaves room for base64 and the attributes.
	part := int(c.js.Conn().MaxPayload() / 2)
	if len(s.File) <= part {
		verdict, err := c.await(ctx, verdicts, queue, s)
		if !crowded(err) || len(s.File) <= smallFile {
			return verdict, err
		}
		// Another queue's flood may fill the stream, but for less than one of its own messages.
	}
	s.Upload, s.UploadParts = ulid.Make().String(), 0
	for data := range slices.Chunk(s.File, part) {
		msg := &nats.Msg{Subject: events.UploadSubject(queue, s.Upload, strconv.Itoa(s.UploadParts)), Data: data}
		if _, _, err := c.publishAcrossRestarts(ctx, msg, c.publish); err != nil {
			return events.Event{}, err
		}
		s.UploadParts++
	}
	return c.await(ctx, verdicts, queue, s)
}

// smallFile is the size up to which a submission gains nothing by being uploaded.
const smallFile = 512

// errMayBeStored follows a refusal of a repeat, which says nothing of the first try.
var errMayBeStored = errors.New("NATS restarted while the submission was sent, and it may have been accepted; look for its gangs before you submit it again")

// await publishes a submission and picks its verdict out. One that came while the
// connection was down is missed, so it then publishes again; the id keeps that safe.
func (c *Client) await(ctx context.Context, verdicts <-chan *nats.Msg, queue string, s events.Submission) (events.Event, error) {
	body, err := s.Encode()
	if err != nil {
		return events.Event{}, err
	}
	submission := &nats.Msg{Subject: events.SubmitSubject(queue), Data: body, Header: nats.Header{"Content-Type": {events.ContentType}}}
	publish := c.publish
	if s.Upload == "" && len(s.File) > smallFile {
		publish = c.publishOnce // an upload gets in sooner
	}
	reconnected := c.js.Conn().StatusChanged(nats.CONNECTED)
	defer c.js.Conn().RemoveStatusListener(reconnected)
	var seqs []uint64
	repeated := false
	for {
		seq, interrupted, err := c.publishAcrossRestarts(ctx, submission, publish)
		repeated = repeated || interrupted || len(seqs) > 0
		switch {
		case errors.Is(err, ErrNoMuster) && len(seqs) > 0: // the streams are not back yet
			continue
		case err == nil:
			seqs = append(seqs, seq)
		case errors.Is(err, ErrFull) && len(seqs) > 0: // the first is stored, and its verdict may yet come
		case errors.Is(err, ErrFull) && repeated:
			return events.Event{}, errMayBeStored
		default:
			return events.Event{}, err
		}
		verdict, found, err := nextVerdict(ctx, verdicts, reconnected, seqs)
		if found && repeated && verdict.Verdict.Reason == events.ReasonStoreFull {
			return events.Event{}, errMayBeStored
		}
		if found || err != nil {
			return verdict, err
		}
	}
}

// nextVerdict finds none if the connection is made anew first.
func nextVerdict(ctx context.Context, verdicts <-chan *nats.Msg, reconnected <-chan nats.Status, seqs []uint64) (_ events.Event, found bool, _ error) {
	for {
		select {
		case <-ctx.Done():
			return events.Event{}, false, fmt.Errorf("%w, as number %d, and will get its verdict once validate and assemble are running: %w",
				ErrNoVerdict, seqs[0], ctx.Err())
		case <-reconnected:
			return events.Event{}, false, nil
		case msg := <-verdicts:
			if e, err := events.Decode(msg.Data); err == nil && e.Verdict != nil && slices.Contains(seqs, e.Verdict.StreamSeq) {
				return e, true, nil
			}
		}
	}
}

// Cancel asks for a gang to end. It returns once the request is stored.
func (c *Client) Cancel(ctx context.Context, queue, gang string) error {
	if err := checkTokens(queue, gang); err != nil {
		return err
	}
	_, _, err := c.publishAcrossRestarts(ctx, &nats.Msg{Subject: events.CancelSubject(queue, gang)}, c.publish)
	return err
}

// Preempt asks for a gang's room to be taken back. It returns once the request is stored.
func (c *Client) Preempt(ctx context.Context, queue, gang string, p events.Preemption) error {
	body, err := json.Marshal(p)
	err = errors.Join(err, checkTokens(queue, gang))
	if err != nil {
		return err
	}
	_, err = c.publish(ctx, &nats.Msg{Subject: events.PreemptSubject(queue, gang), Data: body})
	return err
}

// The server gives this code for any limit of a stream.
const errCodeStoreFailed jetstream.ErrorCode = 10077

// publishAcrossRestarts is for a message that may be stored twice. A server whose
// disk is full does not answer, and is then restarted, so a new connection sends it again.
func (c *Client) publishAcrossRestarts(
	ctx context.Context, msg *nats.Msg, publish func(context.Context, *nats.Msg) (uint64, error),
) (seq uint64, repeated bool, err error) {
	reconnected := c.js.Conn().StatusChanged(nats.CONNECTED)
	defer c.js.Conn().RemoveStatusListener(reconnected)
	for {
		attempt, cancel := context.WithCancel(ctx)
		go func() {
			select {
			case <-attempt.Done():
			case <-reconnected:
				cancel()
			}
		}()
		seq, err = publish(attempt, msg)
		interrupted := attempt.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !interrupted {
			return seq, repeated, err
		}
		repeated = true
	}
}

// crowded reports whether a stream that all queues share was full, and not only the queue's part of it.
func crowded(err error) bool {
	return errors.Is(err, ErrFull) && strings.Contains(err.Error(), "maximum bytes")
}

const (
	// A stream that one queue has filled has room again once validate has turned that queue's excess away.
	fullPatience = 10 * time.Second
	fullPause    = 50 * time.Millisecond
)

// publish waits a while for room in a stream that all queues share. It does not if the queue's own limit is reached.
func (c *Client) publish(ctx context.Context, msg *nats.Msg) (uint64, error) {
	giveUp := time.Now().Add(fullPatience)
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 2*fullPatience {
		giveUp = time.Now().Add(time.Until(deadline) / 2) // so that the error is a refusal, and no timeout
	}
	for {
		seq, err := c.publishOnce(ctx, msg)
		if !crowded(err) || time.Now().After(giveUp) {
			return seq, err
		}
		select {
		case <-ctx.Done():
			return 0, err
		case <-time.After(fullPause):
		}
	}
}

func (c *Client) publishOnce(ctx context.Context, msg *nats.Msg) (uint64, error) {
	ack, err := wire.Guard(ctx, c.js.Conn(), msg.Subject, func(ctx context.Context) (*jetstream.PubAck, error) { return c.js.PublishMsg(ctx, msg) })
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		return 0, ErrNoMuster
	} else if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == errCodeStoreFailed {
		return 0, fmt.Errorf("%w (%s: %s)", ErrFull, msg.Subject, refusal.Description)
	} else if err != nil {
		return 0, fmt.Errorf("publish to %s: %w", msg.Subject, err)
	}
	return ack.Sequence, nil
}

// checkTokens keeps a caller's text from becoming a wildcard or another subject.
func checkTokens(tokens ...string) error {
	for _, token := range tokens {
		if !events.ValidName(token) {
			return fmt.Errorf("%q is not a valid name; %s", token, events.NameRule)
		}
	}
	return nil
}
