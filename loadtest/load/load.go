// Package load publishes gangs as users do, and records what becomes of them.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// The defaults of [Options].
const (
	DefaultOutstanding = 200
	DefaultDrain       = time.Minute
	DefaultLongest     = 3 * time.Second
)

// Options say what load to make. At least one of Gangs, Duration and Stop must end it.
type Options struct {
	// Config is the text of the installation's configuration.
	Config []byte
	// Seed fixes the gangs, their order, and what is done to each.
	Seed uint64
	// Rate is in gangs a second. 0 is flat out.
	Rate float64
	// Outstanding bounds the gangs that are submitted and have not ended, at any rate.
	Outstanding int
	Gangs       int
	Duration    time.Duration
	// Stop ends the submitting when it is closed.
	Stop <-chan struct{}
	// Drain bounds the wait for the last gangs to end, and for any to end when Outstanding is reached.
	Drain time.Duration
	// Longest is the most that a member runs. Most run for under a tenth of it.
	Longest time.Duration
	// Long, if set, also keeps a gang running in each pool, for one to two times as long. It needs [Config].
	Long time.Duration
	// Ledger is the file to which local members append. Without it, no gang goes to a local cluster.
	Ledger string
	// Progress gets a line every few seconds, if it is set.
	Progress io.Writer
}

func (o *Options) complete() error {
	o.Outstanding, o.Drain, o.Longest = cmp.Or(o.Outstanding, DefaultOutstanding), cmp.Or(o.Drain, DefaultDrain), cmp.Or(o.Longest, DefaultLongest)
	switch {
	case !(o.Rate >= 0) || o.Outstanding < 0 || o.Gangs < 0 || o.Duration < 0 || o.Drain < 0:
		return errors.New("the rate, counts and durations cannot be negative")
	case o.Longest < 100*time.Millisecond:
		return errors.New("the longest member must run for 100ms or more")
	case o.Gangs == 0 && o.Duration == 0 && o.Stop == nil:
		return errors.New("the load would never stop; give a number of gangs or a duration")
	case o.Ledger == "":
		return nil
	}
	var err error
	o.Ledger, err = filepath.Abs(o.Ledger)
	if err != nil { // members start in another folder
		return err
	}
	if err := os.MkdirAll(filepath.Dir(o.Ledger), 0o755); err != nil {
		return err
	}
	return os.WriteFile(o.Ledger, nil, 0o644)
}

// run is one call of [Run].
type run struct {
	Options
	js       jetstream.JetStream
	recorder *history.Recorder
	tracker  tracker
	lanes    []*lane

	begun, ended, retries atomic.Int64
}

// Run makes the load, waits for it to drain, and returns what happened. Gangs that outlast
// the drain are no error here: the history shows them. The connection should reconnect
// without limit. If ctx ends, Run returns what it has, with an error.
func Run(ctx context.Context, nc *nats.Conn, o Options) (*history.History, error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	c, err := config.Parse("config", o.Config)
	if err != nil {
		return nil, err
	}
	setup, err := setupOf(c)
	if err != nil {
		return nil, err
	}
	mix, err := newMix(c, setup, o)
	if err != nil {
		return nil, err
	}
	r := &run{Options: o, tracker: newTracker()}
	if o.Long > 0 {
		r.lanes = lanesOf(mix, setup, o.Seed)
	}
	r.js, err = jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	r.recorder, err = history.Record(ctx, r.js, setup, o.Ledger, r.tracker.see)
	if err != nil {
		return nil, err
	}

	live, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var users, progress sync.WaitGroup
	progress.Go(func() { r.showProgress(live) })
	r.pace(live, mix, &users)
	drain := time.AfterFunc(o.Drain, giveUp)
	users.Wait()
	drain.Stop()
	giveUp()
	progress.Wait()

	h, err := r.recorder.Finish(ctx)
	if ctx.Err() != nil {
		err = fmt.Errorf("the load was interrupted, so its history is not whole: %w", context.Cause(ctx))
	}
	if err != nil {
		h.Flaw = err.Error()
	}
	return h, err
}

// pace starts a user for each gang, until it is time to stop.
func (r *run) pace(ctx context.Context, mix *mix, users *sync.WaitGroup) {
	submitting, stop := context.WithCancel(ctx)
	defer stop()
	if r.Duration > 0 {
		submitting, stop = context.WithTimeout(submitting, r.Duration)
		defer stop()
	}
	go func() {
		select {
		case <-r.Stop:
			stop()
		case <-submitting.Done():
		}
	}()

	r.startLanes(ctx, submitting, users)
	slots, due := make(chan struct{}, r.Outstanding), time.Now()
	for n := 0; (r.Gangs == 0 || n < r.Gangs) && sleep(submitting, time.Until(due)); n++ {
		select {
		case slots <- struct{}{}:
		case <-submitting.Done():
			return
		case <-time.After(r.Drain):
			r.say("no gang has ended for %s; submitting no more", r.Drain)
			return
		}
		p := mix.next()
		r.begun.Add(1)
		users.Go(func() {
			r.play(ctx, p)
			r.ended.Add(1)
			<-slots
		})
		if r.Rate > 0 {
			// After a hold-up, make up for a second at most.
			due = time.Now().Add(max(time.Until(due), -time.Second) + time.Duration(float64(time.Second)/r.Rate))
		}
	}
}

func (r *run) showProgress(ctx context.Context) {
	const every = 5 * time.Second
	for began, before := time.Now(), int64(0); sleep(ctx, every); {
		ended := r.ended.Load()
		r.say("%s: %d done (%.0f a second), %d outstanding, %d publishes retried",
			time.Since(began).Round(time.Second), ended, float64(ended-before)/every.Seconds(), r.begun.Load()-ended, r.retries.Load())
		before = ended
	}
}

func (r *run) say(format string, args ...any) {
	if r.Progress != nil {
		_, _ = fmt.Fprintf(r.Progress, format+"\n", args...)
	}
}

// sleep reports whether ctx is still live afterwards.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}
