// Package events defines Muster's public subjects, the CloudEvents that travel
// on them, and their encoding. It does no I/O. Package client submits job files
// and watches events over NATS.
//
// A stored submission gets one [Verdict]. A gang's events are numbered from 1,
// are stored in order with no gap, and end with exactly one final event.
//
// A subscriber may receive an event again, with the same id and number, and
// should drop the repeat. A subscriber should also ignore kinds, reasons and
// fields that it does not know, because later versions add them.
package events
