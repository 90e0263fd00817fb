// Package gateway answers clients' questions, so that no client reads a bucket.
// Any replica takes any question, and none keeps state.
//
// Consumes muster.query.<queue>.<question>; see package query. A question is a
// plain request, not a stored one, because its asker is waiting.
// Emits replies, in pages, about the subject's queue only. It asks a pool's owner
// why a gang waits, and a cluster's for logs.
// It also reads a tenant's events for it; see package wire.
// Writes the positions of tenants' durable watches.
package gateway
