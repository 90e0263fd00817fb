package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
)

// ports hands out addresses that a process keeps across restarts. They lie below the
// range from which the kernel picks, or a connection could take one while its process is down.
type ports []string

func (taken *ports) next() (addr string, err error) {
	for range 100 {
		if addr = fmt.Sprintf("127.0.0.1:%d", 20_000+rand.IntN(10_000)); slices.Contains(*taken, addr) {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", addr); err == nil {
			*taken = append(*taken, addr)
			return addr, listener.Close()
		}
	}
	return "", fmt.Errorf("found no free port from 20000 to 29999: %w", err)
}
