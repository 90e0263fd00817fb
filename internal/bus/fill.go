package bus

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrFull means that a stream has no room for a message just now.
var ErrFull = errors.New("the stream is full")

// A reading of a stream's size costs a call. It is good for so long, or until this
// process has written such a part of the stream's limit.
const (
	gaugeLife  = 500 * time.Millisecond
	gaugeDrift = 0.01
)

type gauge struct {
	mu sync.Mutex
	reading
}

type reading struct {
	at                    time.Time
	bytes, limit, written float64
}

func (b *Bus) gauge(stream string) *gauge {
	found, _ := b.gauges.Load(stream)
	g, _ := found.(*gauge)
	return g
}

// Wrote tells [Bus.Fill] of a write to an open stream.
func (b *Bus) Wrote(stream string, bytes int) {
	g := b.gauge(stream)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.written += float64(bytes)
}

// Fill is how much of its limit an open stream has lately held, or would with more bytes. 1 is all of it.
func (b *Bus) Fill(ctx context.Context, stream string, more int) (float64, error) {
	g := b.gauge(stream)
	g.mu.Lock()
	r := g.reading
	g.mu.Unlock()
	if time.Since(r.at) >= gaugeLife || r.written > gaugeDrift*r.limit {
		// The lock is not held meanwhile, or callers would wait out an outage one by one.
		s, err := b.js.Stream(ctx, stream)
		if err != nil {
			return 0, err
		}
		info := s.CachedInfo()
		if r = (reading{at: time.Now(), bytes: float64(info.State.Bytes), limit: float64(info.Config.MaxBytes)}); r.limit <= 0 {
			r.limit = math.Inf(1)
		}
		g.mu.Lock()
		g.reading = r
		g.mu.Unlock()
	}
	return (r.bytes + float64(more)) / r.limit, nil
}

// The server gives this code for any limit of a stream, and for a disk that is full.
const errCodeStoreFailed jetstream.ErrorCode = 10077

// Refused reports whether a write failed for want of room.
func Refused(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == errCodeStoreFailed || errors.Is(err, ErrFull)
}
