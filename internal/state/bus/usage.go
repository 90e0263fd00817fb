package bus

import (
	"context"
	"math"
	"sync"
	"time"
)

// Usage is how much a stream or bucket holds, in bytes.
type Usage struct {
	Bytes, Limit int64
	// Target is normally the limit. If the stream is waiting to get a lower limit once it holds less, it is that lower limit.
	Target int64
}

// Fill returns the fraction of its limit that the stream would hold after storing more bytes.
func (u Usage) Fill(more int64) float64 { return float64(u.Bytes+more) / float64(u.Limit) }

// Above returns how many bytes the stream holds beyond a fraction of its target. It is negative if the stream holds less.
func (u Usage) Above(fraction float64) int64 { return u.Bytes - int64(fraction*float64(u.Target)) }

// Measuring a stream costs a request. So a measurement is reused until it is usageMaxAge old,
// or until this process has written the fraction usageMaxDrift of the stream's limit.
const (
	usageMaxAge   = 500 * time.Millisecond
	usageMaxDrift = 0.01
)

// noLimit is the limit of an unlimited stream. It is small enough that sums with it do not overflow.
const noLimit = math.MaxInt64 / 4

// usageCache has the last measurement of one stream.
type usageCache struct {
	mu           sync.Mutex
	usage        Usage
	measuredAt   time.Time
	writtenSince int64
	// pendingLimit is the lower limit that the stream is waiting to get, or 0.
	pendingLimit int64
}

func (b *Bus) usageCache(stream string) *usageCache {
	found, _ := b.usages.Load(stream)
	cache, _ := found.(*usageCache)
	return cache
}

func (c *usageCache) get() (_ Usage, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	drifted := float64(c.writtenSince) > usageMaxDrift*float64(c.usage.Limit)
	return c.usage, time.Since(c.measuredAt) < usageMaxAge && !drifted
}

func (c *usageCache) set(bytes, limit int64) Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usage = Usage{Bytes: bytes, Limit: limit, Target: limit}
	if c.pendingLimit > 0 {
		c.usage.Target = min(limit, c.pendingLimit)
	}
	c.measuredAt = time.Now()
	c.writtenSince = 0
	return c.usage
}

func (c *usageCache) setPendingLimit(limit int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pendingLimit = limit
}

func (c *usageCache) invalidate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.measuredAt = time.Time{}
}

// CountWrite records that this process has written to an open stream, so that [Bus.Usage] knows when to measure again.
func (b *Bus) CountWrite(stream string, bytes int) {
	cache := b.usageCache(stream)
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.writtenSince += int64(bytes)
}

// Usage returns a recent measurement of an open stream.
func (b *Bus) Usage(ctx context.Context, stream string) (Usage, error) {
	if usage, fresh := b.usageCache(stream).get(); fresh {
		return usage, nil
	}
	return b.Measure(ctx, stream)
}

// Measure asks the server how much an open stream holds.
func (b *Bus) Measure(ctx context.Context, stream string) (Usage, error) {
	// The cache is not locked during the request. Otherwise callers would wait out an outage one after another.
	current, err := b.js.Stream(ctx, stream)
	if err != nil {
		return Usage{}, err
	}
	info := current.CachedInfo()
	limit := info.Config.MaxBytes
	if limit <= 0 {
		limit = noLimit
	}
	return b.usageCache(stream).set(int64(info.State.Bytes), limit), nil
}
