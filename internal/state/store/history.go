package store

import (
	"context"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// trimmers make history give way. Each starts before new gangs would be refused.
type trimmers struct{ live, finished, intake, timers *bus.Trimmer }

func (s *Store) newTrimmers() trimmers {
	return trimmers{
		live:     &bus.Trimmer{Bus: s.bus, Stream: s.live.Stream(), High: 0.5, Low: 0.4, Trim: s.liveTrim()},
		finished: &bus.Trimmer{Bus: s.bus, Stream: s.finished.Stream(), High: 0.8, Low: 0.65, Trim: s.trimFinished},
		intake:   &bus.Trimmer{Bus: s.bus, Stream: s.intake.Stream(), High: 0.7, Low: 0.6, Trim: s.trimIntake},
		timers:   &bus.Trimmer{Bus: s.bus, Stream: bus.Work, High: 0.4, Low: 0.2, Trim: s.trimTimers},
	}
}

// Trimmers are to be kept running by some process, so that a writer seldom has to make room itself.
func (s *Store) Trimmers() []*bus.Trimmer {
	return []*bus.Trimmer{s.trimmers.live, s.trimmers.finished, s.trimmers.intake, s.trimmers.timers}
}

// Forgotten says how far finished gangs have given way, before their time.
type Forgotten struct {
	// Through is when the newest of them was put away.
	Through time.Time `json:"through"`
	// Changes rises before and after any are removed.
	Changes uint64 `json:"changes"`
}

const forgottenKey = "forgotten"

// Forgotten is the zero value while none has.
func (s *Store) Forgotten(ctx context.Context) (Forgotten, error) {
	f, _, err := kv.Find[Forgotten](ctx, s.control, forgottenKey)
	return f, err
}

func (s *Store) noteForgotten(ctx context.Context, through time.Time) error {
	_, err := kv.Update(ctx, s.control, forgottenKey, 0, func(f *Forgotten) bool {
		f.Changes++
		if through.After(f.Through) {
			f.Through = through
		}
		return true
	})
	return err
}

// trimFinished removes the oldest records.
func (s *Store) trimFinished(ctx context.Context, _ bus.Usage, excess int64) error {
	through, err := s.finished.Revision(ctx)
	if err != nil {
		return err
	}
	var oldest []kv.Entry
	if err := s.finished.Walk(ctx, bus.Walk{Filter: ">", Through: through, HeadersOnly: true}, func(e kv.Entry) error {
		if excess <= 0 {
			return bus.ErrStop
		}
		if e.Key == gangKey(refOf(e.Key)) {
			oldest = append(oldest, e)
			excess -= e.Bytes
		}
		return nil
	}); err != nil || len(oldest) == 0 {
		return err
	}

	// A submission that is delivered again would bring its gang back, if nothing were left of that.
	unhandled := s.unhandled()
	for _, e := range oldest {
		ref := refOf(e.Key)
		mayReturn, err := unhandled.mayInclude(ctx, ref.Queue, ref.ID)
		if err == nil && mayReturn {
			_, err = kv.Update(ctx, s.live, tombstoneKey(ref), Retention, func(*struct{}) bool { return true })
		}
		if err != nil {
			return err
		}
	}
	newest := oldest[len(oldest)-1].Stored
	if err := s.noteForgotten(ctx, newest); err != nil {
		return err
	}
	if err := s.finished.RemoveOldest(ctx, gangKey(gang.Ref{Queue: AnyQueue, ID: "*"}), oldest); err != nil {
		return err
	}
	return s.noteForgotten(ctx, newest)
}

// markersGiveWay is just short of where new gangs are refused. Until then, markers are left to expire.
const markersGiveWay = forGangs - 0.05

// liveTrim removes what ended gangs leave in the live bucket: a tombstone, and for a second or two a marker.
func (s *Store) liveTrim() func(context.Context, bus.Usage, int64) error {
	var scanned uint64
	return func(ctx context.Context, usage bus.Usage, _ int64) error {
		if err := s.trimTombstones(ctx, usage); err != nil {
			return err
		}
		if usage.Above(markersGiveWay) <= 0 {
			return nil
		}
		return s.live.RemoveMarkers(ctx, gangKey(gang.Ref{Queue: AnyQueue, ID: "*"}), &scanned)
	}
}

// Tombstones always have this part of the live bucket, which is outside what gangs are charged against.
const tombstoneShare = 0.08

// tombstoneBytes is about what one takes.
const tombstoneBytes = 250

// trimTombstones removes the oldest, if there are more than their share.
func (s *Store) trimTombstones(ctx context.Context, usage bus.Usage) error {
	through, err := s.live.Revision(ctx)
	if err != nil {
		return err
	}
	all := tombstoneKey(gang.Ref{Queue: AnyQueue, ID: "*"})
	count, err := s.live.Count(ctx, all)
	share := int(tombstoneShare * float64(usage.Target) / tombstoneBytes)
	if err != nil || count <= share+share/4 {
		return err
	}
	excess := count - share
	unhandled := s.unhandled()
	oldest, blocked := map[string][]kv.Entry{}, map[string]bool{}
	if err := s.live.Walk(ctx, bus.Walk{Filter: all, Through: through, HeadersOnly: true}, func(e kv.Entry) error {
		if excess == 0 {
			return bus.ErrStop
		}
		excess--
		ref := refOf(e.Key)
		mayReturn, err := unhandled.mayInclude(ctx, ref.Queue, ref.ID)
		blocked[ref.Queue] = blocked[ref.Queue] || mayReturn
		if !blocked[ref.Queue] {
			oldest[ref.Queue] = append(oldest[ref.Queue], e)
		}
		return err
	}); err != nil {
		return err
	}
	for queue, entries := range oldest {
		if err := s.live.RemoveOldest(ctx, tombstoneKey(gang.Ref{Queue: queue, ID: "*"}), entries); err != nil {
			return err
		}
	}
	return nil
}

// unhandled knows since when each queue has had submissions that are still to be handled to their end.
// It looks once for each queue, so it is good only for what was written before it was made.
type unhandled struct {
	bus *bus.Bus
	// since is the zero time for a queue that has none.
	since map[string]time.Time
}

func (s *Store) unhandled() unhandled { return unhandled{bus: s.bus, since: map[string]time.Time{}} }

// mayInclude reports whether the submission with that id, or the one that began the gang with that id, may be delivered again.
func (u unhandled) mayInclude(ctx context.Context, queue, id string) (bool, error) {
	since, known := u.since[queue]
	if !known {
		var err error
		since, err = u.oldest(ctx, queue)
		if err != nil {
			return true, err
		}
		u.since[queue] = since
	}
	parsed, _ := ulid.Parse(id) // both kinds of id begin with when the submission was stored
	return !since.IsZero() && parsed.Time() >= ulid.Timestamp(since), nil
}

func (u unhandled) oldest(ctx context.Context, queue string) (time.Time, error) {
	// A submission is in the second stream before it leaves the first.
	first, _, err := u.bus.Oldest(ctx, bus.Submissions, events.SubmitSubject(queue))
	if err != nil {
		return time.Time{}, err
	}
	oldest := first.Stored
	last, err := u.bus.LastSeq(ctx, bus.Checked)
	if err != nil {
		return oldest, err
	}
	// The second is in no order. A queue has a few hundred there at most.
	for seq := uint64(0); seq < last; {
		m, found, err := u.bus.Next(ctx, bus.Checked, work.Submissions.Subject(queue), seq)
		if err != nil || !found {
			return oldest, err
		}
		seq = m.Seq
		submission, err := work.Submissions.Decode(m)
		if err != nil {
			submission.Stored = time.Unix(0, 0) // it may be of any time
		}
		if oldest.IsZero() || submission.Stored.Before(oldest) {
			oldest = submission.Stored
		}
	}
	return oldest, nil
}
