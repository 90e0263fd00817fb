//go:build !linux

package local

import "syscall"

// maxrssUnit is the number of bytes in one unit of [syscall.Rusage].Maxrss on macOS.
const maxrssUnit = 1

// readDescendants finds nothing, since there is no /proc. A member is measured only when its processes are reaped.
func readDescendants() reading { return reading{} }

// ownPeakMemory is the most memory that this process has had, or 0 if that is unknown.
func ownPeakMemory() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // on an error, Maxrss stays 0
	return maxrssBytes(usage.Maxrss)
}
