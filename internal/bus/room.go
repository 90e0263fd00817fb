package bus

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrFull means that a stream has no room for a message just now.
var ErrFull = errors.New("the stream is full")

// gaugeLife is how old a reading of a stream's size may be. Each costs a call.
const gaugeLife = 500 * time.Millisecond

type gauge struct {
	mu   sync.Mutex
	fill float64
	read time.Time
}

// Fill is how much of its limit an open stream has lately held, from 0 to 1.
func (b *Bus) Fill(ctx context.Context, stream string) (float64, error) {
	found, _ := b.gauges.Load(stream)
	g, _ := found.(*gauge)
	g.mu.Lock()
	fill, fresh := g.fill, time.Since(g.read) < gaugeLife
	g.mu.Unlock()
	if fresh {
		return fill, nil
	}
	// The lock is not held meanwhile, or callers would wait out an outage one by one.
	s, err := b.js.Stream(ctx, stream)
	if err != nil {
		return 0, err
	}
	if info := s.CachedInfo(); info.Config.MaxBytes > 0 {
		fill = float64(info.State.Bytes) / float64(info.Config.MaxBytes)
	} else {
		fill = 0
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.fill, g.read = fill, time.Now()
	return fill, nil
}

// The server gives this code for any limit of a stream, and for a disk that is full.
const errCodeStoreFailed jetstream.ErrorCode = 10077

// Refused reports whether a write failed for want of room.
func Refused(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == errCodeStoreFailed || errors.Is(err, ErrFull)
}
