package bus

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// parallelism is how many keys one consumer handles at once in a process.
const parallelism = 16

// dispatcher hands a consumer's deliveries to workers: in order for each key, and in parallel across keys.
// Adding a delivery never blocks, so a slow key delays no other key. The dispatcher extends
// the acknowledgement deadline of every delivery that it holds.
type dispatcher struct {
	consumer Consumer
	handle   func([]delivery)
	stop     context.CancelFunc
	// The workers are long-lived, because a new goroutine would have to grow its stack for each message.
	workers sync.WaitGroup

	mu sync.Mutex
	// byKey has each key's deliveries, in order of arrival. A delivery stays here while it is being handled.
	byKey map[string][]delivery
	// readyKeys has the keys that wait for a worker, in order.
	readyKeys []string
	keyReady  *sync.Cond
}

func startDispatcher(ctx context.Context, c Consumer, handle func([]delivery)) *dispatcher {
	ctx, stop := context.WithCancel(ctx)
	d := &dispatcher{consumer: c, handle: handle, stop: stop, byKey: map[string][]delivery{}}
	d.keyReady = sync.NewCond(&d.mu)
	context.AfterFunc(ctx, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.keyReady.Broadcast()
	})
	d.workers.Go(func() { d.extendAckDeadlines(ctx) })
	for range parallelism {
		d.workers.Go(func() { d.work(ctx) })
	}
	return d
}

func (d *dispatcher) add(arrived delivery) {
	key := d.consumer.keyOf(arrived.Message)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byKey[key] = append(d.byKey[key], arrived)
	if len(d.byKey[key]) == 1 {
		d.readyKeys = append(d.readyKeys, key)
		d.keyReady.Signal()
	}
}

// work handles ready keys until ctx ends. It holds the lock except while it waits or runs the handler.
func (d *dispatcher) work(ctx context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for ctx.Err() == nil {
		if len(d.readyKeys) == 0 {
			d.keyReady.Wait()
			continue
		}
		key := d.readyKeys[0]
		d.readyKeys = d.readyKeys[1:]
		batch := d.byKey[key]
		if d.consumer.HandleAll == nil {
			batch = batch[:1]
		}

		d.mu.Unlock()
		d.handle(batch)
		d.mu.Lock()

		d.byKey[key] = d.byKey[key][len(batch):]
		if len(d.byKey[key]) > 0 {
			d.readyKeys = append(d.readyKeys, key)
		} else {
			delete(d.byKey, key)
		}
	}
}

func (d *dispatcher) extendAckDeadlines(ctx context.Context) {
	ticker := time.NewTicker(ackWait / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			d.signalAll(jetstream.Msg.InProgress)
		}
	}
}

// close waits for the running handlers, and returns the remaining deliveries to the server.
func (d *dispatcher) close() {
	d.stop()
	d.workers.Wait()
	d.signalAll(jetstream.Msg.Nak)
}

// signalAll sends the server a signal for every held delivery. A lost signal only causes a redelivery.
func (d *dispatcher) signalAll(signal func(jetstream.Msg) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, deliveries := range d.byKey {
		for _, held := range deliveries {
			_ = signal(held.msg)
		}
	}
}
