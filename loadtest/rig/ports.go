package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
)

// ports hands out addresses that a process keeps across restarts. They lie below the
// range from which the kernel picks, or a connection could take one while its process is down.
type ports []string

func (taken *ports) next() (addr string, err error) {
	for range 100 {
		addr = fmt.Sprintf("127.0.0.1:%d", 20_000+rand.IntN(10_000))
		if slices.Contains(*taken, addr) {
			continue
		}
		var listener net.Listener
		listener, err = net.Listen("tcp", addr)
		if err == nil {
			*taken = append(*taken, addr)
			return addr, listener.Close()
		}
	}
	return "", fmt.Errorf("found no free port from 20000 to 29999: %w", err)
}

// FreePorts are some on loopback that nothing listens on.
func FreePorts(count int) (numbers []int, err error) {
	for taken := new(ports); len(numbers) < count; {
		addr, err := taken.next()
		if err != nil {
			return nil, err
		}
		numbers = append(numbers, int(netip.MustParseAddrPort(addr).Port()))
	}
	return numbers, nil
}
