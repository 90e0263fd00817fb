// Package advise compares requests with usage, and finds GPUs that are held but idle.
//
// It consumes no stream. It reads a Prometheus, the local clusters' samples and
// the gangs' records, answers [query.Advisor], and emits dev.muster.advice.* events.
// It writes only the list of open advice, and never changes a workload.
//
// One replica owns it. A queue's answer is made from that queue's workloads alone.
package advise
