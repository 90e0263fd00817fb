package bus

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Trimmer keeps room in a stream or bucket, by removing what matters least once it is too full.
type Trimmer struct {
	Bus    *Bus
	Stream string
	// Trimming starts when the stream holds High of its limit, and aims at Low.
	High, Low float64
	// Trim removes about that many bytes, or as many as it may.
	Trim func(ctx context.Context, u Usage, excess int64) error

	mu sync.Mutex
	// After a trim that did not help, none is tried until restEnds, or until the stream has
	// grown beyond restBytes. What it grew by may be history, which must not cause a refusal.
	restEnds  time.Time
	restBytes int64
}

const (
	maxRest = 10 * time.Second
	// fitMargin is how far below its mark a waiting writer trims. [Trimmer.Keep] does the rest.
	fitMargin = 0.03
	trimPoll  = 10 * time.Millisecond
)

// MakeRoom trims the stream if it is too full, and returns what it holds then.
func (t *Trimmer) MakeRoom(ctx context.Context) (Usage, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.trimTo(ctx, t.Low)
}

// trimTo needs the lock.
func (t *Trimmer) trimTo(ctx context.Context, low float64) (Usage, error) {
	usage, err := t.Bus.Measure(ctx, t.Stream)
	if err != nil || !t.due(usage) || time.Now().Before(t.restEnds) && usage.Bytes <= t.restBytes {
		return usage, err
	}
	began := time.Now()
	if err := t.Trim(ctx, usage, usage.Above(low)); err != nil {
		return usage, err
	}
	after, err := t.Bus.Measure(ctx, t.Stream)
	if after.Bytes >= usage.Bytes {
		t.restEnds, t.restBytes = time.Now().Add(min(5*time.Since(began), maxRest)), usage.Bytes+usage.Limit/100
	}
	return after, err
}

func (t *Trimmer) due(u Usage) bool {
	return u.Above(t.High) >= 0 || u.Target < u.Limit && u.Above(shrinkAt) > 0
}

// Fits reports whether the stream is less full than the mark, once any room is made that can be.
// A large trim takes long, so it waits for no more of one than it needs.
func (t *Trimmer) Fits(ctx context.Context, mark float64) (bool, error) {
	for {
		usage, err := t.Bus.Usage(ctx, t.Stream)
		if err != nil || usage.Fill(0) < mark {
			return err == nil, err
		}
		if t.mu.TryLock() {
			usage, err = t.trimTo(ctx, max(t.Low, mark-fitMargin))
			t.mu.Unlock()
			return usage.Fill(0) < mark, err
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(trimPoll):
		}
	}
}

// Keep makes room until ctx ends or it meets an error. It looks more often while the stream is filling.
func (t *Trimmer) Keep(ctx context.Context) error {
	for last := (Usage{}); ; {
		usage, err := t.MakeRoom(ctx)
		if err != nil {
			return err
		}
		pause := 2 * time.Second
		if usage != last && usage.Above(t.Low/4) > 0 {
			pause /= 8
		}
		last = usage
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// FairExcess says how many of the excess bytes each queue gives up. Those that hold the most
// are cut to one level, and the others lose nothing: with 10, 60 and 90 held and an
// excess of 50, the level is 50, and they give up 0, 10 and 40.
func FairExcess(held map[string]int64, excess int64) map[string]int64 {
	sizes := slices.Sorted(maps.Values(held))
	slices.Reverse(sizes)
	var sum, level int64
	for i, size := range sizes {
		sum += size
		level = max(sum-excess, 0) / int64(i+1)
		if i+1 == len(sizes) || level >= sizes[i+1] {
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
