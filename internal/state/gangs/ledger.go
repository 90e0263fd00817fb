package gangs

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// A gang that waits is far smaller than it will be once placed. So it is charged, from its
// acceptance, for the most that it comes to in a bucket that is full enough to compress it.
// The intake bucket is as large, so the same charge bounds the gang's decisions and tickets there.
const (
	recordBytes = 1536
	memberBytes = 64
	// podBytes is added for a member whose Pod has a name and a UID of its own.
	podBytes = 64
	// laterPieceBytes is for a decision and the ticket on its CloudEvent.
	laterPieceBytes = 800
	// reservable is the part of the live bucket that gangs are charged against. The rest is
	// for tombstones, and for the moment in which a record and its replacement are both stored.
	reservable = 0.75
)

func definitionBytes(spec model.Spec, roles []model.Role) int64 {
	specText, _ := json.Marshal(spec) // both are stored as JSON
	rolesText, _ := json.Marshal(roles)
	return int64(len(specText) + len(rolesText))
}

func chargeOf(r *gang.Record) int64 {
	first := AppliedPiece{Spec: r.Spec, Roles: r.Roles, Begins: true}
	if r.Adopted() {
		first.Pods = len(r.Members) + len(r.Adoption.Pending)
	}
	return first.charge() + int64(len(r.Arrivals)-1)*laterPieceBytes
}

func (p AppliedPiece) charge() int64 {
	bytes := definitionBytes(p.Spec, p.Roles)
	if !p.Begins {
		return bytes + laterPieceBytes
	}
	bytes += int64(recordBytes + memberBytes*max(p.Spec.Size, p.Pods) + podBytes*p.Pods)
	if p.Spec.MultiPiece {
		bytes += int64(TicketBytes * p.Spec.Size) // each member may have a clientId
	}
	return bytes
}

// ledger is this process's count of what each queue's live gangs are charged. It reads the
// bucket only after it has reserved a part of it, or before a refusal. So each replica of
// assemble may overbook by that part.
type ledger struct {
	mu sync.Mutex
	// stored has the gangs that were read from the bucket, and promised those that are about to be written.
	stored, promised map[gang.Ref]charge
	byQueue          map[string]int64
	total            int64

	// records and tombstones are the revisions up to which it has read them.
	records, tombstones uint64
	// current says that the last read came to its end.
	current           bool
	reservedSinceRead int64
	prunedAt          time.Time
	// A server that comes back may have lost writes, so a new connection begins the count again.
	connection uint64
}

type charge struct {
	bytes int64
	at    time.Time
}

const (
	readEvery = 0.02
	// promiseLife is how long a gang may take from its reservation to its record.
	promiseLife = 10 * time.Second
	pruneEvery  = 10 * time.Second
)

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

func (l *ledger) record(ref gang.Ref, bytes int64) {
	l.set(l.promised, ref, 0)
	l.set(l.stored, ref, bytes)
}

// Reserve charges an application to its queue, or returns a reason for the submitter.
//
// It lets a queue hold as much as it leaves free. So one queue can take half of the room,
// a second half of the rest, and so on, and no queue has to be known beforehand. The later
// pieces of its gangs may take it to twice what it leaves.
func (s *Store) Reserve(ctx context.Context, a Application) (refusal string, _ error) {
	usage, err := s.bus.Usage(ctx, s.live.Stream())
	if err != nil {
		return "", err
	}
	room := int64(reservable * float64(usage.Target))
	charges, need := map[gang.Ref]int64{}, int64(0)
	for _, piece := range a.Pieces {
		bytes := piece.charge()
		charges[gang.Ref{Queue: a.Queue, ID: piece.Gang}] += bytes
		need += bytes
	}
	if 2*need > room {
		return fmt.Sprintf("the file's gangs need %d kB of %s, and a queue may have %d kB; split the file, or have an operator raise storage",
			need/1000, s.live.Stream(), room/2000), nil
	}
	ratio := int64(2)
	if a.begins() {
		ratio = 1
	}

	l := &s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	fits := func() bool { return l.byQueue[a.Queue]+need <= ratio*(room-l.total-need) }
	if !l.current || l.connection != s.bus.Reconnects() || float64(l.reservedSinceRead+need) > readEvery*float64(room) || !fits() {
		if err := s.readLedger(ctx); err != nil {
			return "", err
		}
	}
	for ref := range charges {
		l.set(l.promised, ref, 0) // that of an earlier delivery
	}
	if !fits() && time.Since(l.prunedAt) > pruneEvery {
		if err := s.pruneLedger(ctx); err != nil {
			return "", err
		}
	}
	if !fits() {
		return fmt.Sprintf("queue %s has used its part of Muster's store: its live gangs hold %d kB of %s, and this file needs %d kB more; "+
			"submit it again once some have ended, or have an operator raise storage", a.Queue, l.byQueue[a.Queue]/1000, s.live.Stream(), (need+999)/1000), nil
	}
	for ref, bytes := range charges {
		l.set(l.promised, ref, bytes)
	}
	l.reservedSinceRead += need
	return "", nil
}

// readLedger takes in what has been written since it was last called. The caller holds the lock.
func (s *Store) readLedger(ctx context.Context) error {
	l := &s.ledger
	if connection := s.bus.Reconnects(); l.stored == nil || l.connection != connection {
		revision, err := s.live.Revision(ctx)
		if err != nil {
			return err
		}
		l.stored, l.promised, l.byQueue, l.total = map[gang.Ref]charge{}, map[gang.Ref]charge{}, map[string]int64{}, 0
		l.records, l.tombstones, l.connection = 0, revision, connection
	}
	l.current = false
	all := gang.Ref{Queue: AnyQueue, ID: "*"}
	if err := s.scanLive(ctx, &l.records, func(r gang.Record) {
		if r.State.Final() {
			l.record(r.Ref(), 0)
		} else {
			l.record(r.Ref(), chargeOf(&r))
		}
	}); err != nil {
		return err
	}
	if err := kv.ScanSince(ctx, s.live, tombstoneKey(all), &l.tombstones, func(key string, _ struct{}) error {
		l.record(refOf(key), 0)
		return nil
	}); err != nil {
		return err
	}
	for ref, promise := range l.promised {
		if time.Since(promise.at) > promiseLife {
			l.set(l.promised, ref, 0)
		}
	}
	l.current, l.reservedSinceRead = true, 0
	return nil
}

// CountRoom reads every live gang's charge, which the first submission would otherwise wait for.
func (s *Store) CountRoom(ctx context.Context) error {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return s.readLedger(ctx)
}

// pruneLedger drops the gangs whose tombstones went before they were read. The caller holds the lock.
func (s *Store) pruneLedger(ctx context.Context) error {
	live, err := s.LiveGangs(ctx)
	if err != nil {
		return err
	}
	l := &s.ledger
	for ref := range l.stored {
		if !live[ref] {
			l.record(ref, 0)
		}
	}
	l.prunedAt = time.Now()
	return nil
}
