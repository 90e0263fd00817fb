// Package load submits a seeded mix of gangs as users do, and records what becomes of them.
//
// Every publish that NATS may have stored is in the resulting history, so the checker can match each verdict to a publish.
package load

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const progressInterval = 5 * time.Second

// generator is the state of one call of [Run].
type generator struct {
	options    Options
	setup      history.Setup
	mix        *mix
	longSeries []*longSeries

	js       jetstream.JetStream
	recorder *history.Recorder
	tracker  *tracker
	// users has a goroutine for each outstanding gang of the mix, and one for each series of long gangs.
	users sync.WaitGroup

	usersStarted  atomic.Int64
	usersFinished atomic.Int64
	retries       atomic.Int64
}

// Run makes the load, waits for it to drain, and returns its history. A gang that outlasts the drain is
// no error here, since the history shows it. If ctx ends, Run returns an incomplete history and an error.
// The connection should reconnect without limit.
func Run(ctx context.Context, conn *nats.Conn, options Options) (*history.History, error) {
	generator, err := newGenerator(options)
	if err != nil {
		return nil, err
	}
	if err := generator.startRecording(ctx, conn); err != nil {
		return nil, err
	}
	generator.submitAndDrain(ctx)

	recorded, err := generator.recorder.Finish(ctx)
	if ctx.Err() != nil {
		err = fmt.Errorf("the load was interrupted, so its history is not whole: %w", context.Cause(ctx))
	}
	if err != nil {
		recorded.Incomplete = err.Error()
	}
	return recorded, err
}

func newGenerator(options Options) (*generator, error) {
	options.setDefaults()
	if err := options.validate(); err != nil {
		return nil, err
	}
	if options.Ledger != "" {
		path, err := createLedger(options.Ledger)
		if err != nil {
			return nil, err
		}
		options.Ledger = path
	}
	settings, err := config.Parse("config", options.Config)
	if err != nil {
		return nil, err
	}
	setup, err := setupOf(settings, options)
	if err != nil {
		return nil, err
	}
	mix, err := newMix(settings, setup, options)
	if err != nil {
		return nil, err
	}
	result := &generator{options: options, setup: setup, mix: mix, tracker: newTracker()}
	if options.LongGangs > 0 {
		result.longSeries = newLongSeries(mix, setup, options.Seed)
	}
	return result, nil
}

func (g *generator) startRecording(ctx context.Context, conn *nats.Conn) error {
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	g.js = js
	g.recorder, err = history.Record(ctx, js, g.setup, g.options.Ledger, g.tracker.observe)
	return err
}

// submitAndDrain submits gangs until it is time to stop, and then gives the users Options.Drain to finish.
func (g *generator) submitAndDrain(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var progress sync.WaitGroup
	progress.Go(func() { g.reportProgress(ctx) })

	submitting, stopSubmitting := g.submittingContext(ctx)
	g.startLongSeries(ctx, submitting)
	g.startUsers(ctx, submitting)
	stopSubmitting()

	drainTimer := time.AfterFunc(g.options.Drain, cancel)
	g.users.Wait()
	drainTimer.Stop()
	cancel()
	progress.Wait()
}

// submittingContext returns a context that ends after Options.Duration, or when Options.Stop is closed.
func (g *generator) submittingContext(ctx context.Context) (context.Context, context.CancelFunc) {
	submitting, stop := context.WithCancel(ctx)
	if g.options.Duration > 0 {
		var stopTimer context.CancelFunc
		submitting, stopTimer = context.WithTimeout(submitting, g.options.Duration)
		context.AfterFunc(submitting, stopTimer)
	}
	go func() {
		select {
		case <-g.options.Stop:
			stop()
		case <-submitting.Done():
		}
	}()
	return submitting, stop
}

// startUsers starts one user after another, until submitting ends or Options.Gangs is reached. The users run until ctx ends.
func (g *generator) startUsers(ctx, submitting context.Context) {
	outstanding := make(chan struct{}, g.options.Outstanding)
	due := time.Now()
	for count := 0; g.options.Gangs == 0 || count < g.options.Gangs; count++ {
		wait.Sleep(submitting, time.Until(due))
		if submitting.Err() != nil {
			return
		}
		select {
		case outstanding <- struct{}{}:
		case <-submitting.Done():
			return
		case <-time.After(g.options.Drain):
			g.logf("no gang has ended for %s; submitting no more", g.options.Drain)
			return
		}

		plan := g.mix.next()
		g.usersStarted.Add(1)
		g.users.Go(func() {
			g.runUser(ctx, plan)
			g.usersFinished.Add(1)
			<-outstanding
		})
		if g.options.Rate > 0 {
			due = nextDue(due, g.options.Rate)
		}
	}
}

// nextDue returns when the next gang is due. After a delay, the load makes up for one second's gangs at most.
func nextDue(previous time.Time, rate float64) time.Time {
	if earliest := time.Now().Add(-time.Second); previous.Before(earliest) {
		previous = earliest
	}
	return previous.Add(time.Duration(float64(time.Second) / rate))
}

func (g *generator) reportProgress(ctx context.Context) {
	began := time.Now()
	var previouslyFinished int64
	for {
		wait.Sleep(ctx, progressInterval)
		if ctx.Err() != nil {
			return
		}
		finished := g.usersFinished.Load()
		rate := float64(finished-previouslyFinished) / progressInterval.Seconds()
		g.logf("%s: %d done (%.0f a second), %d outstanding, %d publishes retried",
			time.Since(began).Round(time.Second), finished, rate, g.usersStarted.Load()-finished, g.retries.Load())
		previouslyFinished = finished
	}
}

func (g *generator) logf(format string, args ...any) {
	if g.options.Progress != nil {
		_, _ = fmt.Fprintf(g.options.Progress, format+"\n", args...)
	}
}
