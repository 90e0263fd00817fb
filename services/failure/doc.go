// Package failure turns exits, cancels, timeouts and lost clusters into a
// gang's outcome, or a new attempt. Any replica takes any input.
//
// Consumes reports from observe, deadlines, and muster.cancel.<queue>.<gang id>.
//
// Emits running, members, joining, stopping, requeued, queued after a backoff, and the final events.
//
// Writes gang records, and closes the nodes of a silent cluster.
package failure
