// Package gateway answers clients' questions, so that no client reads a bucket.
//
// Any replica takes any question. Each replica has an index of gangs and nodes in its memory,
// which is only a copy of the buckets and is brought up to date before each answer.
//
// Consumes muster.query.<queue>.<question>; see package query. A question is a plain NATS
// request and is not stored, because the client is waiting for the reply.
//
// Emits replies, in pages, about the subject's queue only. To answer, the gateway may ask a pool's
// owner why a gang waits and how the pool is shared, a cluster's owner for logs, and the advise
// service for advice. It also reads the events stream on behalf of tenants; see package wire.
//
// Writes the positions of tenants' durable watches.
//
// Package web asks the same questions on behalf of HTTP clients.
package gateway
