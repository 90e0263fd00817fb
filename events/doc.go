// Package events is Muster's public vocabulary: the subjects, the CloudEvents
// that travel on them, and their codec. It does no I/O; package client submits
// and watches over NATS.
//
// A stored submission gets one [Verdict]. A gang tells one story: its events
// are numbered from 1, stored in order with no gap, and end with exactly one
// final event. A subscriber may see an event again, with the same id and
// number, and should drop it. It should also pass over kinds, reasons and
// fields that it does not know, because later versions add them.
package events
