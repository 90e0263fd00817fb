// Package bus is how services meet: streams, durable consumers, timers and
// questions. It is the one place that knows about acknowledgement, backoff and
// dead letters.
//
// Delivery is at least once, so a handler must be safe to repeat. A message is
// acknowledged only when its handler returns nil. After any other error it comes
// back, for as long as it takes, unless the error is [Permanent]. Within one
// process, messages with the same key are handled one after another in stream
// order; a retry or another replica can change that order.
package bus
