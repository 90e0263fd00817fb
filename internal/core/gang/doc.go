// Package gang is the state machine of one gang: (record, input) -> (record,
// events). It has no I/O, clock or goroutine, and never changes the record that
// it is given.
//
// Inputs need no order and may repeat. Each applies only if the record's
// attempt and state match it, and otherwise changes nothing. Whatever arrives:
//
//   - no member runs before room is held for the minimum and every cluster is prepared;
//   - an attempt ends only after each of its members has;
//   - events are numbered from 1 with no gap, and one final event ends them.
//
// An adopted gang's Pods are made by a workload's controller. It follows a [Roster]
// where another is built by each [Join], and Pods may join it after its start.
package gang
