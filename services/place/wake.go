package place

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"
)

// newWakeTimer returns a timer that is not running.
func newWakeTimer() *time.Timer {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return timer
}

// wakeAt replaces the time at which a round runs even if nothing changes. The zero time means never.
func (o *owner) wakeAt(at time.Time) {
	if at.IsZero() {
		o.wake.Stop()
		return
	}
	o.wake.Reset(time.Until(at))
}

// decideWhenWoken runs a round each time that the timer fires, until the term ends.
func (o *owner) decideWhenWoken(ctx context.Context) {
	// A round in a message's handler has the bus to recover it. This one must not crash the process either.
	defer func() {
		if cause := recover(); cause != nil {
			o.End(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	noChange := func(context.Context) error { return nil }
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.wake.C:
			if err := o.round(ctx, noChange); err != nil {
				return // the term has ended
			}
		}
	}
}
