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
)

// maxIdentity bounds a CloudEvent's source and id together.
const maxIdentity = 4096

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, intakeStore *intake.Store) {
	v := validator{Env: env, intake: intakeStore}
	// Keying by queue keeps one publisher's submissions in their order.
	consume := env.ConsumeFairly(bus.Consumer{Name: env.Name, Stream: bus.Submissions, Key: bus.KeyToken(2), Handle: v.handle})
	env.Keep(ctx, append(v.trimLoops(), consume)...)
}

type validator struct {
	*service.Env
	intake *intake.Store
}

// invalid is a fault of the message, not of its file.
type invalid struct{ error }

func identify(m bus.Message) submissions.Checked {
	return submissions.Checked{
		ID: ids.Submission(m.Stored, m.Seq), Seq: m.Seq, Stored: m.Stored, Queue: strings.TrimPrefix(m.Subject, events.SubmitSubject("")),
	}
}

func (v validator) handle(ctx context.Context, m bus.Message) error {
	checked := identify(m)
	submission, err := v.open(ctx, m, checked.Queue)
	checked.Traceparent = submission.Traceparent
	if errors.As(err, new(invalid)) {
		return v.reject(ctx, checked, events.Verdict{Errors: []events.Fault{{Message: fmt.Sprintf("%.500s", err)}}})
	} else if err != nil {
		return err
	}

	file := jobfile.Read(submission.File, checked.Queue, &v.Config.Rules)
	checked.Source, checked.EventID, checked.Warnings, checked.Pieces = submission.Source, submission.ID, file.Warnings, file.Pieces
	if len(file.Errors) > 0 {
		return v.reject(ctx, checked, events.Verdict{Errors: file.Errors})
	}
	err = v.pass(ctx, checked)
	if !errors.Is(err, nats.ErrMaxPayload) {
		return err
	}
	// A queue parks one file at a time, so that its large ones cannot fill the bucket.
	if err := patiently(ctx, func() error { return v.awaitTurn(ctx, checked.Queue) }); err != nil {
		return err
	}
	if err := v.intake.Park(ctx, checked.ID, checked.Pieces); bus.Refused(err) {
		var refusal events.Verdict
		intake.Refuse(&refusal, intake.TooFull(v.intake.ParkedIn()))
		return v.reject(ctx, checked, refusal)
	} else if err != nil {
		return err
	}
	checked.Pieces = nil
	err = v.pass(ctx, checked)
	if errors.Is(err, bus.ErrBusy) { // it may be turned away before it comes again
		return cmp.Or(v.intake.Unpark(ctx, checked.ID), err)
	}
	return err
}

func (v validator) pass(ctx context.Context, s submissions.Checked) error {
	return patiently(ctx, func() error { return submissions.Topic.Send(ctx, v.Bus, s.Queue, s) })
}

// awaitTurn returns [bus.ErrFull] while assemble has any of the queue's submissions to handle.
func (v validator) awaitTurn(ctx context.Context, queue string) error {
	_, waiting, err := v.Bus.Oldest(ctx, bus.Checked, submissions.Topic.Subject(queue))
	if waiting {
		return bus.ErrFull
	}
	return err
}

// patiently waits a while for assemble to make room for the queue, since a message that
// is handed back loses its turn, and its file is read again.
func patiently(ctx context.Context, try func() error) error {
	for pause := 10 * time.Millisecond; pause < time.Second; pause += pause / 2 {
		if err := try(); !bus.Refused(err) {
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

// open returns the submission with its file, gathering the parts of an upload.
func (v validator) open(ctx context.Context, m bus.Message, queue string) (events.Submission, error) {
	s, err := events.DecodeSubmission(m.Header, m.Body)
	switch {
	case !events.ValidName(queue):
		return s, invalid{fmt.Errorf("%.100q, in the subject, is not a valid queue name; %s", queue, events.NameRule)}
	case err != nil:
		return s, invalid{err}
	case len(s.Source)+len(s.ID) > maxIdentity:
		return s, invalid{fmt.Errorf("the CloudEvent's source and id are longer than the limit of %d bytes", maxIdentity)}
	case s.Upload == "":
		return s, nil
	}
	s.File = nil
	for i := 0; i < s.UploadParts && len(s.File) <= events.MaxFileSize; i++ {
		part, found, err := v.Bus.Oldest(ctx, bus.Uploads, events.UploadSubject(queue, s.Upload, strconv.Itoa(i)))
		if err != nil {
			return s, err
		} else if !found {
			return s, invalid{fmt.Errorf("part %d of the upload was not published, is older than %s, or gave way in %s to later uploads; "+
				"submit the file again, or have an operator raise storage", i, bus.UploadRetention, bus.Uploads)}
		}
		s.File = append(s.File, part.Body...)
	}
	return s, nil
}

func (v validator) reject(ctx context.Context, s submissions.Checked, verdict events.Verdict) error {
	if !events.ValidName(s.Queue) {
		s.Queue = events.NoQueue
	}
	// An earlier delivery may have passed, under another configuration. Then
	// the first decision stands, and assemble announces it.
	verdict.Queue, verdict.StreamSeq, verdict.Warnings = s.Queue, s.Seq, s.Warnings
	d, err := v.intake.Decide(ctx, s.ID, intake.Decision{Verdict: verdict, Traceparent: s.Traceparent})
	if err != nil || d.Verdict.Kind() != events.Rejected {
		return err
	}
	return v.intake.AnnounceVerdict(ctx, s.ID, d)
}
