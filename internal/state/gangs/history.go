package gangs

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/submissions"
)

// Trimmers remove what ended gangs have left in the live bucket, the finished bucket and the work stream.
// Each starts before its stream is so full that new gangs would be rejected.
type Trimmers struct{ Live, Finished, Timers *bus.Trimmer }

func (s *Store) newTrimmers() Trimmers {
	var markersRevision uint64 // The trimmer's lock guards it.
	trimLive := func(ctx context.Context, usage bus.Usage, _ int64) error {
		return s.trimLive(ctx, usage, &markersRevision)
	}
	return Trimmers{
		Live:     &bus.Trimmer{Bus: s.bus, Stream: s.live.Stream(), High: 0.5, Low: 0.4, Trim: trimLive},
		Finished: &bus.Trimmer{Bus: s.bus, Stream: s.finished.Stream(), High: 0.8, Low: 0.65, Trim: s.trimFinished},
		Timers:   &bus.Trimmer{Bus: s.bus, Stream: bus.Work, High: 0.4, Low: 0.2, Trim: s.trimTimers},
	}
}

// Forgotten says how far the records of finished gangs have been removed early, to make room.
type Forgotten struct {
	// Through is when the newest of the removed records was stored in the finished bucket.
	Through time.Time `json:"through"`
	// Changes is incremented both before and after any records are removed.
	Changes uint64 `json:"changes"`
}

const forgottenKey = "forgotten"

// Forgotten returns the zero value if no finished record has been removed early.
func (s *Store) Forgotten(ctx context.Context) (Forgotten, error) {
	forgotten, _, err := kv.Find[Forgotten](ctx, s.control, forgottenKey)
	return forgotten, err
}

func (s *Store) advanceForgotten(ctx context.Context, through time.Time) error {
	_, err := kv.Update(ctx, s.control, forgottenKey, 0, func(forgotten *Forgotten) bool {
		forgotten.Changes++
		if through.After(forgotten.Through) {
			forgotten.Through = through
		}
		return true
	})
	return err
}

// trimFinished removes the oldest finished records.
func (s *Store) trimFinished(ctx context.Context, _ bus.Usage, excess int64) error {
	oldest, err := s.oldestFinished(ctx, excess)
	if err != nil {
		return err
	}
	if len(oldest) == 0 {
		return nil
	}
	if err := s.renewNeededTombstones(ctx, oldest); err != nil {
		return err
	}
	through := oldest[len(oldest)-1].Stored
	if err := s.advanceForgotten(ctx, through); err != nil {
		return err
	}
	if err := s.finished.RemoveOldest(ctx, allRecords, oldest); err != nil {
		return err
	}
	return s.advanceForgotten(ctx, through)
}

// oldestFinished lists the oldest finished records that together take the given number of bytes.
func (s *Store) oldestFinished(ctx context.Context, bytes int64) ([]kv.Entry, error) {
	through, err := s.finished.Revision(ctx)
	if err != nil {
		return nil, err
	}
	var oldest []kv.Entry
	err = s.finished.Walk(ctx, bus.Walk{Filter: ">", Through: through, HeadersOnly: true}, func(e kv.Entry) error {
		if bytes <= 0 {
			return bus.ErrStop
		}
		if isRecord := e.Key == recordKey(refOf(e.Key)); isRecord {
			oldest = append(oldest, e)
			bytes -= e.Bytes
		}
		return nil
	})
	return oldest, err
}

// renewNeededTombstones writes a long-lived tombstone for each of the gangs whose submission may be delivered
// again. With neither a finished record nor a tombstone, such a delivery would create the gang again.
func (s *Store) renewNeededTombstones(ctx context.Context, records []kv.Entry) error {
	backlog := submissions.NewBacklog(s.bus)
	for _, record := range records {
		ref := refOf(record.Key)
		needed, err := backlog.MayInclude(ctx, ref.Queue, ref.ID)
		if err != nil {
			return err
		}
		if !needed {
			continue
		}
		_, err = kv.Update(ctx, s.live, tombstoneKey(ref), kv.Retention, func(*struct{}) bool { return true })
		if err != nil {
			return err
		}
	}
	return nil
}

const (
	// removeMarkersFrom is a fill just below that at which new gangs are rejected. Below it, markers are left to expire.
	removeMarkersFrom = maxFillForNewGangs - 0.05
	// tombstoneFraction is the part of the live bucket that tombstones may always use. It lies outside the chargeable part.
	tombstoneFraction = 0.08
	// tombstoneBytes is about the size of a tombstone.
	tombstoneBytes = 250
)

// trimLive removes what ended gangs leave in the live bucket: a tombstone, and for a second or two a delete marker.
func (s *Store) trimLive(ctx context.Context, usage bus.Usage, markersRevision *uint64) error {
	if err := s.trimTombstones(ctx, usage); err != nil {
		return err
	}
	if usage.Above(removeMarkersFrom) <= 0 {
		return nil
	}
	return s.live.RemoveMarkers(ctx, allRecords, markersRevision)
}

// trimTombstones removes the oldest tombstones, once they exceed their part of the bucket by a quarter.
func (s *Store) trimTombstones(ctx context.Context, usage bus.Usage) error {
	through, err := s.live.Revision(ctx)
	if err != nil {
		return err
	}
	count, err := s.live.Count(ctx, allTombstones)
	if err != nil {
		return err
	}
	allowed := int(tombstoneFraction * float64(usage.Target) / tombstoneBytes)
	if count <= allowed+allowed/4 {
		return nil
	}
	byQueue, err := s.removableTombstones(ctx, count-allowed, through)
	if err != nil {
		return err
	}
	for queue, tombstones := range byQueue {
		if err := s.live.RemoveOldest(ctx, tombstoneKey(gang.Ref{Queue: queue, ID: "*"}), tombstones); err != nil {
			return err
		}
	}
	return nil
}

// removableTombstones examines the given number of oldest tombstones, and returns by queue those that may be removed.
// A queue's list ends before its first tombstone whose submission may be delivered again.
func (s *Store) removableTombstones(ctx context.Context, count int, through uint64) (map[string][]kv.Entry, error) {
	backlog := submissions.NewBacklog(s.bus)
	removable := map[string][]kv.Entry{}
	listHasEnded := map[string]bool{}
	err := s.live.Walk(ctx, bus.Walk{Filter: allTombstones, Through: through, HeadersOnly: true}, func(e kv.Entry) error {
		if count == 0 {
			return bus.ErrStop
		}
		count--
		ref := refOf(e.Key)
		needed, err := backlog.MayInclude(ctx, ref.Queue, ref.ID)
		if err != nil {
			return err
		}
		if needed {
			listHasEnded[ref.Queue] = true
		}
		if !listHasEnded[ref.Queue] {
			removable[ref.Queue] = append(removable[ref.Queue], e)
		}
		return nil
	})
	return removable, err
}
