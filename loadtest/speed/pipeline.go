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

	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	// maxInFlight is the most gangs that are under way at once. That many gangs all fit on the nodes.
	maxInFlight = 512
	// maxCleanupTime is long enough for the work that follows a final event. That work's CPU time counts as the gang's.
	maxCleanupTime = 1500 * time.Millisecond
)

var errStalled = errors.New("no gang has come through for " + wait.Limit.String())

// submissionFunc returns the message that submits the gang with a number.
type submissionFunc func(number int) (subject string, body []byte)

// pipeline submits gangs to Muster or to the floor, and measures how they come through.
type pipeline struct {
	js         jetstream.JetStream
	submission submissionFunc
	// endSubject gets a message when a gang ends.
	endSubject string
	// timedSubject gets the message that stops the clock of a gang's latency. gangNumber reads the gang's number from that message.
	timedSubject string
	gangNumber   func(*nats.Msg) int
	// servicesProcess is nil if the services run in this process.
	servicesProcess *procfs.Proc

	nextNumber int
}

func (p *pipeline) submit(ctx context.Context) error {
	subject, body := p.submission(p.nextNumber)
	p.nextNumber++
	_, err := p.js.Publish(ctx, subject, body)
	return err
}

// cpuTime is the CPU time so far of this process and of the services' process.
func (p *pipeline) cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // This fails only on bad arguments.
	used := time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	if p.servicesProcess != nil {
		stat, _ := p.servicesProcess.Stat() // If the process has ended, the load stalls and reports that.
		used += time.Duration(stat.CPUTime() * float64(time.Second))
	}
	return used
}

// cost is the time that a number of gangs took.
type cost struct {
	gangs     int
	wall, cpu time.Duration
}

func (c cost) plus(other cost) cost {
	return cost{gangs: c.gangs + other.gangs, wall: c.wall + other.wall, cpu: c.cpu + other.cpu}
}

func (c cost) gangsPerSecond() float64 { return float64(c.gangs) / c.wall.Seconds() }

func (c cost) gangsPerCPUSecond() float64 { return float64(c.gangs) / c.cpu.Seconds() }

func (c cost) cpuMillisPerGang() float64 { return 1000 / c.gangsPerCPUSecond() }

// submitAtFullRate keeps maxInFlight gangs under way, and returns when all the gangs are done.
// A gang is done when it has a message on doneSubject.
func (p *pipeline) submitAtFullRate(ctx context.Context, gangs int, doneSubject string) (cost, error) {
	inFlight := make(chan struct{}, maxInFlight)
	subscription, err := p.js.Conn().Subscribe(doneSubject, func(*nats.Msg) {
		select {
		case <-inFlight:
		default: // The message is a repeat.
		}
	})
	if err != nil {
		return cost{}, err
	}
	defer func() { _ = subscription.Unsubscribe() }() // This fails only if the connection is closed.

	began := time.Now()
	cpuBefore := p.cpuTime()
	for range gangs {
		if err := acquire(ctx, inFlight); err != nil {
			return cost{}, err
		}
		if err := p.submit(ctx); err != nil {
			return cost{}, err
		}
	}
	// Taking every slot succeeds only once every gang is done.
	for range maxInFlight {
		if err := acquire(ctx, inFlight); err != nil {
			return cost{}, err
		}
	}
	wall := time.Since(began)
	wait.Sleep(ctx, min(10*wall, maxCleanupTime))
	return cost{gangs: gangs, wall: wall, cpu: p.cpuTime() - cpuBefore}, nil
}

func acquire(ctx context.Context, slots chan<- struct{}) error {
	select {
	case slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(wait.Limit):
		return errStalled
	}
}

// measureLatency submits one gang, and returns its latency.
func (p *pipeline) measureLatency(ctx context.Context) (time.Duration, error) {
	latencies, err := p.measureLatencies(ctx, 1, 0)
	if err != nil {
		return 0, err
	}
	return latencies[0], nil
}

// measureLatencies submits gangs at a fixed interval. It times each from when it was due,
// so a pipeline that holds up the submitting is charged for the delay.
func (p *pipeline) measureLatencies(ctx context.Context, gangs int, interval time.Duration) ([]time.Duration, error) {
	var dueByNumber sync.Map
	measured := make(chan time.Duration, gangs)
	subscription, err := p.js.Conn().Subscribe(p.timedSubject, func(msg *nats.Msg) {
		due, found := dueByNumber.LoadAndDelete(p.gangNumber(msg))
		if found {
			measured <- time.Since(due.(time.Time))
		}
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = subscription.Unsubscribe() }() // This fails only if the connection is closed.

	began := time.Now()
	for i := range gangs {
		due := began.Add(time.Duration(i) * interval)
		if time.Until(due) > 0 {
			wait.Sleep(ctx, time.Until(due))
			due = time.Now() // A sleep that lasts too long is not the pipeline's fault.
		}
		dueByNumber.Store(p.nextNumber, due)
		if err := p.submit(ctx); err != nil {
			return nil, err
		}
	}
	return receiveLatencies(ctx, measured, gangs)
}

func receiveLatencies(ctx context.Context, measured <-chan time.Duration, count int) ([]time.Duration, error) {
	var latencies []time.Duration
	for range count {
		select {
		case latency := <-measured:
			latencies = append(latencies, latency)
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(wait.Limit):
			return nil, errStalled
		}
	}
	return latencies, nil
}

func percentileMillis(durations []time.Duration, percent int) float64 {
	sorted := slices.Sorted(slices.Values(durations))
	return float64(sorted[(len(sorted)-1)*percent/100]) / float64(time.Millisecond)
}
