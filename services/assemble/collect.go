package assemble

import (
	"context"
	"errors"
	"time"

	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/submissions"
)

// collectOrphans removes what writers stored before the cutoff and then left behind when they died:
// roles that no record names, parked values that no message names, and chunks that no value names.
func (a assembler) collectOrphans(ctx context.Context, cutoff time.Time) error {
	if err := a.Gangs.CollectRoles(ctx, cutoff); err != nil {
		return err
	}
	references := &parkedReferences{bus: a.Bus, backlog: submissions.NewBacklog(a.Bus)}
	if err := a.intake.CollectParked(ctx, cutoff, references.mayInclude); err != nil {
		return err
	}
	return kv.CollectChunks(ctx, a.Bus.JetStream(), cutoff)
}

// parkedReferences tells which parked values a message may still ask for.
// It reads the streams at most once, and not at all unless it is asked.
type parkedReferences struct {
	bus     *bus.Bus
	backlog submissions.Backlog
	// named has the ids that waiting rosters and dead letters name. It is nil until those have been read.
	named map[string]bool
	// hasNewerFormat is true if one of those messages is in a newer format, and so may name any id.
	hasNewerFormat bool
}

// mayInclude reports whether a message names the parked value, or a stalled sender may yet send a message that does.
//
// A submission stays in the backlog until validate has sent its message, however long validate stalls. The observe
// service has no such message, but if its parked roster is gone, the message is dropped and observe sends the roster again.
func (r *parkedReferences) mayInclude(ctx context.Context, id string) (bool, error) {
	// A message becomes a dead letter before it leaves its stream, so the dead letters are read last.
	inBacklog, err := r.backlog.MayInclude(ctx, gangs.AnyQueue, id)
	if err != nil || inBacklog {
		return true, err
	}
	if r.named == nil {
		r.named = map[string]bool{}
		if err := r.bus.Each(ctx, bus.Work, work.Rosters.Subject("*"), r.noteMessage); err != nil {
			return true, err
		}
		if err := r.noteDeadLetters(ctx); err != nil {
			return true, err
		}
	}
	return r.named[id] || r.hasNewerFormat, nil
}

// noteDeadLetters notes the ids that a replay of a dead letter would ask for.
func (r *parkedReferences) noteDeadLetters(ctx context.Context) error {
	letters, err := bus.OpenLetters(ctx, r.bus.JetStream())
	if err != nil {
		return err
	}
	for number := uint64(1); ; {
		letter, err := letters.Next(ctx, number)
		if errors.Is(err, bus.ErrNoLetter) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := r.noteDeadLetter(ctx, letters, letter); err != nil {
			return err
		}
		number = letter.Number + 1
	}
}

func (r *parkedReferences) noteDeadLetter(ctx context.Context, letters bus.Letters, letter bus.Letter) error {
	if letter.Stream != bus.Checked && letter.Stream != bus.Work {
		return nil
	}
	m, err := letters.Message(ctx, letter)
	switch {
	case err == nil:
		return r.noteMessage(m)
	case errors.Is(err, bus.ErrNewerFormat):
		r.hasNewerFormat = true
		return nil
	case errors.Is(err, bus.ErrLetterIncomplete):
		return nil // The letter cannot be replayed.
	default:
		return err
	}
}

// noteMessage notes the id that a message names, if any. A malformed message can never be handled, so it needs nothing.
func (r *parkedReferences) noteMessage(m bus.Message) error {
	id, err := parkedID(m)
	if errors.Is(err, bus.ErrNewerFormat) {
		r.hasNewerFormat = true
	}
	r.named[id] = true
	return nil
}

// parkedID returns the id under which a message's content is parked, if it is parked.
func parkedID(m bus.Message) (string, error) {
	switch {
	case submissions.Topic.Carries(m):
		submission, err := submissions.Topic.Decode(m)
		return submission.ID, err
	case work.Rosters.Carries(m):
		news, err := work.Rosters.Decode(m)
		return news.Parked, err
	default:
		return "", nil
	}
}
