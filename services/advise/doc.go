// Package advise compares requests with usage, and finds GPUs that are held but idle.
//
// It consumes no stream. It reads Prometheus, the samples of the local clusters and the gangs' records.
// It answers [query.Advisor], and emits dev.muster.advice.* events. It writes only the list of open advice,
// and never changes a workload. Package advice does the arithmetic.
//
// One replica owns the service at a time. The answer for a queue is made from that queue's workloads alone.
//
// In this package, prommodel is Prometheus's data model, and model is Muster's own.
package advise
