package gangs

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// A gang's transitions come in bursts, so a record is kept for one or two of these.
const recentFor = 2 * time.Second

// recent has the records that this process has just read or written. One may be out of
// date, so it serves only where that is found out or does no harm.
type recent struct {
	mu       sync.Mutex
	now, old map[gang.Ref]*entry
	since    time.Time
	// A server that comes back may have lost writes, and use their revisions again, so a new connection wipes them.
	connection uint64
	wiped      time.Time
}

func (s *Store) withRecent(do func(*recent)) {
	r, connection := &s.recent, s.bus.Reconnects()
	r.mu.Lock()
	defer r.mu.Unlock()
	if age := time.Since(r.since); connection != r.connection {
		r.connection = connection
		r.wipe()
	} else if age > 2*recentFor {
		r.old, r.now, r.since = nil, map[gang.Ref]*entry{}, time.Now()
	} else if age > recentFor {
		r.old, r.now, r.since = r.now, map[gang.Ref]*entry{}, time.Now()
	}
	do(r)
}

func (r *recent) wipe() {
	r.wiped = time.Now()
	r.old, r.now, r.since = nil, map[gang.Ref]*entry{}, r.wiped
}

func (r *recent) get(ref gang.Ref) *entry { return cmp.Or(r.now[ref], r.old[ref]) }

// recall returns nil if the record is not kept.
func (s *Store) recall(ref gang.Ref) (e *entry) {
	s.withRecent(func(r *recent) { e = r.get(ref) })
	if e == nil || e.State == "" {
		return nil
	}
	return e
}

// remember takes the outcome of a read or a write that began at a time. It never goes back. One
// that was slow may be older than a record that has been forgotten since, so only its version
// is kept, which keeps out any that is older still.
func (s *Store) remember(ref gang.Ref, e entry, began time.Time) {
	s.withRecent(func(r *recent) {
		if began.Before(r.wiped) || time.Since(began) > recentFor/2 {
			e = entry{version: e.version}
		}
		if known := r.get(ref); known == nil || e.version.After(known.version) {
			r.now[ref] = &e
		}
	})
}

// forget takes the news that a gang is not live.
func (s *Store) forget(ref gang.Ref) {
	s.withRecent(func(r *recent) {
		if known := r.get(ref); known != nil {
			r.now[ref] = &entry{version: known.version}
		}
	})
}

// LiveAtLeast is [Store.Live] for one who follows a gang's events. The record has at least the event
// with that number, and is no older than any that the store has given this process, but may lack later writes.
func (s *Store) LiveAtLeast(ctx context.Context, ref gang.Ref, event int) (gang.Record, error) {
	if e := s.recall(ref); e != nil && e.LastEvent >= event {
		return e.Record, nil
	}
	return s.Live(ctx, ref)
}
