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
	// maxOtherWindows is how many results are kept besides the one for the configured window.
	maxOtherWindows = 4
	// fetchTimeout bounds one read of a window from Prometheus.
	fetchTimeout = time.Hour
)

// readFunc reads the window that ends now from Prometheus.
type readFunc func(ctx context.Context, window time.Duration) (prometheusResult, error)

// resultCache keeps the results from Prometheus for a few windows. A fetch may take longer than a question
// can wait, so the fetch goes on after the question has given up, and its result serves the next question.
type resultCache struct {
	// lifetime ends when the replica loses its lease, which stops every fetch.
	lifetime         context.Context
	configuredWindow time.Duration
	refreshInterval  time.Duration
	read             readFunc
	running          sync.WaitGroup

	mu sync.Mutex
	// configured is the fetch that answers questions about the configured window.
	configured *fetch
	// others are the fetches for other windows, with the oldest first.
	// Any tenant can ask for any window, so only one of them runs at a time.
	others []*fetch
}

// fetch is one read of a window, which is either running or finished.
type fetch struct {
	window time.Duration
	done   chan struct{}

	// These fields may be read once done is closed.
	result     prometheusResult
	err        error
	finishedAt time.Time
}

func newResultCache(lifetime context.Context, settings config.Advise, read readFunc) *resultCache {
	return &resultCache{
		lifetime:         lifetime,
		configuredWindow: time.Duration(settings.Window),
		refreshInterval:  time.Duration(settings.Interval),
		read:             read,
	}
}

// wait returns once every fetch has stopped. Call it after the lifetime has ended.
func (c *resultCache) wait() { c.running.Wait() }

// refresh reads the configured window again. Until it has finished, questions get the previous result.
func (c *resultCache) refresh(ctx context.Context) (prometheusResult, error) {
	f := c.startRefresh()
	result, err := f.wait(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.configured = f
	return result, err
}

// startRefresh returns a running fetch of the configured window, and starts one if there is none.
func (c *resultCache) startRefresh() *fetch {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.configured == nil { // there is no previous result, so questions wait for this fetch
		c.configured = c.start(c.configuredWindow)
		return c.configured
	}
	if c.configured.isFinished() {
		return c.start(c.configuredWindow)
	}
	return c.configured
}

// get returns the result for a window, and waits for a fetch if it must.
func (c *resultCache) get(ctx context.Context, window time.Duration) (prometheusResult, error) {
	if window == c.configuredWindow {
		return c.configuredFetch().wait(ctx)
	}
	for {
		f := c.otherFetch(window)
		result, err := f.wait(ctx)
		if f.window == window {
			return result, err
		}
		if ctx.Err() != nil {
			return prometheusResult{}, fmt.Errorf("%w yet: Prometheus is being read for another window; ask again soon", query.ErrUnavailable)
		}
	}
}

// configuredFetch returns the fetch for the configured window. It starts one if there is none, or if the last one failed.
func (c *resultCache) configuredFetch() *fetch {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.configured == nil || c.configured.hasFailed() {
		c.configured = c.start(c.configuredWindow)
	}
	return c.configured
}

// otherFetch returns a fetch for a window that is not the configured one, and starts one if no result is fresh enough.
// If a fetch for yet another window is running, it returns that fetch instead, and the caller must wait for it and call again.
func (c *resultCache) otherFetch(window time.Duration) *fetch {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The result for a short window goes stale quickly: after 3m, a twentieth of a window of 1h is new.
	maxAge := min(c.refreshInterval, window/20)
	for _, f := range c.others {
		if !f.isFinished() {
			return f
		}
		if f.window == window && f.err == nil && time.Since(f.finishedAt) < maxAge {
			return f
		}
	}
	if len(c.others) == maxOtherWindows {
		c.others = c.others[1:]
	}
	f := c.start(window)
	c.others = append(c.others, f)
	return f
}

func (c *resultCache) start(window time.Duration) *fetch {
	f := &fetch{window: window, done: make(chan struct{})}
	c.running.Go(func() {
		ctx, cancel := context.WithTimeout(c.lifetime, fetchTimeout)
		defer cancel()
		f.result, f.err = c.read(ctx, window)
		f.finishedAt = time.Now()
		close(f.done)
	})
	return f
}

func (f *fetch) isFinished() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

func (f *fetch) hasFailed() bool { return f.isFinished() && f.err != nil }

// wait returns the fetch's result. If ctx ends first, it returns an error, and the fetch goes on.
func (f *fetch) wait(ctx context.Context) (prometheusResult, error) {
	select {
	case <-f.done:
		return f.result, f.err
	case <-ctx.Done():
		return prometheusResult{}, fmt.Errorf("%w yet: the last %s is still being read from Prometheus; ask again soon",
			query.ErrUnavailable, advice.FormatDuration(f.window))
	}
}
