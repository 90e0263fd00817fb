package kv

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// maxWriteTime is how long a writer may take from the first of a value's parts to the value that names them.
	maxWriteTime = time.Minute
	// OrphanAge is how old a part that no value names must be before it may be collected.
	// It exceeds maxWriteTime by far more than the clocks of two machines differ.
	OrphanAge = time.Hour

	// A writer that must write its parts again tries at this interval, for this long.
	rewriteInterval = 250 * time.Millisecond
	rewriteTimeout  = time.Minute
)

var errStalled = errors.New("the write was abandoned because it took too long")

// WriteParts writes the parts of a value, such as its chunks, and then the value that names them.
// It never leaves a value whose parts have been collected, however long the caller's process is paused.
//
// A collector cannot tell the parts of a stalled writer from those of a dead writer, and NATS cannot make one
// write depend on two keys. So the two sides keep these rules:
//
//   - A collector removes only parts that are older than [OrphanAge], and only up to the revision that it saw.
//   - A writer that has taken longer than maxWriteTime does not write the value, and returns an error.
//   - A writer that stalls between that check and the write of the value finds out afterwards, and calls
//     writeParts again. The new copies have later revisions, so even a collector that is under way leaves them.
//
// Only a process that stalls for an hour at exactly that point, and then dies before it has written the parts again, breaks this.
func (b *Bucket) WriteParts(ctx context.Context, writeParts, writeValue func(context.Context) error) error {
	began := b.Now()
	if err := writeParts(ctx); err != nil {
		return err
	}
	if b.hasStalledSince(began) {
		return errStalled
	}
	valueErr := writeValue(ctx)
	if NotWritten(valueErr) || !b.hasStalledSince(began) {
		return valueErr
	}
	if err := rewriteParts(ctx, writeParts); err != nil {
		// The error is not wrapped, because a refusal of the parts must not pass for a refusal of the value.
		return fmt.Errorf("write a value's parts again after a stall: %s", err.Error())
	}
	return valueErr
}

// hasStalledSince reads the wall clock too, because the monotonic clock stops while a machine is suspended.
func (b *Bucket) hasStalledSince(began time.Time) bool {
	now := b.Now()
	return max(now.Sub(began), now.Round(0).Sub(began.Round(0))) > maxWriteTime
}

// rewriteParts goes on after ctx has ended, which is likely after a stall.
func rewriteParts(ctx context.Context, writeParts func(context.Context) error) error {
	giveUp := time.Now().Add(rewriteTimeout)
	for {
		err := writeParts(context.WithoutCancel(ctx))
		if err == nil || time.Now().After(giveUp) {
			return err
		}
		time.Sleep(rewriteInterval)
	}
}
