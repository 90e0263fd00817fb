// Package selection answers one question: which of a gang's groups and Pods should make up its minimum?
// A selection is a number of Pods for each role. Whether one fits is the caller's to say.
// The package has no I/O, clock or goroutine.
//
// # Guarantees
//
//   - A selection fits, and has just the minimum of each group that it has any of.
//   - Earlier options are preferred. If any selection fits, one is found, unless the search runs out of steps.
//     It takes for granted that a part of what fits would fit too.
package selection
