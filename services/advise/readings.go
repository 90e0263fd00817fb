package advise

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	// otherWindows is how many readings are kept besides the installation's.
	otherWindows = 4
	readTimeout  = time.Hour
)

// readings keeps what Prometheus said of a few windows. A reading may take longer
// than a question can wait, so it goes on without its asker, for the next.
type readings struct {
	term             context.Context
	window, interval time.Duration
	read             func(context.Context, time.Duration) (measured, error)
	running          sync.WaitGroup

	mu sync.Mutex
	// Any tenant can ask for any window, so only one of the others is read at a time.
	own    *reading
	others []*reading
}

type reading struct {
	window time.Duration
	done   chan struct{}
	// These are set once done is closed.
	measured
	err   error
	ended time.Time
}

func newReadings(term context.Context, settings config.Advise, read func(context.Context, time.Duration) (measured, error)) *readings {
	return &readings{term: term, window: time.Duration(settings.Window), interval: time.Duration(settings.Interval), read: read}
}

func (rs *readings) start(window time.Duration) *reading {
	r := &reading{window: window, done: make(chan struct{})}
	rs.running.Go(func() {
		ctx, cancel := context.WithTimeout(rs.term, readTimeout)
		defer cancel()
		r.measured, r.err = rs.read(ctx, window)
		r.ended = time.Now()
		close(r.done)
	})
	return r
}

// wait returns once the term's end has stopped every reading.
func (rs *readings) wait() { rs.running.Wait() }

// refresh reads the installation's window again. Questions get the last reading meanwhile.
func (rs *readings) refresh(ctx context.Context) (measured, error) {
	rs.mu.Lock()
	r := rs.own
	if r == nil || r.finished() {
		r = rs.start(rs.window)
	}
	if rs.own == nil {
		rs.own = r
	}
	rs.mu.Unlock()
	m, err := r.await(ctx)
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.own = r
	return m, err
}

func (rs *readings) get(ctx context.Context, window time.Duration) (measured, error) {
	for {
		r := rs.find(window)
		if m, err := r.await(ctx); r.window == window {
			return m, err
		} else if ctx.Err() != nil {
			return measured{}, fmt.Errorf("%w yet: Prometheus is being read for another window; ask again soon", query.ErrUnavailable)
		}
	}
}

// find returns the window's reading, or else the one that must end before it can start.
func (rs *readings) find(window time.Duration) *reading {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if window == rs.window {
		if rs.own == nil || rs.own.finished() && rs.own.err != nil {
			rs.own = rs.start(window)
		}
		return rs.own
	}
	// A short window soon has little in common with its last reading.
	fresh := min(rs.interval, window/20)
	for _, r := range rs.others {
		if !r.finished() || r.window == window && r.err == nil && time.Since(r.ended) < fresh {
			return r
		}
	}
	r := rs.start(window)
	rs.others = append(rs.others[max(0, len(rs.others)+1-otherWindows):], r)
	return r
}

func (r *reading) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *reading) await(ctx context.Context) (measured, error) {
	select {
	case <-r.done:
		return r.measured, r.err
	case <-ctx.Done():
		return measured{}, fmt.Errorf("%w yet: the last %s is still being read from Prometheus; ask again soon", query.ErrUnavailable, advice.Window(r.window))
	}
}
