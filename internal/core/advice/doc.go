// Package advice compares the requests of containers with their usage, and recommends better requests.
// It has no I/O and no clock: the result depends only on the [Measurements] that the caller passes in.
//
// [SizeContainer] recommends the requests of one container, [NewReport] gives the verdict on many containers,
// and [Update] says which events to publish, given the advice that has been published before.
package advice
