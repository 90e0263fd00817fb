package intake

import (
	"context"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Ticket gives one submission something that must be unique in its queue: a CloudEvent's id, a clientId or a gang's name.
type Ticket struct {
	Key TicketKey `json:"-"`
	// Submission is the submission that has taken the ticket. A name's ticket is released
	// once the submission's piece has joined its gang. The other tickets stay taken until they expire.
	Submission string `json:"submission,omitempty"`
	// Gang is the gang that a clientId's member belongs to, or the gang that pieces with the name join.
	Gang string `json:"gang,omitempty"`
	// Newest is the newest gang with the name, whether or not pieces can join it. NewestArrival is its place in line.
	Newest        string `json:"newest,omitempty"`
	NewestArrival uint64 `json:"newestArrival,omitempty"`

	version kv.Version
}

// SameVersion reports whether two tickets were read from the same write.
func (t Ticket) SameVersion(other Ticket) bool {
	return t.Key == other.Key && t.version == other.version
}

// TicketKey identifies a ticket. It has the form "<kind>.<queue>.<hash>".
type TicketKey string

// EventKey returns the key of the ticket on a CloudEvent's source and id.
func EventKey(queue, source, id string) TicketKey {
	return ticketKey(eventTicketKind, queue, source, id)
}

// ClientKey returns the key of the ticket on a clientId.
func ClientKey(queue, clientID string) TicketKey { return ticketKey(clientTicketKind, queue, clientID) }

// NameKey returns the key of the ticket on a gang's name.
func NameKey(queue, name string) TicketKey { return ticketKey(nameTicketKind, queue, name) }

func ticketKey(kind, queue string, text ...string) TicketKey {
	return TicketKey(kind + "." + queue + "." + hashToken(text...))
}

func (k TicketKey) queue() string {
	_, rest, _ := strings.Cut(string(k), ".")
	queue, _, _ := strings.Cut(rest, ".")
	return queue
}

// ttl is 0 for a name's ticket, which must last as long as its gang does.
func (k TicketKey) ttl() time.Duration {
	if strings.HasPrefix(string(k), nameTicketKind+".") {
		return 0
	}
	return kv.Retention
}

// Ticket reads a ticket. If the ticket has never been taken, only its Key is set.
func (s *Store) Ticket(ctx context.Context, key TicketKey) (Ticket, error) {
	ticket, version, err := kv.Find[Ticket](ctx, s.bucket, string(key))
	ticket.Key = key
	ticket.version = version
	return ticket, err
}

// PutTicket writes a ticket, or returns [kv.ErrConflict] if it has changed since it was read.
func (s *Store) PutTicket(ctx context.Context, ticket Ticket) error {
	_, err := s.bucket.Put(ctx, string(ticket.Key), ticket, ticket.version, ticket.Key.ttl())
	return err
}

// SettleName records in the name's ticket that the submission's piece has
// joined its gang, and releases the ticket if the submission has taken it.
func (s *Store) SettleName(ctx context.Context, submission string, piece gang.AddPiece) error {
	key := NameKey(piece.Spec.Queue, piece.Spec.Name)
	_, err := kv.Update(ctx, s.bucket, string(key), key.ttl(), func(ticket *Ticket) bool {
		before := *ticket
		if ticket.Submission == submission && piece.Spec.MultiPiece {
			ticket.Submission = ""
			ticket.Gang = piece.ID
		}
		if piece.Arrival >= ticket.NewestArrival {
			ticket.Newest = piece.ID
			ticket.NewestArrival = piece.Arrival
		}
		return *ticket != before
	})
	return err
}

// DeleteExpiredNames deletes the tickets of the names whose gangs have all expired.
func (s *Store) DeleteExpiredNames(ctx context.Context) error {
	return kv.Scan(ctx, s.bucket, nameTicketKind+".*.*", func(key string, _ Ticket) error {
		ticket, err := s.Ticket(ctx, TicketKey(key)) // A scan does not give the version.
		if err != nil {
			return err
		}
		inUse, err := s.isNameInUse(ctx, ticket)
		if err != nil || inUse {
			return err
		}
		return kv.IgnoreConflict(s.bucket.Delete(ctx, key, ticket.version))
	})
}

// isNameInUse reports whether a name's ticket is taken, has yet to get a gang, or names a gang that still has a record.
func (s *Store) isNameInUse(ctx context.Context, ticket Ticket) (bool, error) {
	if ticket.Submission != "" || ticket.Newest == "" {
		return true, nil
	}
	for _, id := range []string{ticket.Newest, ticket.Gang} {
		if id == "" {
			continue
		}
		record, err := s.gangs.Find(ctx, gang.Ref{Queue: ticket.Key.queue(), ID: id})
		if err != nil {
			return false, err
		}
		if record.Exists() {
			return true, nil
		}
	}
	return false, nil
}
