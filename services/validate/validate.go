package validate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/internal/wire"
)

// maxIdentityBytes limits the total length of a CloudEvent's source and id.
const maxIdentityBytes = 4096

// queueToken is the index of the queue in the subject of a submission, an upload or a request.
const queueToken = 2

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, intakeStore *intake.Store) {
	v := validator{Env: env, intake: intakeStore}
	consume := env.ConsumeFairly(bus.Consumer{
		Name:   env.Name,
		Stream: bus.Submissions,
		Key:    bus.KeyToken(queueToken), // Each queue's submissions are handled in order.
		Handle: v.handle,
	})
	env.Keep(ctx, append(v.trimLoops(), consume)...)
}

type validator struct {
	*service.Env
	intake *intake.Store
}

// invalidMessageError is a fault of a submission's message, as opposed to a fault of its job file.
type invalidMessageError struct{ error }

// newChecked fills in what the stored message alone says about a submission.
func newChecked(m bus.Message) submissions.Checked {
	return submissions.Checked{
		ID:     ids.Submission(m.Stored, m.Seq),
		Seq:    m.Seq,
		Stored: m.Stored,
		Queue:  strings.TrimPrefix(m.Subject, events.SubmitSubject("")),
	}
}

// handle checks one submission, and either rejects it or forwards it to assemble.
func (v validator) handle(ctx context.Context, m bus.Message) error {
	checked := newChecked(m)
	submission, err := v.readSubmission(ctx, m, checked.Queue)
	checked.Traceparent = submission.Traceparent
	if errors.As(err, new(invalidMessageError)) {
		return v.reject(ctx, checked, events.Verdict{Errors: []events.Fault{{Message: fmt.Sprintf("%.500s", err)}}})
	}
	if err != nil {
		return err
	}

	file := jobfile.Read(submission.File, checked.Queue, &v.Config.Rules)
	checked.Source = submission.Source
	checked.EventID = submission.ID
	checked.Warnings = file.Warnings
	checked.Pieces = file.Pieces
	for i := range checked.Pieces {
		spec := &checked.Pieces[i].Spec
		spec.Submitter = cmp.Or(spec.Submitter, submission.Submitter)
	}
	if len(file.Errors) > 0 {
		return v.reject(ctx, checked, events.Verdict{Errors: file.Errors})
	}
	err = v.forward(ctx, checked)
	if errors.Is(err, nats.ErrMaxPayload) {
		return v.parkAndForward(ctx, checked)
	}
	return err
}

// readSubmission decodes a message, and fetches its job file if the file was uploaded.
// With an error, it still returns the fields that it could read.
func (v validator) readSubmission(ctx context.Context, m bus.Message, queue string) (wire.Submission, error) {
	s, err := wire.DecodeSubmission(m.Header, m.Body)
	switch {
	case !events.ValidName(queue):
		return s, invalidMessageError{fmt.Errorf("%.100q, in the subject, is not a valid queue name; %s", queue, events.NameRule)}
	case err != nil:
		return s, invalidMessageError{err}
	case len(s.Source)+len(s.ID) > maxIdentityBytes:
		return s, invalidMessageError{fmt.Errorf("the CloudEvent's source and id are longer than the limit of %d bytes", maxIdentityBytes)}
	case s.Upload == "":
		return s, nil
	}
	s.File, err = v.readUpload(ctx, queue, s)
	return s, err
}

// readUpload joins the parts of an upload. It stops once the file is over the size limit, since the file is then rejected.
func (v validator) readUpload(ctx context.Context, queue string, s wire.Submission) ([]byte, error) {
	var file []byte
	for i := 0; i < s.UploadParts && len(file) <= events.MaxFileSize; i++ {
		part, found, err := v.Bus.Oldest(ctx, bus.Uploads, wire.UploadSubject(queue, s.Upload, strconv.Itoa(i)))
		if err != nil {
			return nil, err
		}
		if !found {
			return nil, invalidMessageError{fmt.Errorf(
				"part %d of the upload was not published, is older than %s, or gave way in %s to later uploads; "+
					"submit the file again, or have an operator raise storage", i, bus.UploadRetention, bus.Uploads)}
		}
		file = append(file, part.Body...)
	}
	return file, nil
}

// forward sends a checked submission to assemble.
func (v validator) forward(ctx context.Context, checked submissions.Checked) error {
	return retryWhileFull(ctx, func() error { return submissions.Topic.Send(ctx, v.Bus, checked.Queue, checked) })
}

// parkAndForward handles a submission whose pieces are too large for a message.
// It stores the pieces in the intake bucket, and forwards the submission without them.
func (v validator) parkAndForward(ctx context.Context, checked submissions.Checked) error {
	// A queue parks one file at a time, so that its large files cannot fill the bucket.
	if err := retryWhileFull(ctx, func() error { return submissions.CheckTurnToPark(ctx, v.Bus, checked) }); err != nil {
		return err
	}
	err := v.intake.Park(ctx, checked.ID, checked.Pieces)
	if bus.Refused(err) {
		return v.rejectAsStoreFull(ctx, checked, intake.StoreFullMessage(v.intake.ParkedIn()))
	}
	if err != nil {
		return err
	}
	checked.Pieces = nil
	err = v.forward(ctx, checked)
	if errors.Is(err, bus.ErrBusy) {
		// The submission may be trimmed before it is redelivered, which would leave its pieces in the bucket.
		unparkErr := v.intake.Unpark(ctx, checked.ID)
		return cmp.Or(unparkErr, err)
	}
	return err
}

// retryWhileFull gives assemble between two and three seconds to make room for the queue, and
// then returns [bus.ErrBusy]. Waiting is cheaper than a redelivery, because a
// redelivered submission loses its turn and its file is parsed again.
func retryWhileFull(ctx context.Context, try func() error) error {
	for pause := 10 * time.Millisecond; pause < time.Second; pause += pause / 2 {
		err := try()
		if !bus.Refused(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return bus.ErrBusy
}

func (v validator) rejectAsStoreFull(ctx context.Context, checked submissions.Checked, message string) error {
	var verdict events.Verdict
	intake.RejectAsStoreFull(&verdict, message)
	return v.reject(ctx, checked, verdict)
}

// reject stores a rejection as the submission's decision, and publishes the verdict.
func (v validator) reject(ctx context.Context, checked submissions.Checked, verdict events.Verdict) error {
	verdict.Queue = checked.Queue
	if !events.ValidName(checked.Queue) {
		verdict.Queue = events.NoQueue
	}
	verdict.StreamSeq = checked.Seq
	verdict.Warnings = checked.Warnings
	decision, err := v.intake.Decide(ctx, checked.ID, intake.Decision{Verdict: verdict, Traceparent: checked.Traceparent})
	if err != nil {
		return err
	}
	if decision.Verdict.Kind() != events.Rejected {
		// An earlier delivery was accepted, perhaps under another configuration.
		// The first decision stands, and assemble publishes its verdict.
		return nil
	}
	return v.intake.AnnounceVerdict(ctx, checked.ID, decision)
}
