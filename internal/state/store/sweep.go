package store

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// SweepEvery is how often a cluster's owners compare it with the records.
const SweepEvery = time.Minute

// Sweep returns a function that visits each live gang that matches, and times its start, whenever it is called.
// Only the first call reads every record, so a long line of gangs that do not match costs nothing.
func (s *Store) Sweep(match func(*gang.Record) bool, visit func(context.Context, *gang.Record) error) func(context.Context) error {
	var revision uint64
	matching := map[gang.Ref]bool{}
	return func(ctx context.Context) error {
		unchanged := maps.Clone(matching)
		take := func(ref gang.Ref, r *gang.Record) error {
			delete(unchanged, ref)
			if r.State == "" || !match(r) {
				delete(matching, ref)
				return nil
			}
			matching[ref] = true
			return errors.Join(visit(ctx, r), s.TimeStart(ctx, r))
		}
		if err := kv.ScanSince(ctx, s.live, gangKey(gang.Ref{Queue: AnyQueue, ID: "*"}), &revision,
			s.withRoles(ctx, func(r gang.Record) error { return take(r.Ref(), &r) })); err != nil {
			return err
		}
		for ref := range unchanged { // a scan does not say which have ended
			r, err := s.Live(ctx, ref)
			if err == nil {
				err = take(ref, &r)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}
