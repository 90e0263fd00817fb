// Package placement decides where gangs go: (state, changes) -> decisions. It
// has no I/O, clock or goroutine, and the same changes give the same decisions.
//
// A caller tells an [Engine] what changed, then calls [Engine.Decide]. A gang
// is placed whole or not at all, a gang that waits holds nothing, and no node is
// given more than it has.
package placement
