package gangs

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

const (
	// chargeableFraction is the part of the live bucket that gangs are charged against. The rest is
	// for tombstones, and for the moment in which a record and its replacement are both stored.
	chargeableFraction = 0.75
	// refreshFraction is the part of the chargeable room that a process may grant before it reads the bucket again.
	refreshFraction = 0.02
	// grantTTL is how long a gang may take from the grant of its room to the write of its record.
	grantTTL = 10 * time.Second
	// pruneInterval is the least time between two listings of all live gangs.
	pruneInterval = 10 * time.Second
)

// ledger is this process's count of what each queue's live gangs are charged. It is refreshed from the
// bucket only after it has granted refreshFraction of the room, and before a rejection. So each
// replica of assemble may overbook the bucket by that fraction.
type ledger struct {
	mu sync.Mutex
	// stored has the charges of the gangs that have been read from the bucket.
	stored map[gang.Ref]charge
	// granted has the charges of the gangs and pieces that have been granted room, and are about to be written.
	granted map[gang.Ref]charge
	// byQueue and total add up both kinds of charge.
	byQueue map[string]int64
	total   int64

	// recordsRevision and tombstonesRevision are how far the bucket has been scanned for each.
	recordsRevision, tombstonesRevision uint64
	// refreshed is true if the last refresh ran to its end.
	refreshed           bool
	grantedSinceRefresh int64
	prunedAt            time.Time
	// connection identifies the connection to NATS. A server that comes
	// back may have lost writes, so the count starts again for each connection.
	connection uint64
}

type charge struct {
	bytes int64
	at    time.Time
}

// reset empties the ledger. Tombstones up to the given revision are of no interest, since their records are gone.
func (l *ledger) reset(connection, revision uint64) {
	l.stored = map[gang.Ref]charge{}
	l.granted = map[gang.Ref]charge{}
	l.byQueue = map[string]int64{}
	l.total = 0
	l.recordsRevision = 0
	l.tombstonesRevision = revision
	l.connection = connection
}

// set replaces a gang's charge in l.stored or l.granted. A charge of 0 removes it.
func (l *ledger) set(charges map[gang.Ref]charge, ref gang.Ref, bytes int64) {
	change := bytes - charges[ref].bytes
	l.total += change
	l.byQueue[ref.Queue] += change
	charges[ref] = charge{bytes: bytes, at: time.Now()}
	if bytes == 0 {
		delete(charges, ref)
	}
	if l.byQueue[ref.Queue] == 0 {
		delete(l.byQueue, ref.Queue)
	}
}

// setStored records the charge of a gang as it was read from the bucket. That replaces any grant for the gang.
func (l *ledger) setStored(ref gang.Ref, bytes int64) {
	l.set(l.granted, ref, 0)
	l.set(l.stored, ref, bytes)
}

// allows reports whether the request's queue may be charged that many more bytes of the room.
//
// A queue may hold as much as it leaves free. So one queue can take half of the room, a second queue half
// of the rest, and so on, and no queue has to be known beforehand. For the later pieces of its
// accepted gangs, a queue may hold twice as much as it leaves free.
func (l *ledger) allows(request RoomRequest, bytes, room int64) bool {
	held := l.byQueue[request.Queue] + bytes
	free := room - l.total - bytes
	if request.beginsGang() {
		return held <= free
	}
	return held <= 2*free
}

// Reserve charges a request to its queue. If the queue has no room for it, Reserve returns a message for the submitter.
func (s *Store) Reserve(ctx context.Context, request RoomRequest) (rejection string, _ error) {
	usage, err := s.bus.Usage(ctx, s.live.Stream())
	if err != nil {
		return "", err
	}
	room := int64(chargeableFraction * float64(usage.Target))
	charges, needed := request.charges()
	if 2*needed > room {
		return fmt.Sprintf("the file's gangs need %d kB of %s, and a queue may have %d kB; split the file, or have an operator raise storage",
			needed/1000, s.live.Stream(), room/2000), nil
	}

	l := &s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	outdated := !l.refreshed || l.connection != s.bus.Reconnects()
	grantedTooMuch := float64(l.grantedSinceRefresh+needed) > refreshFraction*float64(room)
	if outdated || grantedTooMuch || !l.allows(request, needed, room) {
		if err := s.refreshLedger(ctx); err != nil {
			return "", err
		}
	}
	for ref := range charges {
		l.set(l.granted, ref, 0) // An earlier delivery of the same submission may have been granted room.
	}
	if !l.allows(request, needed, room) && time.Since(l.prunedAt) > pruneInterval {
		if err := s.pruneLedger(ctx); err != nil {
			return "", err
		}
	}
	if !l.allows(request, needed, room) {
		return fmt.Sprintf("queue %s has used its part of Muster's store: its live gangs hold %d kB of %s, and this file needs %d kB more; "+
			"submit it again once some have ended, or have an operator raise storage",
			request.Queue, l.byQueue[request.Queue]/1000, s.live.Stream(), (needed+999)/1000), nil
	}
	for ref, bytes := range charges {
		l.set(l.granted, ref, bytes)
	}
	l.grantedSinceRefresh += needed
	return "", nil
}

// RefreshLedger reads the charges of the live gangs ahead of time, so that the next submission need not wait for that.
func (s *Store) RefreshLedger(ctx context.Context) error {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return s.refreshLedger(ctx)
}

// refreshLedger reads the records and tombstones that have been written since its last call.
// The caller must hold the ledger's lock.
func (s *Store) refreshLedger(ctx context.Context) error {
	l := &s.ledger
	if connection := s.bus.Reconnects(); l.stored == nil || l.connection != connection {
		revision, err := s.live.Revision(ctx)
		if err != nil {
			return err
		}
		l.reset(connection, revision)
	}
	l.refreshed = false
	err := s.scanLive(ctx, &l.recordsRevision, func(record gang.Record) { l.setStored(record.Ref(), chargeOf(&record)) })
	if err != nil {
		return err
	}
	err = s.live.ScanEntries(ctx, allTombstones, &l.tombstonesRevision, func(tombstone kv.Entry) error {
		l.setStored(refOf(tombstone.Key), 0)
		return nil
	})
	if err != nil {
		return err
	}
	for ref, grant := range l.granted {
		if time.Since(grant.at) > grantTTL {
			l.set(l.granted, ref, 0)
		}
	}
	l.refreshed = true
	l.grantedSinceRefresh = 0
	return nil
}

// pruneLedger drops the charges of gangs whose tombstones disappeared before the ledger read them.
// The caller must hold the ledger's lock.
func (s *Store) pruneLedger(ctx context.Context) error {
	live, err := s.LiveGangs(ctx)
	if err != nil {
		return err
	}
	l := &s.ledger
	for ref := range l.stored {
		if !live[ref] {
			l.setStored(ref, 0)
		}
	}
	l.prunedAt = time.Now()
	return nil
}
