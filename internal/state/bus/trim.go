package bus

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Trimmer keeps room in a stream or bucket by removing its least important data when it is too full.
type Trimmer struct {
	Bus    *Bus
	Stream string
	// Trimming starts when the stream holds the fraction High of its limit, and aims for the fraction Low.
	High, Low float64
	// Trim removes about excess bytes, or as many as may be removed.
	Trim func(ctx context.Context, u Usage, excess int64) error

	// mu is held during a trim, and guards the fields below.
	mu sync.Mutex
	// After a trim that freed nothing, the next one waits until backoffUntil, or until the stream holds more
	// than backoffBytes. Growth ends the backoff because the new data may be history, which must never cause a rejection.
	backoffUntil time.Time
	backoffBytes int64
}

const (
	// The backoff after a useless trim is trimBackoffFactor times as long as that trim took, up to maxTrimBackoff.
	trimBackoffFactor = 5
	maxTrimBackoff    = 10 * time.Second
	// fitMargin is how far below the fill that it needs a waiting writer trims. [Trimmer.Run] does the rest.
	fitMargin = 0.03
	// fitPollInterval is how often a waiting writer checks whether another caller's trim has freed enough.
	fitPollInterval = 10 * time.Millisecond
	// [Trimmer.Run] measures its stream at these intervals.
	idleTrimInterval    = 2 * time.Second
	fillingTrimInterval = 250 * time.Millisecond
)

// MakeRoom trims the stream if it is too full, and returns its usage afterwards.
func (t *Trimmer) MakeRoom(ctx context.Context) (Usage, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.trimTo(ctx, t.Low)
}

// trimTo is MakeRoom with a given fill to aim for. The caller must hold the lock.
func (t *Trimmer) trimTo(ctx context.Context, fill float64) (Usage, error) {
	before, err := t.Bus.Measure(ctx, t.Stream)
	if err != nil {
		return before, err
	}
	backingOff := time.Now().Before(t.backoffUntil) && before.Bytes <= t.backoffBytes
	if backingOff || !t.isTooFull(before) {
		return before, nil
	}

	began := time.Now()
	if err := t.Trim(ctx, before, before.Above(fill)); err != nil {
		return before, err
	}
	after, err := t.Bus.Measure(ctx, t.Stream)
	if after.Bytes >= before.Bytes {
		t.backoffUntil = time.Now().Add(min(trimBackoffFactor*time.Since(began), maxTrimBackoff))
		t.backoffBytes = before.Bytes + before.Limit/100
	}
	return after, err
}

func (t *Trimmer) isTooFull(u Usage) bool {
	tooFullToShrink := u.Target < u.Limit && u.Above(maxFillToShrink) > 0
	return u.Above(t.High) >= 0 || tooFullToShrink
}

// Fits reports whether the stream holds less than the fraction maxFill of its limit, after trimming it if necessary.
// A large trim takes long, so Fits returns as soon as there is enough room.
func (t *Trimmer) Fits(ctx context.Context, maxFill float64) (bool, error) {
	for {
		usage, err := t.Bus.Usage(ctx, t.Stream)
		if err != nil {
			return false, err
		}
		if usage.Fill(0) < maxFill {
			return true, nil
		}
		locked := t.mu.TryLock()
		if locked {
			usage, err = t.trimTo(ctx, max(t.Low, maxFill-fitMargin))
			t.mu.Unlock()
			return usage.Fill(0) < maxFill, err
		}
		if err := Sleep(ctx, fitPollInterval); err != nil {
			return false, err
		}
	}
}

// Run calls [Trimmer.MakeRoom] until ctx ends or a call fails. It calls more often while the stream is filling.
func (t *Trimmer) Run(ctx context.Context) error {
	var previous Usage
	for {
		usage, err := t.MakeRoom(ctx)
		if err != nil {
			return err
		}
		interval := idleTrimInterval
		if usage != previous && usage.Above(t.Low/4) > 0 {
			interval = fillingTrimInterval
		}
		previous = usage
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
	}
}

// FairExcess returns how many of the excess bytes each queue must give up. The queues that hold the most
// are cut to one level, and the others lose nothing. For example, with 10, 60 and 90 bytes held and an
// excess of 50, the level is 50, and the queues give up 0, 10 and 40.
func FairExcess(held map[string]int64, excess int64) map[string]int64 {
	largestFirst := slices.Sorted(maps.Values(held))
	slices.Reverse(largestFirst)
	var sum, level int64
	for i, size := range largestFirst {
		sum += size
		level = max(sum-excess, 0) / int64(i+1)
		if i+1 == len(largestFirst) || level >= largestFirst[i+1] {
			break
		}
	}
	cuts := map[string]int64{}
	for queue, size := range held {
		if size > level {
			cuts[queue] = size - level
		}
	}
	return cuts
}
