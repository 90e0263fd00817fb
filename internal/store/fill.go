package store

import (
	"context"
	"fmt"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/bus"
	"github.com/muster-scheduler/muster/internal/gang"
)

// Mark is how full the store may be for some kind of write. A bucket that is wholly
// full cannot even record that a gang has ended, so the last part is kept for that.
type Mark float64

// The marks.
const (
	ForGangs Mark = 0.75
	// ForMembers is for the rest of a gang that was accepted.
	ForMembers Mark = 0.85
	forReasons Mark = 0.9
)

// memberBytes is about the most that a placed member adds to its record, with its event.
const memberBytes = 400

// Crowded names a stream or bucket that is too full to take the roles, or is empty if none is.
func (s *Store) Crowded(ctx context.Context, mark Mark, roles []gang.Role) (string, error) {
	size := templateBytes(roles) + memberBytes*gang.Count(roles)
	for _, stream := range []string{s.live.Stream(), s.finished.Stream(), s.intake.Stream(), bus.Work} {
		if fill, err := s.bus.Fill(ctx, stream, size); err != nil || fill >= float64(mark) {
			return stream, err
		}
		size = 0 // only the first keeps templates
	}
	return "", nil
}

// Refuse makes a verdict the rejection for want of room in a stream or bucket.
func Refuse(v *events.Verdict, stream string) {
	v.Reason, v.Errors = events.ReasonStoreFull, []events.Fault{{Message: fmt.Sprintf(
		"Muster's store is too full for this file; submit it again later, or have an operator raise the limit of the stream %s", stream)}}
}

// spares reports whether an input is left out for want of room. Reasons for waiting
// can nearly double a long line's records, and the pool's owner gives them anyway when asked.
// An adopted gang's is what its Pods show, and its owner would give it again and again.
func (s *Store) spares(ctx context.Context, r *gang.Record, in gang.Input) (bool, error) {
	if _, reason := in.(gang.Wait); !reason || r.Adopted() {
		return false, nil
	}
	fill, err := s.bus.Fill(ctx, s.live.Stream(), 0)
	return fill >= float64(forReasons), err
}
