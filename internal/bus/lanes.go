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
	slots   chan struct{}
	stop    context.CancelFunc
	stopped <-chan struct{}
	workers sync.WaitGroup

	mu    sync.Mutex
	byKey map[string][]delivery // a lane's head stays here while it is handled
}

func newLanes(ctx context.Context, batched bool, handle func([]delivery)) *lanes {
	ctx, stop := context.WithCancel(ctx)
	l := &lanes{
		handle: handle, batched: batched, slots: make(chan struct{}, parallelism),
		stop: stop, stopped: ctx.Done(), byKey: map[string][]delivery{},
	}
	l.workers.Go(l.keepAlive)
	return l
}

func (l *lanes) add(key string, d delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byKey[key] = append(l.byKey[key], d); len(l.byKey[key]) == 1 {
		l.workers.Go(func() { l.drain(key) })
	}
}

func (l *lanes) drain(key string) {
	for more := true; more; {
		select {
		case <-l.stopped:
			return
		case l.slots <- struct{}{}:
		}
		l.mu.Lock()
		batch := l.byKey[key]
		l.mu.Unlock()
		if !l.batched {
			batch = batch[:1]
		}
		l.handle(batch)
		<-l.slots

		l.mu.Lock()
		l.byKey[key] = l.byKey[key][len(batch):]
		if more = len(l.byKey[key]) > 0; !more {
			delete(l.byKey, key)
		}
		l.mu.Unlock()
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
