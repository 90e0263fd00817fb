package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/wire"
)

// smallFileSize is the size, in bytes, up to which uploading a file makes its submission no smaller.
const smallFileSize = 512

var (
	// errMayBeStored is returned when a resent submission is turned away for now.
	// That says nothing about the first copy, which may have been accepted.
	errMayBeStored = errors.New("NATS restarted while the submission was sent, and it may have been accepted; " +
		"look for its gangs before you submit it again")
	// errReconnected ends a wait for a verdict, since the verdict may have been missed.
	errReconnected = errors.New("the connection was re-established")
)

// Submit publishes a job file, uploading it in parts if it is large, and waits
// for the verdict. A rejection is a verdict, not an error. If the rejection's reason
// is [events.Reason.Retryable], the same submission may be sent again later.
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
	if err := events.CheckSubmitter(s.Submitter); err != nil {
		return events.Event{}, err
	}
	s.Source = cmp.Or(s.Source, "/muster/client")
	s.ID = cmp.Or(s.ID, ulid.Make().String())

	// The verdict is an event and not a reply, so the subscriptions must exist before the publish.
	verdicts := make(chan *nats.Msg, 4096)
	for _, kind := range events.VerdictKinds() {
		sub, err := c.js.Conn().ChanSubscribe(events.Subject(queue, "", kind), verdicts)
		if err != nil {
			return events.Event{}, err
		}
		defer unsubscribe(sub)
	}

	// Half of a message is left for base64 and the attributes.
	partSize := int(c.js.Conn().MaxPayload() / 2)
	if len(s.File) <= partSize {
		verdict, err := c.sendAndAwaitVerdict(ctx, queue, wire.Submission{Submission: s}, verdicts)
		// A stream that another queue has filled may still have room for a smaller
		// message, and a submission that only names an upload is very small.
		uploadMayHelp := isSharedStreamFull(err) && len(s.File) > smallFileSize
		if !uploadMayHelp {
			return verdict, err
		}
	}
	uploaded, err := c.upload(ctx, queue, s, partSize)
	if err != nil {
		return events.Event{}, err
	}
	return c.sendAndAwaitVerdict(ctx, queue, uploaded, verdicts)
}

// upload publishes a job file in parts, and returns the submission that names the upload.
func (c *Client) upload(ctx context.Context, queue string, s events.Submission, partSize int) (wire.Submission, error) {
	uploaded := wire.Submission{Submission: s, Upload: ulid.Make().String()}
	for part := range slices.Chunk(s.File, partSize) {
		msg := &nats.Msg{Subject: wire.UploadSubject(queue, uploaded.Upload, strconv.Itoa(uploaded.UploadParts)), Data: part}
		if _, _, err := c.publishAcrossReconnects(ctx, msg, c.publishWhenRoom); err != nil {
			return wire.Submission{}, err
		}
		uploaded.UploadParts++
	}
	return uploaded, nil
}

// sendAndAwaitVerdict publishes a submission and returns its verdict. A verdict that
// comes while the connection is down is missed, so the submission is published again
// after each reconnection. Its source and id keep it from running twice.
func (c *Client) sendAndAwaitVerdict(
	ctx context.Context, queue string, s wire.Submission, verdicts <-chan *nats.Msg,
) (events.Event, error) {
	pending, err := c.newPendingSubmission(queue, s)
	if err != nil {
		return events.Event{}, err
	}
	reconnected := c.js.Conn().StatusChanged(nats.CONNECTED)
	defer c.js.Conn().RemoveStatusListener(reconnected)
	for {
		if err := pending.send(ctx); err != nil {
			return events.Event{}, err
		}
		verdict, err := pending.awaitVerdict(ctx, verdicts, reconnected)
		if errors.Is(err, errReconnected) {
			continue
		}
		if err != nil {
			return events.Event{}, err
		}
		if pending.resent && verdict.Verdict.Reason.Retryable() {
			return events.Event{}, errMayBeStored
		}
		return verdict, nil
	}
}

// pendingSubmission is a submission that has no verdict yet.
type pendingSubmission struct {
	client  *Client
	msg     *nats.Msg
	publish publishFunc
	// storedSeqs has the stream sequence of each copy that is known to be stored.
	storedSeqs []uint64
	// resent is true once more than one copy may have reached the server.
	resent bool
}

func (c *Client) newPendingSubmission(queue string, s wire.Submission) (*pendingSubmission, error) {
	body, err := s.Encode()
	if err != nil {
		return nil, err
	}
	pending := &pendingSubmission{
		client:  c,
		msg:     &nats.Msg{Subject: events.SubmitSubject(queue), Data: body, Header: nats.Header{"Content-Type": {events.ContentType}}},
		publish: c.publishWhenRoom,
	}
	if s.Upload == "" && len(s.File) > smallFileSize {
		// If the stream is full, uploading the file is quicker than waiting for room.
		pending.publish = c.publishOnce
	}
	return pending, nil
}

// send publishes a copy of the submission. It returns nil if that copy or an earlier copy is stored.
func (p *pendingSubmission) send(ctx context.Context) error {
	storedBefore := len(p.storedSeqs) > 0
	for {
		seq, resent, err := p.client.publishAcrossReconnects(ctx, p.msg, p.publish)
		p.resent = p.resent || resent || storedBefore
		switch {
		case err == nil:
			p.storedSeqs = append(p.storedSeqs, seq)
			return nil
		case errors.Is(err, ErrNoMuster) && storedBefore:
			continue // The server has restarted, and its streams are not back yet.
		case errors.Is(err, ErrFull) && storedBefore:
			return nil // The verdict of the earlier copy may still come.
		case errors.Is(err, ErrFull) && p.resent:
			return errMayBeStored
		default:
			return err
		}
	}
}

// awaitVerdict returns the verdict of any stored copy, or errReconnected if the connection is re-established first.
func (p *pendingSubmission) awaitVerdict(
	ctx context.Context, verdicts <-chan *nats.Msg, reconnected <-chan nats.Status,
) (events.Event, error) {
	for {
		select {
		case <-ctx.Done():
			return events.Event{}, fmt.Errorf("%w, as number %d, and will get its verdict once validate and assemble are running: %w",
				ErrNoVerdict, p.storedSeqs[0], ctx.Err())
		case <-reconnected:
			return events.Event{}, errReconnected
		case msg := <-verdicts:
			e, err := events.Decode(msg.Data)
			if err == nil && e.Verdict != nil && slices.Contains(p.storedSeqs, e.Verdict.StreamSeq) {
				return e, nil
			}
		}
	}
}
