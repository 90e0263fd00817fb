// Package gateway answers clients' questions, so that no client reads a bucket.
// Any replica takes any question. Each has an index of gangs and nodes, which is only a copy.
//
// Consumes muster.query.<queue>.<question>; see package query. A question is a
// plain request, not a stored one, because its asker is waiting.
// Emits replies, in pages, about the subject's queue only. It asks a pool's owner
// why a gang waits and how the pool stands, a cluster's for logs, and advise for advice.
// Package web puts the same questions for clients that speak HTTP.
// It also reads a tenant's events for it; see package wire.
// Writes the positions of tenants' durable watches.
package gateway
