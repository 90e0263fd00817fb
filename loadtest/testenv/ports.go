package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
)

// A process keeps its ports across restarts. These lie below the kernel's range of ephemeral ports,
// so that no outgoing connection takes a port while its process is down.
const (
	firstPort = 20_000
	portCount = 10_000
)

// portAllocator hands out loopback ports on which nothing listens, and never the same port twice.
type portAllocator struct{ taken []int }

func (a *portAllocator) allocate() (int, error) {
	var lastErr error
	for range 100 {
		port := firstPort + rand.IntN(portCount)
		if slices.Contains(a.taken, port) {
			continue
		}
		lastErr = checkFree(port)
		if lastErr == nil {
			a.taken = append(a.taken, port)
			return port, nil
		}
	}
	return 0, fmt.Errorf("found no free port from %d to %d: %w", firstPort, firstPort+portCount-1, lastErr)
}

func (a *portAllocator) allocateAddrs(count int) ([]string, error) {
	var addrs []string
	for range count {
		port, err := a.allocate()
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, loopbackAddr(port))
	}
	return addrs, nil
}

// freePortRange returns the first of count consecutive ports on which nothing listens.
func freePortRange(count int) (int, error) {
	var lastErr error
	for range 100 {
		first := firstPort + rand.IntN(portCount-count)
		lastErr = nil
		for port := first; port < first+count && lastErr == nil; port++ {
			lastErr = checkFree(port)
		}
		if lastErr == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("found no %d free ports in a row from %d to %d: %w", count, firstPort, firstPort+portCount-1, lastErr)
}

func checkFree(port int) error {
	listener, err := net.Listen("tcp", loopbackAddr(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func loopbackAddr(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// FreePorts returns distinct loopback ports on which nothing listens.
func FreePorts(count int) ([]int, error) {
	var allocator portAllocator
	for range count {
		if _, err := allocator.allocate(); err != nil {
			return nil, err
		}
	}
	return allocator.taken, nil
}
