// Package submissions carries checked submissions from validate to assemble, and tells how far a queue has been handled.
//
// The stream between the two services has limited room for each queue, and a submission in it may have to wait
// until every earlier submission has been handled. So a submission never waits for room that later submissions hold.
package submissions

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// Checked is a submission that has passed validation.
type Checked struct {
	ID    string `json:"id"`
	Queue string `json:"queue"`
	// Seq and Stored are the sequence and time of the message that the client published.
	Seq    uint64    `json:"seq"`
	Stored time.Time `json:"stored"`
	// Source and EventID are set if that message was a CloudEvent.
	Source      string         `json:"source,omitempty"`
	EventID     string         `json:"eventId,omitempty"`
	Traceparent string         `json:"traceparent,omitempty"`
	Warnings    []events.Fault `json:"warnings,omitempty"`
	// Pieces is empty if the pieces are parked in the intake bucket, under the submission's id.
	Pieces []model.Piece `json:"pieces,omitempty"`
}

// Topic carries checked submissions on the stream [bus.Checked]. It is keyed by queue.
var Topic = CheckedTopic{"checked"}

// CheckedTopic is a [bus.Topic] whose Send always finds room for a queue's oldest submission.
type CheckedTopic struct{ bus.Topic[Checked] }

// overflowKey is the key for a queue's oldest submission while the queue's own subject is full.
// No queue's name contains a tilde.
func overflowKey(queue string) string { return queue + "~oldest" }

// Send passes a submission on to assemble. If the queue has used up its room in the stream, the error
// satisfies [bus.Refused], unless this is the queue's oldest unhandled submission.
//
// Retries and replicas of validate let later submissions pass an earlier one. If those filled the queue's
// room and then waited for the earlier one, as late pieces do, none of them could ever be handled. So the
// oldest goes on a subject of its own. Only one submission is the oldest at a time, so that takes little room.
func (t CheckedTopic) Send(ctx context.Context, b *bus.Bus, queue string, s Checked) error {
	sendErr := t.Topic.Send(ctx, b, queue, s)
	if !bus.Refused(sendErr) {
		return sendErr
	}
	hasEarlier, err := HasUnhandledBefore(ctx, b, queue, s.Stored)
	if err != nil {
		return err
	}
	if hasEarlier {
		return sendErr
	}
	return t.Topic.Send(ctx, b, overflowKey(queue), s)
}

// CheckTurnToPark returns [bus.ErrFull] while a submission that is too large for a message must wait to be parked.
//
// A queue parks one submission at a time, so that its large files cannot fill the intake bucket. So the submission waits
// until its queue has nothing in the stream. As in [CheckedTopic.Send], the queue's oldest submission never waits.
func CheckTurnToPark(ctx context.Context, b *bus.Bus, s Checked) error {
	_, queueHasMessages, err := b.Oldest(ctx, bus.Checked, Topic.Subject(s.Queue))
	if err != nil || !queueHasMessages {
		return err
	}
	hasEarlier, err := HasUnhandledBefore(ctx, b, s.Queue, s.Stored)
	if err != nil {
		return err
	}
	if hasEarlier {
		return bus.ErrFull
	}
	return nil
}
