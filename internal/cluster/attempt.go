package cluster

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
)

// Attempt is one attempt of one gang.
type Attempt struct {
	gang.Ref
	Number int
}

// AttemptOf returns the record's present attempt.
func AttemptOf(r *gang.Record) Attempt { return Attempt{Ref: r.Ref(), Number: r.Attempt} }

// String is safe as a file's name and as part of a key.
func (a Attempt) String() string { return fmt.Sprintf("%s.%s.%d", a.Queue, a.ID, a.Number) }

// ParseAttempt reverses String. It checks every part, since the text may come from anybody's Pod annotation.
func ParseAttempt(text string) (Attempt, bool) {
	parts := strings.Split(text, ".")
	if len(parts) != 3 {
		return Attempt{}, false
	}
	queue, id := parts[0], parts[1]
	number, err := strconv.Atoi(parts[2])
	canonicalID, _, isID := ids.Parse(id)
	if err != nil || !isID || canonicalID != id || !events.ValidName(queue) {
		return Attempt{}, false
	}
	return Attempt{Ref: gang.Ref{Queue: queue, ID: id}, Number: number}, true
}
