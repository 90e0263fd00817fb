// Package query defines the questions that clients ask the gateway, and that services ask the owner
// of a pool or cluster: their subjects, their types, and both ends of the exchange.
//
// A question is a plain NATS request, and is not stored. Long replies come in pages, each of which fits in
// one NATS message. An error keeps its text on the way to the asker, and also its kind if that is
// [ErrUnavailable], [ErrNotFound] or [ErrInvalid].
package query
