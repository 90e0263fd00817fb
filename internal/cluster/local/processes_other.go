//go:build !linux

package local

import "syscall"

// maxrssUnit is macOS's.
const maxrssUnit = 1

// With no /proc, a member is measured only as it ends.
func readDescendants() reading { return reading{} }

func ownPeak() int64 {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // it stays 0, for unknown
	return used.Maxrss * maxrssUnit
}
