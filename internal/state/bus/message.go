package bus

import (
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// Message is a stored message, as a handler sees it.
type Message struct {
	Subject string
	Header  map[string][]string
	Body    []byte
	// Seq and Stored are the same on every delivery.
	Seq    uint64
	Stored time.Time
	// Again says that it has been delivered before, and so may come out of order.
	Again bool
}

// Token is the subject's ith token, from 0. A negative i counts from the end.
func (m Message) Token(i int) string {
	tokens := strings.Split(m.Subject, ".")
	return tokens[(i+len(tokens))%len(tokens)]
}

// GangEvents are the subjects of every gang's events of the given kinds.
func GangEvents(kinds ...events.Kind) []string {
	subjects := make([]string, len(kinds))
	for i, kind := range kinds {
		subjects[i] = events.Subject("", "", kind)
	}
	return subjects
}

// Permanent marks an error that no retry can mend, so that its message becomes
// a dead letter. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }
