package speed

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/procfs"

	"github.com/muster-scheduler/muster/loadtest/rig"
)

// window is the most gangs that are on their way at once. They all fit on the nodes.
const window = 512

// aftermath is long enough for what follows a final event, whose CPU time is the gang's too.
const aftermath = 1500 * time.Millisecond

// pipeline is Muster or the floor, as the load sees it.
type pipeline struct {
	js jetstream.JetStream
	// submission begins the gang with a number.
	submission func(number int) (subject string, body []byte)
	// Each gang has a message on the subject ends, and before that one on timed, from which number reads its own.
	ends, timed string
	number      func(*nats.Msg) int
	submitted   int
	// apart is the services' process, if it is not this one.
	apart *procfs.Proc
}

func (p *pipeline) submit(ctx context.Context) error {
	subject, body := p.submission(p.submitted)
	p.submitted++
	_, err := p.js.Publish(ctx, subject, body)
	return err
}

func (p *pipeline) cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	used := time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	if p.apart != nil {
		stat, _ := p.apart.Stat() // if it has ended, the load stalls
		used += time.Duration(stat.CPUTime() * float64(time.Second))
	}
	return used
}

// cost is what some gangs took.
type cost struct {
	gangs     int
	wall, cpu time.Duration
}

func (c cost) perSecond() float64    { return float64(c.gangs) / c.wall.Seconds() }
func (c cost) perCPUSecond() float64 { return float64(c.gangs) / c.cpu.Seconds() }

var errStalled = errors.New("no gang has come through for " + rig.Patience.String())

// flatOut submits gangs as fast as they reach a subject.
func (p *pipeline) flatOut(ctx context.Context, gangs int, until string) (cost, error) {
	onTheirWay := make(chan struct{}, window)
	sub, err := p.js.Conn().Subscribe(until, func(*nats.Msg) {
		select {
		case <-onTheirWay:
		default: // a repeat
		}
	})
	if err != nil {
		return cost{}, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if the connection is closed
	began, before := time.Now(), p.cpuTime()
	// The window takes its size again only once every gang has left it.
	for i := 0; i < gangs+window && err == nil; i++ {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(rig.Patience):
			err = errStalled
		case onTheirWay <- struct{}{}:
			if i < gangs {
				err = p.submit(ctx)
			}
		}
	}
	wall := time.Since(began)
	rig.Sleep(ctx, min(10*wall, aftermath))
	return cost{gangs, wall, p.cpuTime() - before}, err
}

// latencies submits gangs at a fixed interval, and times each from when it was due.
func (p *pipeline) latencies(ctx context.Context, gangs int, interval time.Duration) ([]time.Duration, error) {
	var due sync.Map
	heard := make(chan time.Duration, gangs)
	sub, err := p.js.Conn().Subscribe(p.timed, func(msg *nats.Msg) {
		if at, ok := due.LoadAndDelete(p.number(msg)); ok {
			heard <- time.Since(at.(time.Time))
		}
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if the connection is closed
	for i, began := 0, time.Now(); i < gangs; i++ {
		at := began.Add(time.Duration(i) * interval)
		if time.Until(at) > 0 { // oversleeping is not the pipeline's doing
			rig.Sleep(ctx, time.Until(at))
			at = time.Now()
		}
		due.Store(p.submitted, at)
		if err := p.submit(ctx); err != nil {
			return nil, err
		}
	}
	var all []time.Duration
	for len(all) < gangs {
		select {
		case latency := <-heard:
			all = append(all, latency)
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(rig.Patience):
			return nil, errStalled
		}
	}
	return all, nil
}

// percentile is in milliseconds.
func percentile(times []time.Duration, p int) float64 {
	sorted := slices.Sorted(slices.Values(times))
	return float64(sorted[(len(sorted)-1)*p/100]) / float64(time.Millisecond)
}
