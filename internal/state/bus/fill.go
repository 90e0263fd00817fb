package bus

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrFull means that a stream has no room for a message just now.
var ErrFull = errors.New("the stream is full")

// Usage is how much a stream or bucket holds, in bytes.
type Usage struct {
	Bytes, Limit int64
	// Target is the limit, or the lower one that the stream gets once it holds less.
	Target int64
}

// Fill is how much of its limit the stream would hold with more bytes. 1 is all of it.
func (u Usage) Fill(more int64) float64 { return float64(u.Bytes+more) / float64(u.Limit) }

// Above is how many bytes the stream holds beyond a part of its target.
func (u Usage) Above(part float64) int64 { return u.Bytes - int64(part*float64(u.Target)) }

// A reading of a stream's size costs a call. It is good for so long, or until this
// process has written such a part of the stream's limit.
const (
	gaugeLife  = 500 * time.Millisecond
	gaugeDrift = 0.01
)

// noLimit leaves room for sums.
const noLimit = math.MaxInt64 / 4

type gauge struct {
	mu      sync.Mutex
	usage   Usage
	at      time.Time
	written int64
	// target is 0 unless the stream waits for a lower limit.
	target int64
}

func (b *Bus) gauge(stream string) *gauge {
	found, _ := b.gauges.Load(stream)
	g, _ := found.(*gauge)
	return g
}

func (g *gauge) aim(target int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.target = target
}

func (g *gauge) expire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.at = time.Time{}
}

// Wrote tells [Bus.Usage] of a write to an open stream.
func (b *Bus) Wrote(stream string, bytes int) {
	g := b.gauge(stream)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.written += int64(bytes)
}

// Usage is what an open stream has lately held.
func (b *Bus) Usage(ctx context.Context, stream string) (Usage, error) {
	g := b.gauge(stream)
	g.mu.Lock()
	usage := g.usage
	recent := time.Since(g.at) < gaugeLife && float64(g.written) <= gaugeDrift*float64(usage.Limit)
	g.mu.Unlock()
	if recent {
		return usage, nil
	}
	return b.Measure(ctx, stream)
}

// Measure is what an open stream holds now.
func (b *Bus) Measure(ctx context.Context, stream string) (Usage, error) {
	// The lock is not held meanwhile, or callers would wait out an outage one by one.
	s, err := b.js.Stream(ctx, stream)
	if err != nil {
		return Usage{}, err
	}
	info := s.CachedInfo()
	usage := Usage{Bytes: int64(info.State.Bytes), Limit: info.Config.MaxBytes}
	if usage.Limit <= 0 {
		usage.Limit = noLimit
	}
	g := b.gauge(stream)
	g.mu.Lock()
	defer g.mu.Unlock()
	usage.Target = usage.Limit
	if g.target > 0 {
		usage.Target = min(usage.Limit, g.target)
	}
	g.usage, g.at, g.written = usage, time.Now(), 0
	return usage, nil
}

// The server gives this code for any limit of a stream, and for a disk that is full.
const errCodeStoreFailed jetstream.ErrorCode = 10077

// Refused reports whether a write failed for want of room in its stream. A full disk is
// no refusal but an outage, since nothing else could be written in its place.
func Refused(err error) bool {
	return errors.Is(err, ErrFull) || hasCode(err, errCodeStoreFailed) && strings.Contains(err.Error(), "maximum ")
}
