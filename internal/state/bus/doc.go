// Package bus connects the services through NATS JetStream. It owns the streams, consumers, timers and
// request-reply subjects, and is the only package that deals with acknowledgement, backoff and dead letters.
//
// Delivery is at least once, so a handler must be safe to repeat. A message is acknowledged only when its
// handler returns nil. After any other error the message is delivered again, for as long as it takes,
// unless the error is [Permanent].
//
// Within one process, messages with the same key are handled one after another, in stream order. A retry
// or another replica can change that order. A consumer that runs with [Bus.Overtake] is never blocked,
// either by one subject's backlog or by any number of messages that keep being retried.
//
// Every kind of stored data has its own format number. The table is in formats.go.
package bus
