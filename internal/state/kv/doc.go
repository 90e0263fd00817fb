// Package kv stores JSON values of any size in JetStream key-value buckets.
//
// Reads go to the stream's leader, so they are never stale. Every write is a compare-and-set, and carries
// the format number of its kind; see [bus.Formats]. A value that is too large for one message is first
// written as immutable chunks, so that the one message which names them still changes the value atomically.
// [CollectChunks] removes the chunks that a crash leaves behind.
//
// The package uses a bucket's stream directly, because the client library's
// key-value API turns direct reads on and cannot give an update a TTL.
package kv
