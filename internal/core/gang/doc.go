// Package gang is the state machine of one gang: (record, input) -> (record,
// events). It has no I/O, clock or goroutine, and never changes the record that
// it is given. [Apply] is the only way in, and each [Input] is a type of its own.
//
// Inputs need no order and may repeat. Each applies only if the record's
// attempt and state match it, and otherwise changes nothing. Whatever arrives:
//
//   - no member runs before room is held for the minimum and every cluster is prepared;
//   - an attempt ends only after each of its members has;
//   - events are numbered from 1 with no gap, and one final event ends them.
//
// A gang's members have one of two sources. A submitted gang is built from pieces
// ([AddPiece]), and Muster creates its members. An adopted gang follows a [Roster] of
// the Pods that a workload's controller makes. The source interface lists how they differ.
//
// In a gang that fills gaps ([Record.FillsGaps]), a lost member does not end the attempt.
// It leaves a gap, whose room is kept for a while for a [Joiner] to take.
package gang
