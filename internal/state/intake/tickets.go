package intake

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Ticket is a submission's hold on something that must be unique in its queue:
// a CloudEvent's id, a clientId or a gang's name.
type Ticket struct {
	Key TicketKey `json:"-"`
	// Submission took the ticket. A name is released once its piece has joined;
	// the other tickets stay until they expire.
	Submission string `json:"submission,omitempty"`
	// Gang is the gang that a clientId went to, or that a name's pieces join.
	Gang string `json:"gang,omitempty"`
	// Newest is the newest gang with a name, whether or not it can be joined.
	Newest        string `json:"newest,omitempty"`
	NewestArrival uint64 `json:"newestArrival,omitempty"`

	version kv.Version
}

// Is reports whether two readings are of the same write.
func (c Ticket) Is(other Ticket) bool { return c.Key == other.Key && c.version == other.version }

// TicketKey names a ticket. Users' text is hashed, so it never shapes a subject.
type TicketKey string

// EventKey names the ticket on a CloudEvent's source and id.
func EventKey(queue, source, id string) TicketKey { return ticketKey("event", queue, source, id) }

// ClientKey names the ticket on a clientId.
func ClientKey(queue, clientID string) TicketKey { return ticketKey("client", queue, clientID) }

// NameKey names the ticket on a gang's name.
func NameKey(queue, name string) TicketKey { return ticketKey("name", queue, name) }

func ticketKey(kind, queue string, text ...string) TicketKey {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", text))
	return TicketKey(fmt.Sprintf("%s.%s.%x", kind, queue, sum[:16]))
}

// ttl is 0 for a name, which must last as long as its gang does.
func (k TicketKey) ttl() time.Duration {
	if strings.HasPrefix(string(k), "name.") {
		return 0
	}
	return kv.Retention
}

// Ticket reads a ticket. One that nobody has taken has only its key.
func (s *Store) Ticket(ctx context.Context, key TicketKey) (Ticket, error) {
	c, version, err := kv.Find[Ticket](ctx, s.bucket, string(key))
	c.Key, c.version = key, version
	return c, err
}

// Take writes a ticket, or returns ErrConflict if it has changed since it was read.
func (s *Store) Take(ctx context.Context, c Ticket) error {
	_, err := s.bucket.Put(ctx, string(c.Key), c, c.version, c.Key.ttl())
	return err
}

// SettleName records that the submission's piece has joined its gang, and
// releases the name if the submission holds it.
func (s *Store) SettleName(ctx context.Context, submission string, join gang.AddPiece) error {
	_, err := kv.Update(ctx, s.bucket, string(NameKey(join.Spec.Queue, join.Spec.Name)), 0, func(c *Ticket) bool {
		before := *c
		if c.Submission == submission && join.Spec.MultiPiece {
			c.Submission, c.Gang = "", join.ID
		}
		if join.Arrival >= c.NewestArrival {
			c.Newest, c.NewestArrival = join.ID, join.Arrival
		}
		return *c != before
	})
	return err
}

// ForgetNames drops the names whose gangs have all expired.
func (s *Store) ForgetNames(ctx context.Context) error {
	return kv.Scan(ctx, s.bucket, "name.*.*", func(key string, _ Ticket) error {
		c, err := s.Ticket(ctx, TicketKey(key))
		if err != nil || c.Submission != "" || c.Newest == "" {
			return err
		}
		for _, id := range []string{c.Newest, c.Gang} {
			if id == "" {
				continue
			}
			if _, err := s.gangs.Get(ctx, gang.Ref{Queue: strings.Split(key, ".")[1], ID: id}); !errors.Is(err, kv.ErrNotFound) {
				return err
			}
		}
		if err := s.bucket.Delete(ctx, key, c.version); !errors.Is(err, kv.ErrConflict) {
			return err
		}
		return nil
	})
}
