package bus

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// parallelism is how many keys one consumer handles at once in a process.
const parallelism = 16

// lanes holds a consumer's messages, a lane per key. Adding never blocks, so a
// slow key holds up no other, and every message that has arrived is kept alive.
type lanes struct {
	handle  func([]delivery)
	batched bool
	stop    context.CancelFunc
	stopped <-chan struct{}
	// The workers last, because a new one would grow its stack afresh for each message.
	workers sync.WaitGroup

	mu    sync.Mutex
	byKey map[string][]delivery // a lane's head stays here while it is handled
	// ready has the keys whose lanes wait for a worker, in turn.
	ready []string
	wake  *sync.Cond
}

func newLanes(ctx context.Context, batched bool, handle func([]delivery)) *lanes {
	ctx, stop := context.WithCancel(ctx)
	l := &lanes{handle: handle, batched: batched, stop: stop, stopped: ctx.Done(), byKey: map[string][]delivery{}}
	l.wake = sync.NewCond(&l.mu)
	context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.wake.Broadcast()
	})
	l.workers.Go(l.keepAlive)
	for range parallelism {
		l.workers.Go(func() { l.work(ctx) })
	}
	return l
}

func (l *lanes) add(key string, d delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byKey[key] = append(l.byKey[key], d)
	if len(l.byKey[key]) == 1 {
		l.ready = append(l.ready, key)
		l.wake.Signal()
	}
}

func (l *lanes) work(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ctx.Err() == nil {
		if len(l.ready) == 0 {
			l.wake.Wait()
			continue
		}
		key := l.ready[0]
		batch := l.byKey[key]
		l.ready = l.ready[1:]
		if !l.batched {
			batch = batch[:1]
		}
		l.mu.Unlock()
		l.handle(batch)
		l.mu.Lock()
		l.byKey[key] = l.byKey[key][len(batch):]
		if len(l.byKey[key]) > 0 {
			l.ready = append(l.ready, key)
		} else {
			delete(l.byKey, key)
		}
	}
}

func (l *lanes) keepAlive() {
	tick := time.NewTicker(ackWait / 3)
	defer tick.Stop()
	for {
		select {
		case <-l.stopped:
			return
		case <-tick.C:
			l.each(jetstream.Msg.InProgress)
		}
	}
}

// close waits for the handlers, and hands back what they did not reach.
func (l *lanes) close() {
	l.stop()
	l.workers.Wait()
	l.each(jetstream.Msg.Nak)
}

func (l *lanes) each(signal func(jetstream.Msg) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lane := range l.byKey {
		for _, d := range lane {
			_ = signal(d.msg) // if it is lost, the message is only delivered again
		}
	}
}
