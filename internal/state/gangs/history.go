package gangs

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/submissions"
)

// Trimmers make history give way. Each starts before new gangs would be refused.
type Trimmers struct{ Live, Finished, Timers *bus.Trimmer }

func (s *Store) newTrimmers() Trimmers {
	return Trimmers{
		Live:     &bus.Trimmer{Bus: s.bus, Stream: s.live.Stream(), High: 0.5, Low: 0.4, Trim: s.liveTrim()},
		Finished: &bus.Trimmer{Bus: s.bus, Stream: s.finished.Stream(), High: 0.8, Low: 0.65, Trim: s.trimFinished},
		Timers:   &bus.Trimmer{Bus: s.bus, Stream: bus.Work, High: 0.4, Low: 0.2, Trim: s.trimTimers},
	}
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
	backlog := submissions.NewBacklog(s.bus)
	for _, e := range oldest {
		ref := refOf(e.Key)
		mayReturn, err := backlog.MayInclude(ctx, ref.Queue, ref.ID)
		if err == nil && mayReturn {
			_, err = kv.Update(ctx, s.live, tombstoneKey(ref), kv.Retention, func(*struct{}) bool { return true })
		}
		if err != nil {
			return err
		}
	}
	newest := oldest[len(oldest)-1].Stored
	if err := s.noteForgotten(ctx, newest); err != nil {
		return err
	}
	if err := s.finished.RemoveOldest(ctx, allGangs, oldest); err != nil {
		return err
	}
	return s.noteForgotten(ctx, newest)
}

// markersGiveWay is just short of where new gangs are refused. Until then, markers are left to expire.
const markersGiveWay = fillForGangs - 0.05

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
		return s.live.RemoveMarkers(ctx, allGangs, &scanned)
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
	backlog := submissions.NewBacklog(s.bus)
	oldest, blocked := map[string][]kv.Entry{}, map[string]bool{}
	if err := s.live.Walk(ctx, bus.Walk{Filter: all, Through: through, HeadersOnly: true}, func(e kv.Entry) error {
		if excess == 0 {
			return bus.ErrStop
		}
		excess--
		ref := refOf(e.Key)
		mayReturn, err := backlog.MayInclude(ctx, ref.Queue, ref.ID)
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
